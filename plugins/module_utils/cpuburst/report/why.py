"""Finds one pod on this node, and watches it to say why it is throttled."""

from __future__ import annotations

import time
from collections.abc import Iterator
from typing import Callable

from ..policy.pods import Pod, PodFilter, parse_pod_filter
from ..reconcile.reconciler import Reconciler
from ..util.errors import BadInput, CpuburstError
from ..util.text import printable
from .causes import (
    cause_and_change,
    diagnose,
    has_spent_savings,
    highest_quota_us,
    is_unlimited_loan,
    quota_key,
    source,
)
from .readings import borrowers, read_counters
from .render import milliseconds
from .status import Report, node_report

_MOST_BORROWERS_NAMED = 5


def parse_pod(text: str | None, place: str) -> PodFilter:
    only = parse_pod_filter(None, text, (place, place))
    if not only.name:
        raise BadInput(place, "must name the pod, as NAMESPACE/NAME")
    return only


def why(
    reconciler: Reconciler, only: PodFilter, seconds: float, sleep: Callable[[float], None] | None = None
) -> Report | None:
    """None, and at once, if the pod has no running container on this node."""
    observer = reconciler.observer
    pod = _find(reconciler, only)
    if pod is None:
        return None
    before = read_counters(observer, [pod])
    (sleep or time.sleep)(seconds)
    after = read_counters(observer, [pod])
    try:
        report = node_report(reconciler)
    except CpuburstError as error:
        raise CpuburstError(f"{only} runs on this node, but: {error}") from None
    answer = diagnose(observer.controller, pod, report, before, after)
    if not answer["containers"]:
        cause = "; ".join(report["warnings"]) if report["policy"] is None else "it has just ended"
        raise CpuburstError(f"{only} was found on this node, but: {cause}")
    others = [each for each in borrowers(before, after) if not only.admits(each["namespace"], each["pod"])]
    return answer | {"seconds": seconds, "borrowers": others}


def _find(reconciler: Reconciler, only: PodFilter) -> Pod | None:
    listing = reconciler.observer.list_pods(reconciler.record.load())
    if listing is None:
        return None
    pod = next((pod for pod in listing.pods if only.admits(pod.namespace, pod.name) and pod.containers), None)
    if pod is None and listing.postponed:
        raise CpuburstError("the runtime was too slow to list every pod; ask again")
    return pod


def why_text(answer: Report) -> str:
    pod, rows = answer["pod_level"], answer["containers"]
    verb = "was throttled" if answer["throttled"] else "was not throttled"
    if not any(level["sample"] for level in (pod, *rows)):
        verb = "could not be measured"
    waits = any(row["cause"] == "node_contention" for row in rows)
    if waits:
        verb = "was throttled and waited for CPUs" if answer["throttled"] else "waited for CPUs"
    head = [f"{answer['namespace']}/{answer['pod']} {verb} in the last {answer['seconds']:g} s."]
    if pod["quota_us"]:
        quota = _millicores(pod["quota_us"], pod)
        head.append(f"The pod as a whole has a quota of {quota} and {_burst(pod)}. {_use(pod)}")
    paragraphs = [head, *(list(_about_container(row)) for row in rows)]
    if waits:
        paragraphs.append([_who_borrowed(answer["borrowers"])])
    return "\n\n".join("\n".join(printable(line).rstrip() for line in lines) for lines in paragraphs)


def _about_container(row: Report) -> Iterator[str]:
    follows = f"follows {source(row)}" if row["annotation"] or row["rule"] else "matches no rule"
    if row["reason"] == "excluded":
        follows = "is in an excluded namespace"
    limit = f"a limit of {_millicores(row['limit_us'], row)}" if row["limit_us"] else "no limit"
    yield f"Container {row['container']} {follows}. It has {limit} and {_burst(row)}, and {_loans(row)}."
    if row["annotation_error"]:
        yield f"Its annotation is ignored: {row['annotation_error']}."
    if row["clamped"]:
        yield f"It gets less than {source(row)} asks for, which is more than its limit or the policy allows."
    if row["sample"]:
        yield _use(row)
    if row["starved"]:
        yield f"It is starved: throttling took {row['throttled_share']:.0%} of the time it wanted to run."
    if row["cause"] == "node_busy" and has_spent_savings(row):
        yield "It has been above its limit for too long to count as a spike, so its loan is sustained."
    if (row["waited_us"] or 0) >= 1000:
        yield f"Apart from any throttling, it waited at least {row['waited_us'] // 1000} ms for a CPU."
    if texts := cause_and_change(row):
        cause, change = texts
        yield f"Cause: {cause}."
        yield f"What to change: {change}."
    elif row["throttled_periods"]:
        yield (
            f"Since it started, it was throttled in {row['throttled_periods']} of {row['periods']} periods."
            " Ask again while it is slow, or sample for longer."
        )


def _who_borrowed(pods: list[Report]) -> str:
    if not pods:
        return "No other pod borrowed CPU in that time, so loans are not the cause."
    named = [f"{each['namespace']}/{each['pod']} ({each['borrowed_millicores']}m)" for each in pods]
    more = len(named) - _MOST_BORROWERS_NAMED
    listed = ", ".join(named[:_MOST_BORROWERS_NAMED]) + (f" and {more} more" if more > 0 else "")
    return f"These pods borrowed CPU in that time: {listed}."


def _millicores(quota_us: int, level: Report) -> str:
    return f"{round(quota_us * 1000 / level['period_us'])}m"


def _burst(level: Report) -> str:
    return f"a burst of {milliseconds(level['actual_burst_us'])}" if level["actual_burst_us"] else "no burst"


def _loans(row: Report) -> str:
    highest_us = highest_quota_us(row)
    if not highest_us:
        return "may not borrow"
    loan = round(row["lending"]["loan_cpus"] * 1000)
    has = f"has {loan}m on loan" if loan else "has no loan"
    highest = "unlimited" if is_unlimited_loan(row) else _millicores(highest_us, row)
    return f"{has} (its {quota_key(row)} is {highest})"


def _use(level: Report) -> str:
    sample = level["sample"]
    if not sample:
        return ""
    throttled = f"was throttled in {sample['throttled_periods']} of {sample['periods']} periods"
    return (
        f"It used {sample['used_millicores']}m,"
        f" and {throttled if sample['throttled_periods'] else 'did not run out of quota'}."
    )
