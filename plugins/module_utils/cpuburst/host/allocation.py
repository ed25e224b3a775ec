"""Kubelet's allocation file: the limits that it is about to give to containers.

The format is internal to kubelet, so any shape we do not know counts as no file at all.
"""

from __future__ import annotations

import json
from typing import Any, NamedTuple

from ..files import fingerprint, read_text
from ..model import millicores

ALLOCATED, ACTUATED = "/allocated_pods_state", "/actuated_pods_state"


class Allocation(NamedTuple):
    """CPU limits in millicores; None is no limit."""

    containers: dict[str, int | None]
    pod_level: int | None


_Parsed = dict[str, tuple[Any, Allocation]]


def _parse(text: str, known: _Parsed) -> _Parsed | None:
    """The runtime may be waiting, so entries that are as before are not worked out again."""
    try:
        data = json.loads(json.loads(text)["data"])
        # Kubelet leaves `entries` out when there are none.
        entries = (data["entries"] or {}) if data != {} else {}
        return {
            uid: known[uid] if uid in known and known[uid][0] == entry else (entry, _allocation(entry))
            for uid, entry in entries.items()
        }
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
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

    def read(self) -> dict[str, Allocation] | None:
        current, cached = fingerprint(self.path), self._cached
        if current != cached[0]:
            parsed = _parse(read_text(self.path), self._known)
            self._known = parsed or {}
            allocations = None if parsed is None else {uid: known[1] for uid, known in parsed.items()}
            cached = self._cached = (current, allocations)
        return cached[1]
