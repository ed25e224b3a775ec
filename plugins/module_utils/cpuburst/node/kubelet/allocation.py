"""Kubelet's allocation file: the limits that it is about to give to containers.

The format is internal to kubelet, so any shape we do not know counts as no file at all.
"""

from __future__ import annotations

import json
import re
from typing import Any, NamedTuple

from ...base.files import fingerprint, read_text
from ...policy.pods import millicores

ALLOCATED, ACTUATED = "/allocated_pods_state", "/actuated_pods_state"


class Allocation(NamedTuple):
    """CPU limits in millicores; None is no limit."""

    containers: dict[str, int | None]
    pod_level: int | None


_Parsed = dict[str, tuple[Any, Allocation]]

_UNKNOWN_SHAPE = (ValueError, LookupError, TypeError, AttributeError, RecursionError)
# What follows a pod's UID, and cannot follow the name of a container.
_ENTRY = re.compile(r'": ?(\{"ContainerResources")')
_DECODER = json.JSONDecoder()


def _parse(text: str, known: _Parsed) -> _Parsed | None:
    """Entries that are as before are not worked out again."""
    try:
        data = json.loads(json.loads(text)["data"])
        # Kubelet leaves `entries` out when there are none.
        entries = (data["entries"] or {}) if data != {} else {}
        return {
            uid: known[uid] if uid in known and known[uid][0] == entry else (entry, _allocation(entry))
            for uid, entry in entries.items()
        }
    except _UNKNOWN_SHAPE:
        return None


def _pick(text: str, uid: str) -> Allocation | None:
    """One pod's entry, if it can be found without parsing the others."""
    try:
        data = json.loads(text)["data"]
        entry = _ENTRY.match(data, data.index(f'"{uid}"') + 1 + len(uid))
        return _allocation(_DECODER.raw_decode(data, entry.start(1))[0]) if entry else None
    except _UNKNOWN_SHAPE:
        return None


def _allocation(entry: Any) -> Allocation:
    containers = {name: _cpu_limit(value) for name, value in (entry["ContainerResources"] or {}).items()}
    return Allocation(containers, _cpu_limit(entry.get("PodLevelResources")))


def _cpu_limit(resources: Any) -> int | None:
    limit = ((resources or {}).get("limits") or {}).get("cpu")
    milli = 0 if limit is None else millicores(limit)
    if milli is None:
        raise ValueError("not a CPU quantity")
    return milli or None


class AllocationFile:
    def __init__(self, kubelet_root: str) -> None:
        self.path = kubelet_root + ALLOCATED
        self._cached: tuple[object, dict[str, Allocation] | None] = (None, None)
        self._known: _Parsed = {}
        self._picked: tuple[object, Allocation | None] = (None, None)

    def of(self, uid: str) -> Allocation | None:
        """Quicker than `read` just after a change, which is when the runtime waits for us."""
        current, picked = fingerprint(self.path), self._picked
        if current != self._cached[0] and self._cached[1]:
            if (current, uid) != picked[0]:
                picked = self._picked = (current, uid), _pick(read_text(self.path), uid)
            if picked[1]:
                return picked[1]
        return (self.read() or {}).get(uid)

    def read(self) -> dict[str, Allocation] | None:
        current, cached = fingerprint(self.path), self._cached
        if current != cached[0]:
            parsed = _parse(read_text(self.path), self._known)
            self._known = parsed or {}
            allocations = None if parsed is None else {uid: known[1] for uid, known in parsed.items()}
            cached = self._cached = (current, allocations)
        return cached[1]
