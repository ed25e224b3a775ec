"""What our burst and lending for one pod do to the latency of another, as the node fills up."""

from __future__ import annotations

import random
import statistics
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import asdict, dataclass
from typing import Any

from lab.commands import progress
from lab.errors import LabError
from lab.expectations import stopped, wait_for_nri
from lab.node import Node
from lab.target import Target

from benchmarks import estimates, schedule
from benchmarks.services import C, Resources, start_services
from benchmarks.spikes import throttled_periods
from benchmarks.testbed import BURST, OUR_UNITS, POLICY, RAISE, TOP_UP, provisioned, require_running
from benchmarks.traffic import Service, Stream, play
from benchmarks.verdicts import interval_at_most, narrow_enough

WITHOUT_US, WITHOUT_US_AGAIN = "without_us", "without_us_again"
FLOORS, OURS = (WITHOUT_US, WITHOUT_US_AGAIN), (BURST, RAISE, TOP_UP)
ARMS = (*FLOORS, *OURS)
LOADS_PERCENT = (30, 60, 85)
QUOTA_US = 30_000
SETTLE_S = 10
PODS = {
    "neighbour": Resources("500m"),
    "filler": Resources("600m"),
    **{arm: Resources("200m", f"{QUOTA_US // 100}m") for arm in (WITHOUT_US, *OURS)},
}
NOTES = (
    "Kubelet runs throughout. Without us, our units are stopped and the spiky pod has no burst.",
    "In our arms, the agent, the path unit and the timer run, under one policy with all three rules.",
    "The services are in C: emulated, requests to Go or a JVM cost too much for a node at 30%.",
    "A filler pod with Poisson arrivals brings the node to each load. Only the spiky pod has a limit.",
)


@dataclass(frozen=True)
class Design:
    rounds: int = 2
    warm_up_ms: int = 500
    windows: int = 7
    window_ms: int = 1000
    neighbour_requests_per_window: int = 24
    neighbour_work_ms: int = 2
    filler_work_ms: int = 20
    spiky_work_ms: int = 20
    # The spiky pod gets short spikes that fit its burst, and then one of twice its limit for a second.
    short_spikes: int = 8
    short_spike_requests: int = 2
    short_spike_every_ms: int = 500
    long_spike_requests: int = 27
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
    with provisioned(target) as cluster:
        services = start_services(cluster, C, PODS)
        with _without_us(cluster.node):
            filler_cores = calibrate(design, chance, services)
        for number in range(design.rounds):
            progress(f"Round {number + 1} of {design.rounds}")
            blocks = {load: arrivals(design, chance, filler_cores[load]) for load in LOADS_PERCENT}
            # Switching us on or off takes seconds, so it is done once in a round.
            for arms in (FLOORS, OURS)[:: -1 if number % 2 else 1]:
                with _without_us(cluster.node) if arms == FLOORS else nullcontext():
                    require_running(cluster.node, "kubelet", *(() if arms == FLOORS else OUR_UNITS))
                    # A load's blocks follow each other, so that lending has settled at that load.
                    for load in LOADS_PERCENT:
                        for arm in schedule.shuffled(chance, arms):
                            records[str(load)][arm].append(play_block(design, blocks[load], services, arm))
    method = {"pods": PODS, "filler_cores": filler_cores, "policy": POLICY, "notes": NOTES}
    return {"method": asdict(design) | method, "blocks": records}


@contextmanager
def _without_us(node: Node) -> Iterator[None]:
    """Stopping our units leaves burst in place."""
    with stopped(node, *OUR_UNITS):
        node.sh("systemctl stop cpuburst.service")
        yield
    wait_for_nri(node)
    # The agent's start is no part of our steady cost.
    time.sleep(SETTLE_S)


def calibrate(design: Design, chance: random.Random, services: Mapping[str, Service]) -> dict[int, float]:
    """The filler's work for each load, from the node's load without it and with one core of it."""
    idle, filled = (
        play_block(design, arrivals(design, chance, cores), services, WITHOUT_US)["node_load"]
        for cores in (0, 1)
    )
    if filled <= idle:
        raise LabError(f"a core of work took the node's load from {idle:.0%} to {filled:.0%}")
    return {load: round(max(load / 100 - idle, 0) / (filled - idle), 2) for load in LOADS_PERCENT}


def play_block(design: Design, times: Arrivals, services: Mapping[str, Service], arm: str) -> dict[str, Any]:
    spiky = services[WITHOUT_US if arm in FLOORS else arm]
    streams = [
        Stream(services["neighbour"], design.neighbour_work_ms, times.neighbour),
        Stream(spiky, design.spiky_work_ms, times.spiky),
        Stream(services["filler"], design.filler_work_ms, times.filler),
    ]
    neighbour, block, _filler = play(streams)
    burst = QUOTA_US if arm in OURS else 0
    if {block.before.container.burst, block.before.pod.burst} != {burst}:
        raise LabError(f"the arm {arm} began a block with {block.before}")
    return block.record() | {"latencies": neighbour.latencies[1:]}


def summarise(raw: Mapping[str, Any]) -> dict[str, Any]:
    loads: dict[str, dict[str, Any]] = {}
    for load, blocks in raw["blocks"].items():
        windows = {arm: [window for block in blocks[arm] for window in block["latencies"]] for arm in ARMS}
        loads[load] = {
            arm: estimates.describe(windows[arm], None if arm == WITHOUT_US else windows[WITHOUT_US])
            | {
                "node_load_percent": round(100 * statistics.mean(each["node_load"] for each in blocks[arm])),
                "spiky_pod_throttled_periods": throttled_periods(blocks[arm]),
            }
            for arm in ARMS
        }
    return {
        "method": raw["method"] | {"statistics": estimates.METHOD, "group": "window"},
        "loads": loads,
        "targets": [
            narrow_enough(interval_at_most(f"{arm} at {load}% load: p99", arms[arm]["p99_ratio"], 1.05), 0.1)
            for load, arms in loads.items()
            for arm in OURS
        ],
    }
