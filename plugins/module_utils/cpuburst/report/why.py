"""Finds one pod on this node, and watches it to say why it is throttled."""

from __future__ import annotations

import time
from collections.abc import Iterator
from typing import Callable

from ..policy.pods import Pod, PodFilter, parse_pod_filter
from ..reconcile.reconciler import Reconciler
from ..util.errors import BadInput, CpuburstError
from ..util.text import printable
from .causes import CAUSES, diagnose, highest_quota_us, is_starting, read_counters
from .render import milliseconds
from .status import Report, node_report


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
    return answer | {"seconds": seconds}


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
