"""The state of kubelet's CPU manager: which containers have CPUs to themselves, and which CPUs are shared."""

from __future__ import annotations

import json
from typing import Any, NamedTuple

from .checkpoint import Checkpoint

# The most that a kernel can be built for.
_MOST_CPUS = 8192


class CpuPools(NamedTuple):
    shared: frozenset[int]
    owners: frozenset[tuple[str, str]]  # Of the exclusive CPUs, as pod uid and container name.


def _parse(document: Any) -> CpuPools | None:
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
        super().__init__(kubelet_root + "/cpu_manager_state", _parse)
