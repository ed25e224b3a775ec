"""A container's advice in words, for the terminal and the report alike."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..policy.values import Quota
from .duration import duration_text

_WHY = {
    "short_spikes": "its spikes fit in its quota plus one banked quota",
    "more_burst": "it has burst, but not all of it, or not on its pod",
    "long_spikes": "its spikes are too large or too close together for burst",
    "no_kernel_burst": "this kernel has no burst",
    "not_lent": "the loan that its max_quota allows came late or not at all, and the agent gave no reason",
    "slow_start": "it was throttled while it started, and hardly since",
    "likely_slow_start": "it was throttled before we sampled and is not now, most likely while it started",
    "boost_too_short": "it was still throttled when its start-up boost ended",
    "self_capped": "it uses all of its limit unthrottled, as Go runs no more threads than its quota has CPUs",
    "throttled_earlier": "it was throttled before we sampled, and is not now",
    "saturated": "it uses nearly all its quota for long stretches, so there is nothing to bank",
    "borrowing": "it lives on a raised quota, which a busy node takes back",
    "cannot_scale": "burst cannot fix it, and its runtime allows no lending",
    "helped": "its burst or its loans are at work",
    "rarely_throttled": "it is rarely throttled",
    "not_throttled": "it is not throttled",
    "idle": "it is idle",
    "no_limit": "it has no CPU limit",
    "too_little_data": "there is too little data to tell",
}

# Why a loan did not come, and what to do about it.
_REFUSALS = {
    "node_busy": (
        "the node was too busy to lend",
        "move load off the node, or raise its limit so that it borrows less",
    ),
    "budget_spent": ("its quota_budget was spent", "raise its quota_budget"),
    "cap": ("its namespace had borrowed all that namespace_caps allows", "raise its namespace's cap"),
    "priority": ("the idle CPU went to containers of a higher priority", "raise its priority"),
    "resize": ("its pod was being resized, and nothing is lent then", "sample again after the resize"),
    "disabled": ("lending is switched off on its node", "run `cpuburst enable`"),
    "cannot_raise": (
        "its quota could not be raised, or not topped up any faster",
        "see the findings in `cpuburst status`, or raise its limit",
    ),
    "no_agent": ("the agent, which does the lending, is not running", "start cpuburst-agent.service"),
}
TOO_BUSY = {
    "all": "too busy to lend, above node_ceiling or node_threshold",
    "sustained": "too busy to lend for more than a spike, above sustained_ceiling",
}
_LANGUAGES = {
    "jvm": "a JVM",
    "dotnet": ".NET",
    "nodejs": "Node.js",
    "go": "Go that ignores its quota",
    "go-1.25": "Go 1.25 or later",
    "go-automaxprocs": "Go with automaxprocs",
}


def action(row: Mapping[str, Any]) -> str:
    if row["can_lower_limit"]:
        return f"lower the limit to {row['enough_limit_millicores']}m"
    if row["verdict"] == "limit":
        whose = "the pod's limit" if row["level"] == "pod" else "the limit"
        return f"raise {whose} to {row['suggested_limit_millicores']}m"
    if row["reason"] in _REFUSALS:
        return _REFUSALS[row["reason"]][1]
    if row["reason"] == "not_lent":
        return f"keep max_quota {Quota(row['max_quota_percent'])}, and sample again"
    steps = ["give it burst"] if row["verdict"] == "burst" else []
    if row["verdict"] == "scaling":
        lend_by = f", lend_by {row['lend_by']}" if row["lend_by"] else ""
        steps.append(f"scale quota, max_quota {Quota(row['max_quota_percent'])}{lend_by}")
    if row["verdict"] != "fine" and row["start_throttled_s"] and row["startup_quota_percent"]:
        steps.append(
            f"boost its start, startup_quota {Quota(row['startup_quota_percent'])} for {row['startup_s']:g}s"
        )
    return "; ".join(steps) or "nothing to do"


def why(row: Mapping[str, Any]) -> str:
    if row["can_lower_limit"]:
        return (
            f"in {duration_text(row['seen_s'])} it used {row['mean_millicores']}m "
            f"of {row['limit_millicores']}m on average, "
            f"and {row['enough_limit_millicores']}m with its rule would have served its peaks"
        )
    if row["reason"] in _REFUSALS:
        return f"its rule allows a loan, but {_REFUSALS[row['reason']][0]}"
    return "; ".join([_WHY[row["reason"]], *caveats(row)])


def caveats(row: Mapping[str, Any]) -> list[str]:
    """What to know before acting on the advice."""
    found = []
    if row["refused"] in _REFUSALS and row["refused"] != row["reason"]:
        found.append(f"it was also refused a loan, as {_REFUSALS[row['refused']][0]}")
    if row["may_be_starting"]:
        found.append("it is young and may still be starting, so sample again before you raise its limit")
    if row["outlasts_savings"] and row["verdict"] == "scaling":
        found.append("it borrows for longer than its savings last, which works only below sustained_ceiling")
    return found


def missed_loans(row: Mapping[str, Any]) -> tuple[str, ...]:
    """The keys of `TOO_BUSY` that would keep the advice from working."""
    if not (row["max_quota_percent"] or row["loan_millicores"]):
        return ()
    return ("all", "sustained") if row["outlasts_savings"] else ("all",)


def cpus(millicores: int) -> str:
    return f"{millicores / 1000:,.2f}".rstrip("0").rstrip(".") + (" CPU" if millicores == 1000 else " CPUs")


def figures(row: Mapping[str, Any]) -> str:
    """For a throttled container; empty for any other."""
    parts = [_spikes(row)] if row["spikes"] else []
    if row["start_throttled_s"]:
        when = (
            f"its first {row['start_length_s']} s" if row["start_length_s"] else "the time before we sampled"
        )
        parts.append(f"throttled for {row['start_throttled_s']} s of {when}")
    if parts and row["language"]:
        parts.append(f"it runs {_LANGUAGES[row['language']]}")
    return "; ".join(parts)


def _spikes(row: Mapping[str, Any]) -> str:
    text = (
        f"throttled in {row['throttled_periods']} of {row['periods']} periods, "
        f"its pod in {row['pod_throttled_periods']}; for up to {row['longest_throttled_s']:g} s on end"
    )
    if row["reason"] == "saturated":
        return text
    text += (
        f"; the largest of {row['spikes']} spikes took {row['largest_spike_us'] / 1000:.0f} ms of CPU, "
        f"against a quota of {row['limit_us'] / 1000:g} ms"
    )
    # The replay assumes the worst, and leaves out loans, so its count can be above the real one.
    left = row["throttled_periods_with_burst"]
    if row["verdict"] == "burst":
        return f"{text}; in a replay, burst leaves {left or 'none'} of those periods throttled"
    return f"{text}; burst alone would not be enough" if left and row["verdict"] != "fine" else text
