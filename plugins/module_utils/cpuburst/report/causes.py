"""What holds a container up: the node's report, held against two readings of the kernel's counters."""

from __future__ import annotations

import contextlib
from collections import Counter
from typing import NamedTuple

from ..node.cgroup.controller import CpuController
from ..policy.decide import GRANTED
from ..policy.pods import Pod
from ..policy.values import MAX_CPUS
from .readings import Reading, refused_s, sample, waited_us
from .status import Report

# The share of a quota from which a container counts as using all of it.
_FULL = 0.9
# A starved container is throttled for this share of the time in which it wants to run.
# Periods would not do, as one counts the same however briefly it was throttled.
_STARVED_SHARE = 0.25
# Whatever takes a smaller share of the time than this is not worth anyone's attention.
_NOTICEABLE = 0.05

_RAISE_LIMIT = "Raise its CPU limit"
_SWITCH_ON = (
    "Once the incident is over, run the playbook cpuburst.node.enable, or `cpuburst enable` on the node"
)

# By code: the cause, and what to change. `cause_and_change` fills in the gaps.
CAUSES = {
    "not_throttled": None,
    "not_measured": (
        "Its counters could not be read, as it has just started or its cgroup was not found",
        "Ask again. If this stays, see `cpuburst status` on the node",
    ),
    "node_contention": (
        "It waits for CPUs that other work on the node is using",
        "Raise its CPU request, which sets its share of a busy CPU, or move load off the node."
        " If other pods are borrowing, lower their max_quota or the policy's sustained_ceiling",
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
    "loan_comes_late": (
        "Its {key} is unlimited, but its spikes begin before the loan does",
        "Give it a burst of 100% in {source}. If it has that, raise its CPU limit",
    ),
    # Why the agent refuses a loan.
    "node_busy": (
        "The node is too busy to lend it more",
        f"{_RAISE_LIMIT}, move load off the node, or raise the policy's {{ceiling}},"
        " and node_threshold if it has one",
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
# For the gaps, where no one container is meant.
IN_GENERAL = {
    "source": "its rule or annotation",
    "key": "max_quota or startup_quota",
    "ceiling": "node_ceiling or sustained_ceiling",
}


def cause_and_change(row: Report) -> tuple[str, str] | None:
    """The sentences for a container of a diagnosis, without their full stops."""
    texts = CAUSES.get(row["cause"], (row["cause"], "See `cpuburst status` on the node"))
    if texts is None:
        return None
    ceiling = "sustained_ceiling" if has_spent_savings(row) else "node_ceiling"
    cause, change = (text.format(source=source(row), key=quota_key(row), ceiling=ceiling) for text in texts)
    return cause, change


def diagnose(controller: CpuController, pod: Pod, report: Report, before: Reading, after: Reading) -> Report:
    levels = {each.id: each.cgroups for each in pod.containers}
    waits = {each.id: waited_us(pod, each, before, after) for each in pod.containers}
    rows = [
        row
        | {
            "sample": sample(levels.get(row["container_id"], ()), before, after),
            "waited_us": waits.get(row["container_id"]),
        }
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
    # Either level may be the first to stop a busy container, so the pod's throttling counts as the busiest's.
    busiest = max(rows, key=lambda each: _load(each, each["limit_us"]), default=None)
    sample_us = (after.at - before.at) * 1e6
    for row in rows:
        is_busiest = row is busiest
        throttling = _throttling([row, pod_level] if is_busiest else [row], sample_us)
        row["throttled_share"] = round(throttling.share, 3)
        row["starved"] = throttling.share >= _STARVED_SHARE and throttling.time_us >= _NOTICEABLE * sample_us
        if not row["starved"] and (row["waited_us"] or 0) > max(_NOTICEABLE * sample_us, throttling.time_us):
            row["cause"] = "node_contention"
        else:
            refusal = _refusal(row, throttling, refused_s(pod, row["container"], before, after))
            cause = _pod_cause(row, rows, pod_level, is_busiest, row["container_id"] in unlimited)
            row["cause"] = cause or _own_cause(row, report, refusal)
    return {
        "namespace": pod.namespace,
        "pod": pod.name,
        "throttled": any(map(_is_throttled, [pod_level, *rows])),
        "pod_level": pod_level,
        "containers": rows,
    }


class _Throttling(NamedTuple):
    time_us: int = 0
    periods: int = 0
    share: float = 0  # Of the time in which it wanted to run.


def _throttling(levels: list[Report], sample_us: float) -> _Throttling:
    """Of the level that had most. Its time and its use are both sums over CPUs, so they can be compared."""
    samples = [level["sample"] for level in levels if _is_throttled(level)]
    worst = max(samples, key=lambda each: each["throttled_us"], default=None)
    if not (worst and worst["throttled_us"]):
        return _Throttling()
    time_us, used_us = worst["throttled_us"], worst["used_millicores"] / 1000 * sample_us
    return _Throttling(time_us, worst["throttled_periods"], time_us / (time_us + used_us))


def _is_throttled(level: Report) -> bool:
    return bool(level["sample"] and level["sample"]["throttled_periods"])


def _load(row: Report, quota_us: int | None) -> float:
    if not (row["sample"] and quota_us):
        return 0
    return float(row["sample"]["used_millicores"] / 1000 * row["period_us"] / quota_us)


def _pod_cause(
    row: Report, rows: list[Report], pod_level: Report, is_busiest: bool, is_unlimited: bool
) -> str | None:
    """None if the container runs into its own limit."""
    pod_is_throttled = _is_throttled(pod_level)
    if row["reason"] == "sandboxed_runtime" and pod_level["sample"]:
        return "sandboxed_runtime" if pod_is_throttled else "not_throttled"
    if row["sample"] is None and not is_unlimited:
        return "held_by_pod" if pod_is_throttled else "not_measured"
    if _is_throttled(row):
        return None
    if not pod_is_throttled:
        return "not_throttled"
    limits = [each["limit_us"] for each in rows]
    if not all(limits) or (pod_level["quota_us"] or 0) < _FULL * sum(limits):
        return "pod_limit"
    return None if is_busiest else "held_by_pod"


def _refusal(row: Report, throttling: _Throttling, seconds_by_reason: Counter[str]) -> str | None:
    """Between two spikes nothing is refused, so the refusals of the whole sample come first."""
    for reason, seconds in seconds_by_reason.most_common(1):
        if seconds >= _NOTICEABLE * throttling.periods * (row["period_us"] or 0) / 1e6:
            return reason
    refused: str | None = row["lending"] and row["lending"]["refused"]
    return refused


def _own_cause(row: Report, report: Report, refusal: str | None) -> str:
    is_granted = row["reason"] in GRANTED
    if row["reason"] == "disabled":
        return "disabled"
    if is_granted and report["mode"] == "report":
        return "report_mode"
    if is_granted and row["resizing"]:
        return "resize"
    if highest_us := highest_quota_us(row):
        if report["lending_disabled"] or refusal == "disabled":
            return "lending_disabled"
        if not report["agent"]["running"]:
            return "agent_not_running"
        if _load(row, highest_us) >= _FULL:
            return "loan_used_up"
        return refusal or ("loan_comes_late" if is_unlimited_loan(row) else "spikes_outrun_loan")
    if _load(row, row["limit_us"]) >= _FULL:
        return "limit_too_low"
    if not is_granted:
        return str(row["reason"])
    if row["planned_burst_us"] is not None:
        return "not_applied"
    return "burst_too_small" if (row["actual_burst_us"] or 0) < row["limit_us"] else "spikes_too_long"


def source(row: Report) -> str:
    return f"the annotation {row['annotation']}" if row["annotation"] else f"the rule {row['rule']}"


def is_starting(row: Report) -> bool:
    return bool(row["lending"] and row["lending"]["starting"])


def has_spent_savings(row: Report) -> bool:
    return bool(row["lending"] and row["lending"]["sustained"])


def quota_key(row: Report) -> str:
    return "startup_quota" if is_starting(row) else "max_quota"


def is_unlimited_loan(row: Report) -> bool:
    highest_us = highest_quota_us(row)
    return bool(highest_us and highest_us >= MAX_CPUS * row["period_us"])


def highest_quota_us(row: Report) -> int | None:
    """What loans may take the container to at this moment."""
    quota: int | None = row[quota_key(row) + "_us"]
    return None if row["reason"] == "disabled" else quota
