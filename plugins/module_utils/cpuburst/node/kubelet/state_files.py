"""The files in which kubelet keeps its own state: the limits that it allocates, and who has which CPUs."""

from __future__ import annotations

import binascii
import json
import os
from typing import Any, Callable, Generic, NamedTuple, TypeVar

from ...reconcile.observation import Allocation
from ...util.errors import WireError
from ...util.files import fingerprint, read_text
from ...util.units import millicores
from ..runtime.protobuf import Message

Content = TypeVar("Content")


class Checkpoint(Generic[Content]):
    """Parsed again only when kubelet has replaced it, so a read usually costs one stat."""

    def __init__(self, path: str, parse: Callable[[Any], Content | None]) -> None:
        self.path = path
        self._parse = parse
        self._cached: tuple[object, Content | None] = (None, None)

    def read(self) -> Content | None:
        """The formats are internal to kubelet, so a shape that we do not know counts as no file."""
        current, cached = fingerprint(self.path), self._cached
        if current != cached[0]:
            try:
                content = self._parse(json.loads(read_text(self.path)))
            except (ValueError, LookupError, TypeError, AttributeError, RecursionError, WireError):
                content = None
            cached = self._cached = (current, content)
        return cached[1]


ALLOCATED, ACTUATED, ADMITTED = "/allocated_pods_state", "/actuated_pods_state", "/pod_status_manager_state"

# Field numbers of Kubernetes' PodSpec.
_CONTAINERS, _INIT_CONTAINERS, _POD_RESOURCES = 2, 20, 40


def _allocations(document: Any) -> dict[str, Allocation] | None:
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
        super().__init__(kubelet_root + ALLOCATED, _allocations)

    def is_unusable(self) -> bool:
        """Whether kubelet keeps the file, and we cannot read it."""
        return os.path.exists(self.path) and self.read() is None


def _admitted_pods(document: Any) -> frozenset[str]:
    # From 1.32 the state is in `data`, as JSON text.
    state = json.loads(document["data"]) if "data" in document else document
    return frozenset(state.get("allocationEntries") or ())


class ResizeGate:
    """Which pods kubelet can resize in place, though its allocation file will not tell us when it does.

    Before 1.27   Kubelet cannot resize.
    1.27 to 1.32  Only with the feature gate InPlacePodVerticalScaling. It then enters each pod that it
                  admits in `pod_status_manager_state`, which up to 1.31 holds no limits.
    From 1.33     Unless that gate is off. It enters each pod in the allocation file.

    Kubelet never removes either file, so what counts is whether a pod is in it.
    """

    def __init__(self, kubelet_root: str, allocation_file: AllocationFile) -> None:
        self._allocation_file = allocation_file
        self._older_file = Checkpoint(kubelet_root + ADMITTED, _admitted_pods)

    def unannounced_pods(self) -> frozenset[str] | None:
        """Their UIDs. None stands for every pod, as a file that we cannot read may list any."""
        allocations, admitted = self._allocation_file.read(), self._older_file.read()
        if allocations is None and _may_exist(self._allocation_file.path):
            return None
        if allocations is None and admitted is None and _may_exist(self._older_file.path):
            return None
        return (admitted or frozenset()).difference(allocations or ())


def _may_exist(path: str) -> bool:
    try:
        os.stat(path)
    except OSError as error:
        # Our units' sandbox hides a root under /home.
        return isinstance(error, PermissionError)
    return True


# The most that a kernel can be built for.
_MOST_CPUS = 8192


class CpuPools(NamedTuple):
    shared: frozenset[int]
    owners: frozenset[tuple[str, str]]  # Of the exclusive CPUs, as pod uid and container name.


def _cpu_pools(document: Any) -> CpuPools | None:
    # Newer kubelets keep the state in `data`, as JSON text.
    state = json.loads(document["data"]) if document.get("data") else document
    if state["policyName"] != "static":
        return None
    entries = state.get("entries") or {}
    owners = frozenset((uid, name) for uid, pod in entries.items() for name, cpus in pod.items() if cpus)
    pools = CpuPools(_cpus(state["defaultCpuSet"]), owners)
    # Kubelet writes the file once before it has counted the CPUs.
    return pools if any(pools) else None


def _cpus(text: str) -> frozenset[int]:
    """From a list such as `0-3,8`."""
    ranges = (part.partition("-") for part in text.split(",") if part)
    return frozenset(
        cpu
        for first, _dash, last in ranges
        for cpu in range(int(first), min(int(last or first) + 1, _MOST_CPUS))
    )


class CpuManagerFile(Checkpoint[CpuPools]):
    """Reads as None unless the manager's policy is static."""

    def __init__(self, kubelet_root: str) -> None:
        super().__init__(kubelet_root + "/cpu_manager_state", _cpu_pools)
