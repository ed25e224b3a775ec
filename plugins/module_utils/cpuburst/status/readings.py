"""The kernel's counters at one moment, and what happened between two such moments."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ..base.files import read_bytes, write_atomically
from ..base.paths import NodePaths
from ..core.typed_json import DAMAGE, reader
from ..node.cgroup.controller import Counters
from ..node.observer import Observer
from ..policy.pods import Pod
from .report import Report

_SHORTEST_SAMPLE_S = 20


class Reading(NamedTuple):
    at: float
    counters: dict[str, Counters]  # By cgroup.


def read_counters(observer: Observer, pods: Iterable[Pod]) -> Reading:
    counters = {}
    for pod in pods:
        for cgroup in (pod.cgroup, *(level for each in pod.containers for level in each.cgroups)):
            with contextlib.suppress(OSError):
                if cgroup and (found := observer.controller.counters(cgroup)):
                    counters[cgroup] = found
    return Reading(observer.clock(), counters)


def sample(levels: Sequence[str], before: Reading, after: Reading) -> Report | None:
    """Under crun a container has two levels. They throttle the same work, so the larger count stands."""
    if not levels or not all(level in before.counters and level in after.counters for level in levels):
        return None

    def growth(name: str) -> int:
        return max(
            (getattr(after.counters[each], name) or 0) - (getattr(before.counters[each], name) or 0)
            for each in levels
        )

    counts = {name: growth(name) for name in ("periods", "throttled_periods", "throttled_us")}
    return counts | {"used_millicores": round(growth("usage_us") / (after.at - before.at) / 1000)}


def earlier_reading(paths: NodePaths, now: Reading) -> Reading:
    """Keeps `now` for later calls. Passes can follow each other at once, so it keeps two readings apart."""
    kept = [each for each in _load(paths.readings) if each.at < now.at]
    if not kept or now.at - kept[-1].at >= _SHORTEST_SAMPLE_S:
        write_atomically(paths.readings, json.dumps([*kept[-1:], now]).encode())
        kept = kept[-1:]
    return kept[0] if kept else Reading(now.at, {})


def _load(path: str) -> list[Reading]:
    def counters(values: list[object]) -> Counters:
        return Counters(*(None if value is None else reader(int)(value) for value in values))

    try:
        return [
            Reading(reader(float)(at), {cgroup: counters(each) for cgroup, each in found.items()})
            for at, found in json.loads(read_bytes(path) or b"")
        ]
    except DAMAGE:
        return []
