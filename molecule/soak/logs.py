"""What kubelet and containerd logged. Each line starts with the journal's time."""

from __future__ import annotations

import re
from datetime import datetime

from soak.timeline import Span

SELECTION = "--unit=kubelet --unit=containerd --output=short-unix"
# Only containerd's caller can cancel, which fails a start at any step. Our own delay would be a timeout.
ABANDONED_IN_NRI = "NRI container start failed: context canceled"

# The kernel refuses a quota below the burst with EINVAL.
_REFUSED_QUOTA = re.compile(r"(?i)(cpu\.max|cfs_quota_us).*invalid argument")
_FAILED_UPDATE = '"updateContainerResources failed"'
_NRI_FAILED = re.compile(r"(?i)\bNRI\b.*(fail|error)")
_FAILED_START = re.compile(
    r"(?i)(RunPodSandbox|CreatePodSandbox|CreateContainer|StartContainer).*(fail|error)"
)
_CONTAINERDS_TIME = re.compile(r'\S+ \S+ containerd\S* time="([^"]+)"')


def points_at_us(message: str) -> bool:
    return bool(_REFUSED_QUOTA.search(message) or _NRI_FAILED.search(message.replace(ABANDONED_IN_NRI, "")))


def failed_starts(journal: str) -> list[str]:
    return [line for line in journal.splitlines() if _FAILED_START.search(line)]


def errors_about(container_id: str, journal: str) -> list[str]:
    return [line for line in journal.splitlines() if container_id in line and "level=error" in line]


def refused_quotas(journal: str) -> list[str]:
    """Allowed during a resize, which is tried again: a frozen or dead agent makes room late."""
    return [line for line in journal.splitlines() if _REFUSED_QUOTA.search(line)]


def times_of_refusals(pod_uid: str, journal: str) -> list[float]:
    """Each names the cgroup's path, in which systemd spells the UID with underscores."""
    return [_time_of(line) for line in refused_quotas(journal) if pod_uid in line.replace("_", "-")]


def lost_reply_to_update(container_id: str, journal: str) -> bool:
    """Whether containerd went away in kubelet's last failed update of it, which may have been carried out."""
    failures = [line for line in journal.splitlines() if _FAILED_UPDATE in line and container_id in line]
    return bool(failures) and "code = Unavailable desc = error reading from server" in failures[-1]


def failed_last_update(container_id: str, journal: str) -> Span | None:
    lines = _lines_about("UpdateContainerResources", container_id, journal)[-2:]
    return _span_of(lines) if lines and "level=error" in lines[-1] and not points_at_us(lines[-1]) else None


def start_of(container_id: str, journal: str) -> Span | None:
    """If containerd went away before it answered, kubelet logs the end."""
    failures = [line for line in failed_starts(journal) if container_id in line]
    return _span_of(_lines_about("StartContainer", container_id, journal)[:2] + failures[:1])


def shim_removals(container_id: str, journal: str) -> list[Span]:
    """A starting containerd does this to a shim that lists no processes, before it loads NRI."""
    created = rf"CreateContainer within sandbox \W+(\w+).* returns container id \W+{container_id}"
    ids = {container_id, *re.findall(created, journal)}
    removals = re.findall(r'^(.*cleaning leaked shim process" id=(\w+))', journal, re.MULTILINE)
    return [Span(_time_of(line), _time_of(line)) for line, shim in removals if shim in ids]


def _lines_about(call: str, container_id: str, journal: str) -> list[str]:
    """containerd logs one when it is asked, and one when it answers."""
    about = re.compile(rf'level=\w+ msg="{call} for \W+{container_id}')
    return [line for line in journal.splitlines() if about.search(line)]


def _span_of(lines: list[str]) -> Span | None:
    times = [_time_of(line) for line in lines]
    return Span(min(times), max(times)) if times else None


def _time_of(line: str) -> float:
    # A busy journald stamps a line late.
    own = _CONTAINERDS_TIME.match(line)
    return datetime.fromisoformat(own[1]).timestamp() if own else float(line.split()[0])
