"""What throttles a container: the node's report, held against two readings of the kernel's counters."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ..node.cgroup.controller import Counters, CpuController
from ..node.observer import Observer
from ..policy.decide import GRANTED
from ..policy.pods import Pod
from .status import Report

# The share of a quota from which a container counts as using all of it.
_FULL = 0.9

_RAISE_LIMIT = "Raise its CPU limit"
_SWITCH_ON = (
    "Once the incident is over, run the playbook cpuburst.node.enable, or `cpuburst enable` on the node"
)

# By code: the cause, and what to change. `source` is the rule or annotation, `key` its max_quota or the like.
CAUSES = {
    "not_throttled": None,
    "not_measured": (
        "Its counters could not be read, as it has just started or its cgroup was not found",
        "Ask again. If this stays, see `cpuburst status` on the node",
    ),
    "held_by_pod": (
        "It waits whenever its pod is throttled, but is not seen to cause that",
        "Start with the pod's busiest container",
    ),
    "pod_limit": (
        "Its pod's quota is smaller than what the containers may use together",
        "Raise the pod's own CPU limit, in spec.resources. If it has none, resize or recreate the pod",
    ),
    "limit_too_low": (
        "It uses all of its limit, so there is no unused quota for burst to save up",
        f"{_RAISE_LIMIT}. If the load is passing, a rule with a max_quota can lend it idle CPU",
    ),
    "no_rule": (
        "Its load comes in spikes, and it has no burst because no rule matches it",
        "Add a rule for it to the policy, or check the match of the rule that was meant for it",
    ),
    "excluded": (
        "Its load comes in spikes, and it has no burst because its namespace is excluded",
        "Take the namespace out of exclude_namespaces, or raise the CPU limit",
    ),
    "opted_out": ("Its load comes in spikes, and {source} gives it no burst", "Give it burst in {source}"),
    "no_limit": ("It was given a CPU limit only a moment ago, or has just lost it", "Ask again"),
    "cgroup_not_found": ("Its cgroup is gone, so it is about to end", "Ask again"),
    "sandboxed_runtime": ("It runs in gVisor or Kata, where we give no burst or loans", _RAISE_LIMIT),
    "no_kernel_burst": (
        "Its load comes in spikes, and this node's kernel has no burst",
        "Add a max_quota to {source}, or upgrade to Linux 5.14 or later",
    ),
    "limit_unknown": (
        "It cannot borrow, because the runtime does not report its limit",
        "Give it burst in {source}, or raise its CPU limit",
    ),
    "disabled": ("cpuburst is switched off on this node", _SWITCH_ON),
    "report_mode": ("This node is in report mode, and writes nothing", "Set burst_mode to enforce"),
    "not_applied": (
        "It does not have the burst that {source} gives it",
        "Run `cpuburst apply` on the node, which sets it or says what fails",
    ),
    "burst_too_small": (
        "Its spikes are larger than its quota and its burst together",
        "Raise burst to 100% in {source}",
    ),
    "spikes_too_long": (
        "Its spikes are too long for burst, which saves up one period's quota at most",
        "Add a max_quota to {source}. `cpuburst advise` works out how much",
    ),
    "lending_disabled": ("Lending is switched off on this node", _SWITCH_ON),
    "agent_not_running": (
        "It gets no loan, because the agent is not running",
        "Run the playbook cpuburst.node.site, or see `systemctl status cpuburst-agent` on the node",
    ),
    "loan_used_up": ("It uses all that its {key} allows", "Raise {key} in {source}, or raise its CPU limit"),
    "spikes_outrun_loan": (
        "Its spikes begin before the loan does, or are higher than its {key}",
        "Give it a burst of 100% and a higher {key} in {source}. `cpuburst advise` works out how much",
    ),
    # Why the agent refuses a loan.
    "node_busy": (
        "The node is too busy to lend it more",
        f"{_RAISE_LIMIT}, move load off the node, or raise node_threshold and node_ceiling",
    ),
    "budget_spent": (
        "It has spent its quota_budget, which refills only while it uses less than its limit",
        f"{_RAISE_LIMIT}, or quota_budget in {{source}}",
    ),
    "cap": (
        "Its namespace has borrowed all that namespace_caps allows on this node",
        f"{_RAISE_LIMIT}, or the namespace's cap",
    ),
    "priority": (
        "The node's idle CPU is lent to containers of a higher priority",
        f"{_RAISE_LIMIT}, or priority in {{source}}",
    ),
    "resize": (
        "Its pod is being resized, and meanwhile gets no loan and may have less burst",
        "Wait until 10 s after the resize",
    ),
    "cannot_raise": (
        "The agent cannot raise its quota, or cannot top it up any faster",
        "See the warnings of `cpuburst status` on the node. If there are none, raise its CPU limit",
    ),
}


class Reading(NamedTuple):
    at: float
    counters: dict[str, Counters]  # By cgroup.


def read_counters(observer: Observer, pods: Iterable[Pod]) -> Reading:
    counters = {}
    for pod in pods:
        for cgroup in (pod.cgroup, *(level for each in pod.containers for level in each.cgroups)):
            with contextlib.suppress(OSError):
                if cgroup and (found := observer.controller.counters(cgroup)):
                    counters[cgroup] = found
    return Reading(observer.clock(), counters)


def _sample(levels: Sequence[str], before: Reading, after: Reading) -> Report | None:
    """Under crun a container has two levels. They throttle the same work, so the larger count stands."""
    if not levels or not all(level in before.counters and level in after.counters for level in levels):
        return None

    def growth(name: str) -> int:
        return max(
            (getattr(after.counters[each], name) or 0) - (getattr(before.counters[each], name) or 0)
            for each in levels
        )

    counts = {name: growth(name) for name in ("periods", "throttled_periods", "throttled_us")}
    return counts | {"used_millicores": round(growth("usage_us") / (after.at - before.at) / 1000)}


def diagnose(controller: CpuController, pod: Pod, report: Report, before: Reading, after: Reading) -> Report:
    levels = {container.id: container.cgroups for container in pod.containers}
    rows = [
        row | {"sample": _sample(levels.get(row["container_id"], ()), before, after)}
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
        "sample": _sample([pod.cgroup] if pod.cgroup else [], before, after),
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
