"""Containers that ended, and the injected fault that excuses each. None of the soak's ends by itself."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from lab.manifests import Manifest
from soak import logs
from soak.schedule import RESTARTS
from soak.timeline import Fault, fault_during

# What a failed start says, and the faults that can make it say so.
_CAUSES = {
    "no space left on device": ("fill-run",),
    "code = Unavailable": ("restart-containerd",),
    logs.ABANDONED_IN_NRI: RESTARTS,
    "context canceled": RESTARTS,
    "ttrpc: closed": RESTARTS,
    "failed to start shim: start failed: .*signal: killed": RESTARTS,
}


class Ending(NamedTuple):
    pod: str
    container_id: str
    cause: str


def endings_of(pod: Manifest) -> Iterator[Ending]:
    name = pod["metadata"]["name"]
    if pod["status"]["phase"] == "Failed":
        yield Ending(name, "no container", f"the pod failed: {pod['status'].get('message')}")
    for status in pod["status"].get("containerStatuses", ()):
        # An ending that kubelet infers has no id of its own, and the status names only the current container.
        for state, implied_id in (("state", status.get("containerID", "")), ("lastState", "")):
            if ended := status[state].get("terminated"):
                container_id = ended.get("containerID", implied_id).partition("://")[2] or "no container"
                yield Ending(
                    name, container_id, f"{ended['reason']} {ended['exitCode']} {ended.get('message', '')}"
                )


def excuse(ending: Ending, journal: str, faults: Sequence[Fault]) -> str | None:
    """Names the evidence and the fault. An ending without both fails the soak."""
    texts = [ending.cause, *(line for line in logs.failed_starts(journal) if ending.container_id in line)]
    if any(map(logs.points_at_us, texts)):
        return None
    start = logs.start_of(ending.container_id, journal)
    for pattern, kinds in _CAUSES.items():
        if (said := re.search(pattern, "\n".join(texts))) and (fault := fault_during(start, kinds, faults)):
            return f"its start {start} failed with {said[0]!r}, during {fault}"
    # runc and systemd have many messages for a full /run, and most do not name it.
    if ending.cause.startswith("StartError") and (fault := fault_during(start, ("fill-run",), faults)):
        return f"its start {start} failed during {fault}"
    for removal in logs.shim_removals(ending.container_id, journal):
        if fault := fault_during(removal, ("restart-containerd",), faults):
            return f"containerd removed its shim during {fault}"
    return None
