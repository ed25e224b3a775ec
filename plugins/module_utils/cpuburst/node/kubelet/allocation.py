"""Kubelet's allocation file: the limits that it is about to give to containers."""

from __future__ import annotations

import binascii
import json
import os
from typing import Any

from ...base.units import millicores
from ...core.observation import Allocation
from ..runtime.protobuf import Message
from .checkpoint import Checkpoint

ALLOCATED, ACTUATED = "/allocated_pods_state", "/actuated_pods_state"

# Field numbers of Kubernetes' PodSpec.
_CONTAINERS, _INIT_CONTAINERS, _POD_RESOURCES = 2, 20, 40


def _parse(document: Any) -> dict[str, Allocation] | None:
    version, data = document.get("version"), json.loads(document["data"])
    if version not in (None, "v2"):
        return None
    # Kubelet leaves out what is empty.
    if data == {}:
        return {}
    if version == "v2":
        # Its `entries` are only there for a downgrade of kubelet, and can lack the pod-level limits.
        pods = Message(binascii.a2b_base64(data["podList"])).children(2)
        return {pod.child(1).text(5): _from_spec(pod.child(2)) for pod in pods}
    return {uid: _from_entry(entry) for uid, entry in (data["entries"] or {}).items()}


def _from_entry(entry: Any) -> Allocation:
    def limit(resources: Any) -> int | None:
        return _milli(((resources or {}).get("limits") or {}).get("cpu"))

    containers = {name: limit(value) for name, value in (entry["ContainerResources"] or {}).items()}
    return Allocation(containers, limit(entry.get("PodLevelResources")))


def _from_spec(spec: Message) -> Allocation:
    def limit(resources: Message) -> int | None:
        limits = {pair.text(1): pair.child(2).text(1) for pair in resources.children(1)}
        return _milli(limits.get("cpu"))

    containers = spec.children(_INIT_CONTAINERS) + spec.children(_CONTAINERS)
    return Allocation(
        {one.text(1): limit(one.child(8)) for one in containers}, limit(spec.child(_POD_RESOURCES))
    )


def _milli(quantity: object) -> int | None:
    milli = 0 if quantity is None else millicores(quantity)
    if milli is None:
        raise ValueError("not a CPU quantity")
    return milli or None


class AllocationFile(Checkpoint[dict[str, Allocation]]):
    def __init__(self, kubelet_root: str) -> None:
        super().__init__(kubelet_root + ALLOCATED, _parse)

    def is_unusable(self) -> bool:
        """Whether kubelet keeps the file, and we cannot read it."""
        return os.path.exists(self.path) and self.read() is None
