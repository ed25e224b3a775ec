"""The record under /run: what each pod was granted, and what we wrote to which cgroup.

It holds all that is needed to repair, make room for a resize or undo without the runtime or a policy.
"""

from __future__ import annotations

from typing import TypedDict

FORMAT = 1


class Grant(TypedDict):
    name: str
    cgroups: list[str]
    limit_us: int
    period_us: int
    burst_percent: float
    burst_time_us: int | None
    max_quota_percent: float
    budget_s: float | None


class Entry(TypedDict, total=False):
    """Values are listed before they are written, so a list holds two of them in the middle of a change."""

    original_burst: int
    bursts: list[int]
    base_quota: int
    quotas: list[int]
    # A quota that may be there only because we got in the way of a resize.
    doubtful_quota: int


class PodRecord(TypedDict):
    name: str
    cgroup: str | None
    may_have_overhead: bool
    generation: int
    running: list[str]  # Names of the containers that a pass last saw, granted or not.
    grants: dict[str, Grant]  # By container id.
    lent_us: dict[str, int]  # By container id: quota on top of the limit.
    cgroups: dict[str, Entry]
    allocation: str  # Kubelet's last allocation, to notice a new one.
    resizing_until: float  # On the monotonic clock.
    failures: dict[str, str]  # By cgroup.


class Record(TypedDict):
    version: int
    generation: int
    pods: dict[str, PodRecord]  # By pod UID.
    limits: dict[str, int]  # By container id, to save a runtime call each.
    logged: list[str]  # Warnings that the journal already has.


def new_pod_record(name: str) -> PodRecord:
    return PodRecord(
        name=name,
        cgroup=None,
        may_have_overhead=False,
        generation=0,
        running=[],
        grants={},
        lent_us={},
        cgroups={},
        allocation="",
        resizing_until=0,
        failures={},
    )


def mark_changed(record: Record, pod: PodRecord) -> None:
    """Tells passes that observed earlier to keep their hands off this pod."""
    record["generation"] += 1
    pod["generation"] = record["generation"]
