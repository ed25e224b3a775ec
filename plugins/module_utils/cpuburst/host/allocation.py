"""Kubelet's allocation file: the limits that it is about to give to containers.

The format is internal to kubelet, so any shape we do not know counts as no file at all.
"""

from __future__ import annotations

import functools
import json
from typing import Any, NamedTuple

from ..files import fingerprint, read_text
from ..model import millicores

ALLOCATED, ACTUATED = "/allocated_pods_state", "/actuated_pods_state"
# The runtime may be waiting while we parse, and most limits on a node are alike.
_millicores = functools.lru_cache(maxsize=512)(millicores)


class Allocation(NamedTuple):
    """CPU limits in millicores; None is no limit."""

    containers: dict[str, int | None]
    pod_level: int | None


def parse_allocations(text: str) -> dict[str, Allocation] | None:
    try:
        data = json.loads(json.loads(text)["data"])
        # Kubelet leaves `entries` out when there are none.
        entries = (data["entries"] or {}) if data != {} else {}
        return {
            uid: Allocation(
                {name: _cpu_limit(value) for name, value in (entry["ContainerResources"] or {}).items()},
                _cpu_limit(entry.get("PodLevelResources")),
            )
            for uid, entry in entries.items()
        }
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return None


def _cpu_limit(resources: Any) -> int | None:
    limit = ((resources or {}).get("limits") or {}).get("cpu")
    milli = 0 if limit is None else _millicores(limit)
    if milli is None:
        raise ValueError("not a CPU quantity")
    return milli or None


class AllocationFile:
    def __init__(self, kubelet_root: str) -> None:
        self.path = kubelet_root + ALLOCATED
        self._cached: tuple[object, dict[str, Allocation] | None] = (None, None)

    def read(self) -> dict[str, Allocation] | None:
        current, cached = fingerprint(self.path), self._cached
        if current != cached[0]:
            cached = self._cached = (current, parse_allocations(read_text(self.path)))
        return cached[1]
