"""What one export of the metrics keeps for the next: its reading, and how long each pod has waited."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from ..lending.accounts import Account
from ..node.cgroup.controller import Counters
from ..node.observer import Observer
from ..policy.pods import Pod
from ..util.files import read_bytes, write_atomically
from ..util.typed_json import DAMAGE, encode, reader
from .readings import Reading, waited_us

_SHORTEST_SAMPLE_S = 20


class History(NamedTuple):
    # Passes can follow each other at once, so there are two, and the older one is never too recent.
    readings: list[Reading]
    waited_us: dict[str, int]  # By the pod's cgroup, up to the last of the readings.


def advance(observer: Observer, pods: Sequence[Pod], now: Reading) -> History:
    """The history with `now` in it, unless it is too soon for that."""
    readings, waits = _load(observer.paths.readings)
    kept = [each for each in readings if each.at <= now.at]
    if kept and now.at - kept[-1].at < _SHORTEST_SAMPLE_S:
        return History(kept, waits)
    # By the cgroup and not by the list of pods, which is empty while the runtime is down.
    waits = {key: us for key, us in waits.items() if os.path.isdir(f"{observer.controller.mount}/{key}")}
    for pod in pods:
        if pod.cgroup and any(each.id in now.pressure_us for each in pod.containers):
            # Containers wait at the same time, so their sum could exceed the time that has passed.
            longest = max(waited_us(pod, each, kept[-1], now) or 0 for each in pod.containers) if kept else 0
            waits[pod.cgroup] = waits.get(pod.cgroup, 0) + longest
    history = History([*kept[-1:], now], waits)
    write_atomically(observer.paths.readings, encode(history).encode())
    return history


def _load(path: str) -> History:
    # pylint: disable=abstract-class-instantiated
    def counters(values: list[Any]) -> Counters:
        return Counters(*(None if value is None else reader(int)(value) for value in values))

    try:
        readings, waits = json.loads(read_bytes(path) or b"")
        return History(
            [
                Reading(
                    reader(float)(at),
                    {cgroup: counters(each) for cgroup, each in found.items()},
                    reader(Mapping[str, int])(pressure_us),
                    reader(Mapping[str, Account])(accounts),
                )
                for at, found, pressure_us, accounts in readings
            ],
            reader(Mapping[str, int])(waits),
        )
    except DAMAGE:
        return History([], {})
