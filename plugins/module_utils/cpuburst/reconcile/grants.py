"""Puts decisions into the record, where the writer finds them."""

from __future__ import annotations

from collections.abc import Collection

from ..policy.decide import Decision
from ..policy.pods import DEFAULT_PERIOD_US, Pod
from .record import Grant, Record, mark_changed, new_pod_record


def enter_decisions(record: Record, pod: Pod, decisions: list[Decision], *, whole_pod: bool) -> None:
    """A container that is not among the decisions keeps what it has: unseen is not unmatched."""
    if pod.uid not in record["pods"]:
        if not any(decision.granted for decision in decisions):
            return
        record["pods"][pod.uid] = new_pod_record(f"{pod.namespace}/{pod.name}")
    entry = record["pods"][pod.uid]
    grants = dict(entry["grants"])
    for decision in decisions:
        container_id = decision.container.id or ""
        if decision.granted:
            grants[container_id] = _grant(decision)
        elif decision.reason != "cgroup_not_found":
            grants.pop(container_id, None)
    if whole_pod:
        # Only containers seen together bound the pod's quota; an init container and its successor do not.
        entry["running"] = sorted(decision.container.name for decision in decisions)
    entry["cgroup"] = pod.cgroup or entry["cgroup"]
    entry["may_have_overhead"] = bool(pod.runtime_handler)
    if grants != entry["grants"]:
        entry["grants"] = grants
        entry["lent_us"] = {
            key: lent
            for key, lent in entry["lent_us"].items()
            if key in grants and grants[key]["max_quota_percent"] > 100
        }
        mark_changed(record, entry)


def withdraw(record: Record, uid: str, container_ids: Collection[str]) -> None:
    """For containers that have stopped: they no longer count towards the pod's burst."""
    pod = record["pods"].get(uid)
    if pod is None:
        return
    for container_id in [key for key in pod["grants"] if key in container_ids]:
        del pod["grants"][container_id]
        pod["lent_us"].pop(container_id, None)
        mark_changed(record, pod)


def _grant(decision: Decision) -> Grant:
    container = decision.container
    return Grant(
        name=container.name,
        cgroups=list(container.cgroups),
        limit_us=container.limit_us or 0,
        period_us=container.period_us or DEFAULT_PERIOD_US,
        burst_percent=decision.burst.percent,
        burst_time_us=decision.burst.time_us,
        max_quota_percent=decision.max_quota_percent,
        budget_s=decision.budget_s,
    )
