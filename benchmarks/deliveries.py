"""The long spikes again, with a loan that comes by a raise and one that comes by top-ups."""

from __future__ import annotations

import random
import time
from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import Any

from lab.commands import progress
from lab.expectations import stopped
from lab.target import Target

from benchmarks import estimates, long_spikes, schedule
from benchmarks.arms import NO_LIMIT, throttled_periods
from benchmarks.testbed import POLICY, SCALING, TIMER, TOP_UP, WITHOUT_KUBELET, WITHOUT_TIMER, provisioned
from benchmarks.traffic import Stream, play, start_services

SHAPE = replace(long_spikes.SHAPE, rounds=5)
ARMS = (NO_LIMIT, SCALING, TOP_UP)
# Every train of spikes begins without a loan.
LOAN_ENDS_AFTER_S = 11


def measure(target: Target, quick: bool) -> dict[str, Any]:
    shape = replace(SHAPE, rounds=1) if quick else SHAPE
    chance, limit = random.Random(shape.seed), {"limit": f"{shape.limit_millicores}m"}
    blocks: dict[str, list[dict[str, Any]]] = {arm: [] for arm in ARMS}
    ended_at = dict.fromkeys(ARMS, 0.0)
    with provisioned(target) as cluster, stopped(cluster.node, TIMER):
        services = start_services(
            cluster, {arm: {"request": "200m"} | ({} if arm == NO_LIMIT else limit) for arm in ARMS}
        )
        with stopped(cluster.node, "kubelet"):
            work_ms, floor = shape.spike_cpu_ms / shape.requests_per_spike, services[NO_LIMIT]
            trial = play([Stream(floor, work_ms, shape.block(random.Random(0)))], watch=floor)
            work_ms = shape.corrected_work_ms(work_ms, trial.record()["used_ms"])
            for number in range(shape.rounds):
                progress(f"Round {number + 1} of {shape.rounds}")
                spikes = shape.block(chance)
                for arm in schedule.shuffled(chance, ARMS):
                    time.sleep(max(ended_at[arm] + LOAN_ENDS_AFTER_S - time.monotonic(), shape.calm_s))
                    block = play([Stream(services[arm], work_ms, spikes)], watch=services[arm])
                    blocks[arm].append(block.record())
                    ended_at[arm] = time.monotonic()
    method = {"work_ms": round(work_ms, 2), "policy": POLICY, "notes": (WITHOUT_TIMER, WITHOUT_KUBELET)}
    return {"method": asdict(shape) | method, "blocks": blocks}


def summarise(raw: Mapping[str, Any]) -> dict[str, Any]:
    blocks = raw["blocks"]
    spikes = {arm: [each for block in blocks[arm] for each in block["latencies"]] for arm in ARMS}
    arms = {
        arm: estimates.describe(spikes[arm], None if arm == NO_LIMIT else spikes[NO_LIMIT])
        | {"throttled_periods": throttled_periods(blocks[arm])}
        for arm in ARMS
    }
    return {
        "method": raw["method"] | {"statistics": estimates.METHOD},
        "arms": arms,
        "top_up_against_raise": estimates.describe(spikes[TOP_UP], spikes[SCALING]),
        "targets": [],
    }
