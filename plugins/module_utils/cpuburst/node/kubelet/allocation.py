"""Kubelet's allocation file: the limits that it is about to give to containers.

The format is internal to kubelet, so any shape we do not know counts as no file at all.
"""

from __future__ import annotations

import json
from typing import Any

from ...base.units import millicores
from ...core.observation import Allocation
from .checkpoint import Checkpoint

ALLOCATED, ACTUATED = "/allocated_pods_state", "/actuated_pods_state"


def _parse(document: Any) -> dict[str, Allocation]:
    data = json.loads(document["data"])
    # Kubelet leaves `entries` out when there are none.
    entries = (data["entries"] or {}) if data != {} else {}
    return {uid: _allocation(entry) for uid, entry in entries.items()}


def _allocation(entry: Any) -> Allocation:
    containers = {name: _cpu_limit(value) for name, value in (entry["ContainerResources"] or {}).items()}
    return Allocation(containers, _cpu_limit(entry.get("PodLevelResources")))


def _cpu_limit(resources: Any) -> int | None:
    limit = ((resources or {}).get("limits") or {}).get("cpu")
    milli = 0 if limit is None else millicores(limit)
    if milli is None:
        raise ValueError("not a CPU quantity")
    return milli or None


class AllocationFile(Checkpoint["dict[str, Allocation]"]):
    def __init__(self, kubelet_root: str) -> None:
        super().__init__(kubelet_root + ALLOCATED, _parse)
