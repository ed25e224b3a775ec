"""The answer of `why` in sentences."""

from __future__ import annotations

from collections.abc import Iterator

from ..base.text import printable
from .causes import highest_quota_us, is_starting
from .render import milliseconds
from .report import Report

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


def why_text(answer: Report) -> str:
    pod, rows = answer["pod_level"], answer["containers"]
    verb = "was throttled" if answer["throttled"] else "was not throttled"
    if not any(level["sample"] for level in (pod, *rows)):
        verb = "could not be measured"
    head = [f"{answer['namespace']}/{answer['pod']} {verb} in the last {answer['seconds']:g} s."]
    if pod["quota_us"]:
        quota = _millicores(pod["quota_us"], pod)
        head.append(f"The pod as a whole has a quota of {quota} and {_burst(pod)}. {_use(pod)}")
    paragraphs = [head, *(list(_about_container(row)) for row in rows)]
    return "\n\n".join("\n".join(printable(line).rstrip() for line in lines) for lines in paragraphs)


def _about_container(row: Report) -> Iterator[str]:
    source = f"the annotation {row['annotation']}" if row["annotation"] else f"the rule {row['rule']}"
    follows = f"follows {source}" if row["annotation"] or row["rule"] else "matches no rule"
    if row["reason"] == "excluded":
        follows = "is in an excluded namespace"
    limit = f"a limit of {_millicores(row['limit_us'], row)}" if row["limit_us"] else "no limit"
    key = "startup_quota" if is_starting(row) else "max_quota"
    yield f"Container {row['container']} {follows}. It has {limit} and {_burst(row)}, and {_loans(row, key)}."
    if row["annotation_error"]:
        yield f"Its annotation is ignored: {row['annotation_error']}."
    if row["clamped"]:
        yield f"It gets less than {source} asks for, which is more than its limit or the policy allows."
    if row["sample"]:
        yield _use(row)
    if texts := CAUSES.get(row["cause"], (row["cause"], "See `cpuburst status` on the node")):
        cause, change = (text.format(source=source, key=key) for text in texts)
        yield f"Cause: {cause}."
        yield f"What to change: {change}."
    elif row["throttled_periods"]:
        yield (
            f"Since it started, it was throttled in {row['throttled_periods']} of {row['periods']} periods."
            " Ask again while it is slow, or sample for longer."
        )


def _millicores(quota_us: int, level: Report) -> str:
    return f"{round(quota_us * 1000 / level['period_us'])}m"


def _burst(level: Report) -> str:
    return f"a burst of {milliseconds(level['actual_burst_us'])}" if level["actual_burst_us"] else "no burst"


def _loans(row: Report, key: str) -> str:
    highest_us = highest_quota_us(row)
    if not highest_us:
        return "may not borrow"
    loan = round(row["lending"]["loan_cpus"] * 1000)
    has = f"has {loan}m on loan" if loan else "has no loan"
    return f"{has} (its {key} is {_millicores(highest_us, row)})"


def _use(level: Report) -> str:
    sample = level["sample"]
    if not sample:
        return ""
    throttled = f"was throttled in {sample['throttled_periods']} of {sample['periods']} periods"
    return (
        f"It used {sample['used_millicores']}m,"
        f" and {throttled if sample['throttled_periods'] else 'did not run out of quota'}."
    )
