"""What throttles a pod's containers: the node's report, held against two readings of the counters."""

from __future__ import annotations

import contextlib

from ..node.cgroup.controller import CpuController
from ..policy.decide import GRANTED
from ..policy.pods import Pod
from .readings import Reading, sample
from .report import Report

# The share of a quota from which a container counts as using all of it.
_FULL = 0.9


def diagnose(controller: CpuController, pod: Pod, report: Report, before: Reading, after: Reading) -> Report:
    levels = {container.id: container.cgroups for container in pod.containers}
    rows = [
        row | {"sample": sample(levels.get(row["container_id"], ()), before, after)}
        for row in report["containers"]
        if row["pod_uid"] == pod.uid
    ]
    # Without a grant, a row's reason does not tell a container with no limit from one with no cgroup.
    unlimited = {each.id for each in pod.containers if not each.limit_us and not each.obstacle}
    live = None
    with contextlib.suppress(OSError):
        live = controller.bandwidth(pod.cgroup) if pod.cgroup else None
    pod_level = {
        "quota_us": live and live.quota_us,
        "period_us": live and live.period_us,
        "actual_burst_us": live and live.burst_us,
        "sample": sample([pod.cgroup] if pod.cgroup else [], before, after),
    }
    return {
        "namespace": pod.namespace,
        "pod": pod.name,
        "throttled": any(map(_is_throttled, [pod_level, *rows])),
        "pod_level": pod_level,
        "containers": [
            row | {"cause": _cause(row, rows, pod_level, report, row["container_id"] in unlimited)}
            for row in rows
        ],
    }


def _is_throttled(level: Report) -> bool:
    return bool(level["sample"] and level["sample"]["throttled_periods"])


def _load(row: Report, quota_us: int | None) -> float:
    if not (row["sample"] and quota_us):
        return 0
    return float(row["sample"]["used_millicores"] / 1000 * row["period_us"] / quota_us)


def _cause(row: Report, rows: list[Report], pod_level: Report, report: Report, is_unlimited: bool) -> str:
    pod_is_throttled = _is_throttled(pod_level)
    if row["reason"] == "sandboxed_runtime" and pod_level["sample"]:
        return "sandboxed_runtime" if pod_is_throttled else "not_throttled"
    if row["sample"] is None and not is_unlimited:
        return "held_by_pod" if pod_is_throttled else "not_measured"
    if _is_throttled(row):
        return _own_cause(row, report)
    if not pod_is_throttled:
        return "not_throttled"
    limits = [each["limit_us"] for each in rows]
    if not all(limits) or (pod_level["quota_us"] or 0) < _FULL * sum(limits):
        return "pod_limit"
    # Where the pod's quota is the sum of the limits, either level may be the first to stop a busy container.
    is_busiest = row is max(rows, key=lambda each: _load(each, each["limit_us"]))
    return _own_cause(row, report) if is_busiest else "held_by_pod"


def _own_cause(row: Report, report: Report) -> str:
    """For a container that runs into its own limit."""
    is_granted, lending = row["reason"] in GRANTED, row["lending"] or {}
    if row["reason"] == "disabled":
        return "disabled"
    if is_granted and report["mode"] == "report":
        return "report_mode"
    if is_granted and row["resizing"]:
        return "resize"
    if highest_us := highest_quota_us(row):
        if report["lending_disabled"] or lending.get("refused") == "disabled":
            return "lending_disabled"
        if not report["agent"]["running"]:
            return "agent_not_running"
        if lending.get("refused"):
            return str(lending["refused"])
        return "loan_used_up" if _load(row, highest_us) >= _FULL else "spikes_outrun_loan"
    if _load(row, row["limit_us"]) >= _FULL:
        return "limit_too_low"
    if not is_granted:
        return str(row["reason"])
    if row["planned_burst_us"] is not None:
        return "not_applied"
    return "burst_too_small" if (row["actual_burst_us"] or 0) < row["limit_us"] else "spikes_too_long"


def is_starting(row: Report) -> bool:
    return bool(row["lending"] and row["lending"]["starting"])


def highest_quota_us(row: Report) -> int | None:
    """What loans may take the container to at this moment."""
    quota: int | None = row["startup_quota_us" if is_starting(row) else "max_quota_us"]
    return None if row["reason"] == "disabled" else quota
