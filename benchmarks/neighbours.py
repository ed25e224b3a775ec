"""What our burst and scaling for one pod do to the latency of another, as the node fills up."""

from __future__ import annotations

import json
import random
import statistics
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import asdict, dataclass
from typing import Any

from lab.commands import progress
from lab.errors import LabError
from lab.expectations import POLICY_FILE, stopped, wait_for_nri
from lab.node import Node
from lab.target import Target
from lab.waiting import wait_for

from benchmarks import estimates, schedule
from benchmarks.arms import throttled_periods
from benchmarks.testbed import (
    AGENT,
    BURST,
    POLICY,
    SCALING,
    TIMER,
    WITHOUT_KUBELET,
    WITHOUT_TIMER,
    provisioned,
)
from benchmarks.traffic import Service, Stream, load_over, play, start_services
from benchmarks.verdicts import ratio_at_most_or_unclear

WITHOUT_US, BURST_VALUES, LIMIT_REMOVED = "without_us", "burst_values", "limit_removed"
ARMS = (WITHOUT_US, BURST, SCALING, BURST_VALUES, LIMIT_REMOVED)
# In the other arms, nothing of ours runs.
POLICIES = {BURST: {"rules": [rule | {"max_quota": "100%"} for rule in POLICY["rules"]]}, SCALING: POLICY}
LOADS_PERCENT = (30, 60, 85)
QUOTA_US = 40_000
QUIET_LOAD = 0.2
PODS = {
    "neighbour": {"request": "500m"},
    "filler": {"request": "700m"},
    **{arm: {"request": "200m", "limit": f"{QUOTA_US // 100}m"} for arm in (WITHOUT_US, BURST, SCALING)},
    LIMIT_REMOVED: {"request": "200m"},
}
NOTES = (
    "without_us: our units are stopped, and the spiky pod has no burst.",
    "burst and scaling: the agent and the path unit run. Only with scaling is any container scalable.",
    "burst_values: the pod of the arm burst, with our units stopped. It shows the kernel's part alone.",
    "limit_removed: the spiky pod has no limit, and our units are stopped.",
    WITHOUT_TIMER,
    WITHOUT_KUBELET,
    "A filler pod with Poisson arrivals brings the node to each load. Only the spiky pod has a limit.",
)


@dataclass(frozen=True)
class Design:
    rounds: int = 5
    warm_up_ms: int = 1000
    windows: int = 7
    window_ms: int = 1000
    neighbour_requests_per_window: int = 36
    neighbour_work_ms: int = 4
    filler_work_ms: int = 20
    spiky_work_ms: int = 19
    # The spiky pod gets short spikes that fit its burst, and then one of twice its limit for a second.
    short_spikes: int = 8
    short_spike_requests: int = 3
    short_spike_every_ms: int = 500
    long_spike_requests: int = 39
    long_spike_at_ms: int = 4500
    seed: int = 1

    @property
    def block_ms(self) -> int:
        return self.warm_up_ms + self.windows * self.window_ms


QUICK = Design(rounds=1, windows=3, short_spikes=3, long_spike_at_ms=2000, long_spike_requests=20)


@dataclass(frozen=True)
class Arrivals:
    """One block's, which every arm gets."""

    neighbour: list[list[float]]
    spiky: list[list[float]]
    filler: list[list[float]]


def arrivals(design: Design, chance: random.Random, filler_cores: float) -> Arrivals:
    """The neighbour's first group is the warm-up."""
    per_window = design.neighbour_requests_per_window
    neighbour = [schedule.scattered(chance, 0, design.warm_up_ms, per_window)] + [
        schedule.scattered(chance, start, design.window_ms, per_window)
        for start in range(design.warm_up_ms, design.block_ms, design.window_ms)
    ]
    starts = schedule.spike_starts(chance, design.short_spikes, design.short_spike_every_ms, 100)
    spiky = [schedule.spike(chance, start, 10, design.short_spike_requests) for start in starts]
    spiky.append(schedule.spike(chance, design.long_spike_at_ms, 1000, design.long_spike_requests))
    filler_requests = round(filler_cores * design.block_ms / design.filler_work_ms)
    return Arrivals(neighbour, spiky, [schedule.scattered(chance, 0, design.block_ms, filler_requests)])


def measure(target: Target, quick: bool) -> dict[str, Any]:
    design = QUICK if quick else Design()
    chance = random.Random(design.seed)
    records: dict[str, dict[str, list[Any]]] = {
        str(load): {arm: [] for arm in ARMS} for load in LOADS_PERCENT
    }
    with provisioned(target) as cluster, ExitStack() as stack:
        services = start_services(cluster, PODS)
        stack.enter_context(stopped(cluster.node, "kubelet", TIMER))
        try:
            _enforce(cluster.node, None)
            filler_cores = _calibrate(design, chance, services)
            for number in range(design.rounds):
                progress(f"Round {number + 1} of {design.rounds}")
                blocks = {load: arrivals(design, chance, filler_cores[load]) for load in LOADS_PERCENT}
                # Loads change within an arm, since switching us on or off takes seconds.
                loads = schedule.shuffled(chance, LOADS_PERCENT)
                for arm in schedule.shuffled(chance, ARMS):
                    _enforce(cluster.node, POLICIES.get(arm))
                    for load in loads:
                        records[str(load)][arm].append(_play(design, blocks[load], services, arm))
        finally:
            _enforce(cluster.node, POLICY)
    method = asdict(design) | {
        "pods": PODS,
        "filler_cores": filler_cores,
        "policies": POLICIES,
        "notes": NOTES,
    }
    return {"method": method, "blocks": records}


def _enforce(node: Node, policy: object) -> None:
    """None stops our units, which leaves burst in place."""
    node.sh(f"systemctl stop {AGENT} cpuburst.path cpuburst.service")
    if policy:
        node.put(POLICY_FILE, json.dumps(policy))
        node.sh(f"systemctl start {AGENT} cpuburst.path")
        wait_for_nri(node)
    # The agent's start and end are no part of our steady cost.
    wait_for(lambda: load_over(node, 1) < QUIET_LOAD, what="a quiet node", interval=0)


def _calibrate(design: Design, chance: random.Random, services: Mapping[str, Service]) -> dict[int, float]:
    """The filler's work for each load, from the node's load without it and with one core of it."""
    idle, filled = (
        _play(design, arrivals(design, chance, cores), services, WITHOUT_US)["node_load"] for cores in (0, 1)
    )
    if filled <= idle:
        raise LabError(f"a core of work took the node's load from {idle:.0%} to {filled:.0%}")
    return {load: round(max(load / 100 - idle, 0) / (filled - idle), 2) for load in LOADS_PERCENT}


def _play(design: Design, times: Arrivals, services: Mapping[str, Service], arm: str) -> dict[str, Any]:
    spiky = services[BURST if arm == BURST_VALUES else arm]
    streams = [
        Stream(services["neighbour"], design.neighbour_work_ms, times.neighbour),
        Stream(spiky, design.spiky_work_ms, times.spiky),
        Stream(services["filler"], design.filler_work_ms, times.filler),
    ]
    block = play(streams, watch=spiky)
    burst = 0 if arm in (WITHOUT_US, LIMIT_REMOVED) else QUOTA_US
    if {block.before.container.burst, block.before.pod.burst} != {burst}:
        raise LabError(f"the arm {arm} began a block with {block.before}")
    return block.record() | {"latencies": block.latencies[1:]}


def summarise(raw: Mapping[str, Any]) -> dict[str, Any]:
    loads: dict[str, dict[str, Any]] = {}
    for load, blocks in raw["blocks"].items():
        windows = {arm: [window for block in blocks[arm] for window in block["latencies"]] for arm in ARMS}
        loads[load] = {
            arm: estimates.describe(windows[arm], None if arm == WITHOUT_US else windows[WITHOUT_US])
            | {
                "node_load_percent": round(100 * statistics.mean(each["node_load"] for each in blocks[arm])),
                "spiky_pod_throttled_periods": throttled_periods(blocks[arm]),
                "blocks_ending_with_a_loan": sum(
                    (each["quota_after_us"] or 0) > QUOTA_US for each in blocks[arm]
                ),
            }
            for arm in ARMS
        }
    return {
        "method": raw["method"] | {"statistics": estimates.METHOD, "group": "window"},
        "loads": loads,
        "targets": [
            ratio_at_most_or_unclear(
                f"{arm} at {load}% load: the neighbour's p99 over that without us",
                arms[arm]["p99_ratio"],
                1.05,
            )
            for load, arms in loads.items()
            for arm in (BURST, SCALING)
        ],
    }
