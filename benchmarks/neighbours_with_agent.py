"""A neighbour's latency with our units running in every arm, so that the ratios leave out our own cost."""

from __future__ import annotations

import random
from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import Any

from lab.commands import progress
from lab.target import Target

from benchmarks import neighbours, schedule
from benchmarks.neighbours import ARMS, LOADS_PERCENT, PODS, QUICK, Design, arrivals, calibrate, play_block
from benchmarks.services import C, start_services
from benchmarks.testbed import OUR_UNITS, POLICY, provisioned, require_running

DESIGN = Design(rounds=12)
# One block alone would give an interval of no width.
TRIAL = replace(QUICK, rounds=2)
NOTES = (
    "Kubelet and our units run throughout. In the arms without us, no rule covers the spiky pod.",
    "All five arms take turns at each load, in shuffled order.",
)


def measure(target: Target, quick: bool) -> dict[str, Any]:
    design = TRIAL if quick else DESIGN
    chance = random.Random(design.seed)
    records: dict[str, dict[str, list[Any]]] = {}
    with provisioned(target) as cluster:
        services = start_services(cluster, C, PODS)
        filler_cores = calibrate(design, chance, services)
        for number in range(design.rounds):
            progress(f"Round {number + 1} of {design.rounds}")
            require_running(cluster.node, "kubelet", *OUR_UNITS)
            for load in LOADS_PERCENT:
                times = arrivals(design, chance, filler_cores[load])
                for arm in schedule.shuffled(chance, ARMS):
                    block = play_block(design, times, services, arm)
                    # With this many rounds, the bootstrap can draw whole blocks.
                    block["latencies"] = [[latency for window in block["latencies"] for latency in window]]
                    records.setdefault(str(load), {}).setdefault(arm, []).append(block)
    method = {"pods": PODS, "filler_cores": filler_cores, "policy": POLICY, "notes": NOTES}
    return {"method": asdict(design) | method, "blocks": records}


def summarise(raw: Mapping[str, Any]) -> dict[str, Any]:
    summary = neighbours.summarise(raw)
    return summary | {"method": summary["method"] | {"group": "block"}}
