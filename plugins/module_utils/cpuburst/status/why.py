"""Why one pod is throttled: the node's report, held against two readings of the pod's counters."""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence
from typing import Callable

from ..base.errors import BadInput, CpuburstError
from ..engine.reconciler import Reconciler
from ..node.cgroup.controller import Counters
from ..node.observer import Observer
from ..policy.decide import GRANTED
from ..policy.pod_filter import PodFilter, parse_pod_filter
from ..policy.pods import Pod
from .report import Report, node_report

# The share of a quota from which a container counts as using all of it.
_FULL = 0.9


def parse_pod(text: str | None, place: str) -> PodFilter:
    only = parse_pod_filter(None, text, (place, place))
    if not only.name:
        raise BadInput(place, "must name the pod, as NAMESPACE/NAME")
    return only


def why(
    reconciler: Reconciler, only: PodFilter, seconds: float, sleep: Callable[[float], None] = time.sleep
) -> Report | None:
    """None, and at once, if the pod has no running container on this node."""
    observer = reconciler.observer
    pod = _find(reconciler, only)
    if pod is None:
        return None
    before, began = _read(observer, pod), observer.clock()
    sleep(seconds)
    after, elapsed = _read(observer, pod), observer.clock() - began
    try:
        report = node_report(reconciler)
    except CpuburstError as error:
        raise CpuburstError(f"{only} runs on this node, but: {error}") from None
    rows = [row for row in report["containers"] if row["pod_uid"] == pod.uid]
    if not rows:
        cause = "; ".join(report["warnings"]) if report["policy"] is None else "it has just ended"
        raise CpuburstError(f"{only} was found on this node, but: {cause}")

    levels = {container.id: container.cgroups for container in pod.containers}
    rows = [
        row | {"sample": _sample(levels.get(row["container_id"], ()), before, after, elapsed)} for row in rows
    ]
    live = observer.controller.bandwidth(pod.cgroup) if pod.cgroup else None
    pod_level = {
        "quota_us": live and live.quota_us,
        "period_us": live and live.period_us,
        "actual_burst_us": live and live.burst_us,
        "sample": _sample([pod.cgroup] if pod.cgroup else [], before, after, elapsed),
    }
    return {
        "namespace": pod.namespace,
        "pod": pod.name,
        "seconds": seconds,
        "throttled": any(map(_is_throttled, [pod_level, *rows])),
        "pod_level": pod_level,
        "containers": [row | {"cause": _cause(row, rows, pod_level, report)} for row in rows],
    }


def _find(reconciler: Reconciler, only: PodFilter) -> Pod | None:
    listing = reconciler.observer.list_pods(reconciler.record.load())
    if listing is None:
        return None
    pod = next((pod for pod in listing.pods if only.admits(pod.namespace, pod.name) and pod.containers), None)
    if pod is None and listing.postponed:
        raise CpuburstError("the runtime was too slow to list every pod; ask again")
    return pod


def _read(observer: Observer, pod: Pod) -> dict[str, Counters]:
    cgroups = filter(None, [pod.cgroup, *(level for each in pod.containers for level in each.cgroups)])
    return {cgroup: found for cgroup in cgroups if (found := observer.controller.counters(cgroup))}


def _sample(
    levels: Sequence[str], before: Mapping[str, Counters], after: Mapping[str, Counters], elapsed: float
) -> Report | None:
    """Under crun a container has two levels. They throttle the same work, so the larger count stands."""
    if not levels or not all(level in before and level in after for level in levels):
        return None

    def growth(name: str) -> int:
        return max((getattr(after[each], name) or 0) - (getattr(before[each], name) or 0) for each in levels)

    sample = {name: growth(name) for name in ("periods", "throttled_periods", "throttled_us")}
    return sample | {"used_millicores": round(growth("usage_us") / elapsed / 1000)}


def _is_throttled(level: Report) -> bool:
    return bool(level["sample"] and level["sample"]["throttled_periods"])


def _load(row: Report, quota_us: int | None) -> float:
    if not (row["sample"] and quota_us):
        return 0
    return float(row["sample"]["used_millicores"] / 1000 * row["period_us"] / quota_us)


def _cause(row: Report, rows: list[Report], pod_level: Report, report: Report) -> str:
    pod_is_throttled = _is_throttled(pod_level)
    if row["reason"] == "sandboxed_runtime" and pod_level["sample"]:
        return "sandboxed_runtime" if pod_is_throttled else "not_throttled"
    if row["sample"] is None:
        # Without a grant, the reason does not tell that a container has no cgroup.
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
    is_granted, lending = row["reason"] in GRANTED, row.get("lending") or {}
    if row["reason"] == "disabled":
        return "disabled"
    if is_granted and report["mode"] == "report":
        return "report_mode"
    if is_granted and row["resizing"]:
        return "resize"
    if highest_us := highest_quota_us(row):
        if report.get("lending_disabled") or lending.get("refused") == "disabled":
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
    return bool((row.get("lending") or {}).get("starting") and row.get("startup_quota_us"))


def highest_quota_us(row: Report) -> int | None:
    """What loans may take the container to at this moment."""
    quota: int | None = row["startup_quota_us" if is_starting(row) else "max_quota_us"]
    return quota
