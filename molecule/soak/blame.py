"""Tells failures that we caused from those that a full /run or a restart causes on any node."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import NamedTuple

from lab.manifests import Manifest

# The kernel refuses a quota below the burst with EINVAL.
_REFUSED_QUOTA = re.compile(r"(?i)(cpu\.max|cfs_quota_us).*invalid argument")
_FAILED_UPDATE = '"updateContainerResources failed"'
_NRI_FAILED = re.compile(r"(?i)\bNRI\b.*(fail|error)")
_FAILED_START = re.compile(
    r"(?i)(RunPodSandbox|CreatePodSandbox|CreateContainer|StartContainer).*(fail|error)"
)
# A container that was starting when /run was full, or when containerd or kubelet went away.
_THEIR_CAUSES = re.compile(
    r"(?i)no space left on device|context canceled|ttrpc: closed|code = Unavailable"
    r"|failed to start shim: start failed: .*signal: killed"
)
# Only containerd's caller can cancel, which fails a start at any step. Our own delay would be a timeout.
_ABANDONED_IN_NRI = "NRI container start failed: context canceled"

# From and to, by the guest's clock.
Span = tuple[float, float]


class Ending(NamedTuple):
    pod: str
    container_id: str
    cause: str


def failed_starts(journal: str) -> list[str]:
    return [line for line in journal.splitlines() if _FAILED_START.search(line)]


def refused_quotas(journal: str) -> list[str]:
    """Allowed during a resize, which is tried again: a frozen or dead agent makes room late."""
    return [line for line in journal.splitlines() if _REFUSED_QUOTA.search(line)]


def lost_reply_to_update(container_id: str, journal: str) -> bool:
    """Whether containerd went away in kubelet's last failed update of it, which may have been carried out."""
    failures = [line for line in journal.splitlines() if _FAILED_UPDATE in line and container_id in line]
    return bool(failures) and "code = Unavailable desc = error reading from server" in failures[-1]


def update_met_full_run(container_id: str, journal: str, run_was_full: Iterable[Span]) -> bool:
    """Whether its last update failed on a full /run, where runc has set the quota before it fails."""
    lines = _lines_about("UpdateContainerResources", container_id, journal)[-2:]
    has_failed = bool(lines) and "level=error" in lines[-1] and not points_at_us(lines[-1])
    return has_failed and _overlap(lines, run_was_full)


def points_at_us(message: str) -> bool:
    return bool(_REFUSED_QUOTA.search(message) or _NRI_FAILED.search(message.replace(_ABANDONED_IN_NRI, "")))


def their_cause(ending: Ending, journal: str, run_was_full: Iterable[Span] = ()) -> str | None:
    """The evidence that it was not us. An ending without any counts as ours."""
    starts = [line for line in failed_starts(journal) if ending.container_id in line]
    if any(map(points_at_us, [ending.cause, *starts])):
        return None
    if _ABANDONED_IN_NRI in ending.cause:
        return "kubelet went away while containerd asked us"
    # runc and systemd have many messages for this, and most do not name the cause.
    start = _lines_about("StartContainer", ending.container_id, journal)
    if ending.cause.startswith("StartError") and _overlap(start, run_was_full):
        return "/run was full"
    for text in (ending.cause, *starts):
        if found := _THEIR_CAUSES.search(text):
            return found[0]
    # A starting containerd does this to a shim that lists no processes, before it loads NRI.
    sandboxes = re.findall(rf"Name:{ending.pod},.* returns sandbox id \W+(\w+)", journal)
    leaked = re.findall(r'cleaning leaked shim process" id=(\w+)', journal)
    return "containerd removed its shim" if {ending.container_id, *sandboxes} & set(leaked) else None


def _lines_about(call: str, container_id: str, journal: str) -> list[str]:
    """containerd logs one when it is asked, and one when it answers."""
    return re.findall(rf'time="\S+" level=\w+ msg="{call} for \W+{container_id}.*', journal)


def _overlap(lines: list[str], spans: Iterable[Span]) -> bool:
    times = [datetime.fromisoformat(line.split('"')[1]).timestamp() for line in lines]
    return bool(times) and any(began <= max(times) and min(times) <= ended for began, ended in spans)


def endings(pod: Manifest) -> Iterator[Ending]:
    """No container of the soak ends by itself."""
    name = pod["metadata"]["name"]
    if pod["status"]["phase"] == "Failed":
        yield Ending(name, "no container", f"the pod failed: {pod['status'].get('message')}")
    for status in pod["status"].get("containerStatuses", ()):
        for ended in filter(None, (status[state].get("terminated") for state in ("state", "lastState"))):
            container_id = ended.get("containerID", "").partition("://")[2] or "no container"
            yield Ending(
                name, container_id, f"{ended['reason']} {ended['exitCode']} {ended.get('message', '')}"
            )
