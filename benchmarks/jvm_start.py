"""A JVM service's time to its first answer: with its limit alone, with a start-up boost, and unlimited."""

from __future__ import annotations

import os
import random
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

from lab import jvm_start
from lab.cluster import Cluster
from lab.commands import progress
from lab.expectations import other_policy
from lab.target import Target

from benchmarks import estimates, schedule
from benchmarks.testbed import OUR_UNITS, provisioned, require_running
from benchmarks.verdicts import interval_at_least, interval_at_most, verdict

LIMIT_ONLY, BOOST, NO_LIMIT = "limit_only", "startup_boost", "no_limit"
LIMIT, CPU_MAX = "500m", "50000 100000"
ARMS: dict[str, dict[str, Any]] = {
    LIMIT_ONLY: {"limit": LIMIT},
    BOOST: {"limit": LIMIT},
    NO_LIMIT: {"limit": None, "flags": ["-XX:ActiveProcessorCount=1"]},
}
POLICY = {"rules": [{"name": "jvm", "match": {"labels": f"arm={BOOST}"}, "startup_quota": "400%"}]}
ROUNDS, QUICK_ROUNDS, SEED = 4, 2, 1
NOTES = (
    "Kubelet, our timer and our agent run throughout, with NRI. No rule covers the other arms' pods.",
    "Each start is a new pod with a request of 500m, alone on the node. Each round shuffles the arms.",
    "A start lasts from the container's first command to the first byte of its answer, on the guest's clock.",
    "One start before the first round is not counted: it fills the guest's and the emulator's caches.",
    "host_load is the host's load average over a minute, read after each start. The guest is part of it.",
)

Records = Sequence[Mapping[str, Any]]


def measure(target: Target, quick: bool) -> dict[str, Any]:
    chance, rounds = random.Random(SEED), QUICK_ROUNDS if quick else ROUNDS
    starts: dict[str, list[dict[str, Any]]] = {arm: [] for arm in ARMS}
    with provisioned(target) as cluster, other_policy(cluster.node, POLICY):
        cluster.node.sh("cpuburst apply --quiet")
        _start(cluster, NO_LIMIT)
        for number in range(rounds):
            progress(f"Round {number + 1} of {rounds}")
            for arm in schedule.shuffled(chance, list(ARMS)):
                starts[arm].append(_start(cluster, arm))
    method = {"rounds": rounds, "seed": SEED, "arms": ARMS, "policy": POLICY}
    return {"method": method | {"look_every_s": jvm_start.LOOK_EVERY_S, "notes": NOTES}, "starts": starts}


def _start(cluster: Cluster, arm: str) -> dict[str, Any]:
    require_running(cluster.node, "kubelet", *OUR_UNITS)
    start = jvm_start.watch(jvm_start.create_pod(cluster, "jvm", labels={"arm": arm}, **ARMS[arm]))
    load = round(os.getloadavg()[0], 1)
    progress(f"{arm}: {start.seconds} s, with {start.cpu_seconds} s of CPU")
    cluster.remove_pods()
    return asdict(start) | {"host_load": load}


def _distinct(starts: Records, key: str) -> list[Any]:
    values = [start[key] for start in starts]
    return [value for index, value in enumerate(values) if value not in values[:index]]


def _describe(starts: Records) -> dict[str, Any]:
    return {
        "seconds": estimates.geometric_mean([start["seconds"] for start in starts]),
        "cpu_seconds": estimates.geometric_mean([start["cpu_seconds"] for start in starts]),
        "cpus": estimates.geometric_mean([start["cpu_seconds"] / start["seconds"] for start in starts]),
        "each_start_s": [start["seconds"] for start in starts],
        "throttled_periods": [start["throttled_periods"] for start in starts],
        "host_load": [start["host_load"] for start in starts],
        "reports": _distinct(starts, "report"),
        "cpu_max": _distinct(starts, "cpu_max"),
        "longest_unwatched_s": max(start["longest_unwatched_s"] for start in starts),
    }


def summarise(raw: Mapping[str, Any]) -> dict[str, Any]:
    starts = raw["starts"]

    def ratio(arm: str, baseline: str) -> estimates.Estimate:
        rounds = zip(starts[arm], starts[baseline])
        return estimates.geometric_mean(
            [one["seconds"] / other["seconds"] for one, other in rounds], digits=3
        )

    everything = [start for arm in ARMS for start in starts[arm]]
    other_reports = sum(start["report"] != starts[LIMIT_ONLY][0]["report"] for start in everything)
    unchanged = {"pod": [CPU_MAX], "container": [CPU_MAX]}
    moved = sum(start["cpu_max"] != unchanged for start in (*starts[LIMIT_ONLY], *starts[BOOST]))
    return {
        "method": raw["method"] | {"statistics": f"{estimates.GEOMETRIC_MEAN}; ratios are paired by round"},
        "arms": {arm: _describe(starts[arm]) for arm in ARMS},
        "targets": [
            interval_at_least("times faster than with the limit alone", ratio(LIMIT_ONLY, BOOST), 2),
            interval_at_most("time against no limit", ratio(BOOST, NO_LIMIT), 1.15),
            verdict("starts that report other than the limit alone", not other_reports, other_reports, 0),
            verdict("limited starts with another cpu.max at some look", not moved, moved, 0),
        ],
    }
