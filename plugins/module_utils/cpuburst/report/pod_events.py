"""What the owner of a pod should hear from us, as the texts of Kubernetes Events."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from ..policy.decide import GRANTED
from ..policy.values import MAX_CPUS
from ..reconcile.reconciler import Reconciler
from ..util.text import printable
from .causes import cause_and_change, diagnose, source
from .readings import Reading, read_counters
from .render import milliseconds
from .status import Report, report_and_pods

# The reasons of our Events, the most urgent first.
THROTTLED, IGNORED, WITHDRAWN, GRANT = REASONS = (
    "CPUThrottled",
    "CPUBurstAnnotationIgnored",
    "CPUBurstWithdrawn",
    "CPUBurstGranted",
)
# What events.k8s.io allows.
_MOST_BYTES = 1024
_ABOVE_LIMIT = 1.1


class Notice(NamedTuple):
    """Something that is true of a pod now."""

    namespace: str
    pod: str
    uid: str
    reason: str
    # A notice takes the place of an earlier one on the same topic, and is news if its gist differs.
    topic: str
    gist: str
    message: str
    # Whether it is worth saying again before the API server forgets it.
    is_lasting: bool


class Look(NamedTuple):
    notices: list[Notice]
    namespaces: dict[str, str]  # Of all pods, by UID.
    reading: Reading


def look(reconciler: Reconciler, before: Reading | None) -> Look:
    """Writes nothing. Throttling is judged over the time since `before`."""
    observer = reconciler.observer
    report, pods = report_and_pods(reconciler)
    now = read_counters(observer, pods)
    notices = []
    for pod in pods:
        answer = diagnose(observer.controller, pod, report, before or Reading(now.at), now)
        for reason, topic, gist, text, is_lasting in _about_pod(answer, report):
            message = printable(text).encode()[:_MOST_BYTES].decode(errors="ignore")
            notices.append(Notice(pod.namespace, pod.name, pod.uid, reason, topic, gist, message, is_lasting))
    return Look(notices, {pod.uid: pod.namespace for pod in pods}, now)


def _about_pod(answer: Report, report: Report) -> Iterator[tuple[str, str, str, str, bool]]:
    rows = answer["containers"]
    if error := next(filter(None, (row["annotation_error"] for row in rows)), None):
        yield IGNORED, "annotation", error, f"This pod's CPU burst annotations are ignored: {error}.", True
    for row in rows:
        name = row["container"]
        # Nothing is claimed that the kernel does not show.
        if row["resizing"] or row["planned_burst_us"] is not None or row["reason"] == "cgroup_not_found":
            continue
        is_granted = row["reason"] in GRANTED
        if terms := is_granted and ", and ".join(_terms(row, report)):
            limit = _millicores(row["limit_us"], row)
            text = f"Container {name} has a CPU limit of {limit}. By {source(row)}, it {terms}."
            # Whoever sees it use more than its limit should find out why.
            yield GRANT, f"grant {name}", text, text, _is_above_limit(row)
        else:
            cause = ", as cpuburst is switched off on this node" if report["state"] == "disabled" else ""
            text = f"Container {name} no longer has CPU burst or loans{cause}."
            yield WITHDRAWN, f"grant {name}", WITHDRAWN, text, False
        if is_granted and (text := _starvation(row)):
            yield THROTTLED, f"throttling {name}", row["cause"], text, True


def _terms(row: Report, report: Report) -> Iterator[str]:
    def up_to(key: str) -> str:
        is_unlimited = row[key] >= MAX_CPUS * row["period_us"]
        return (
            "all the CPU that the node can spare" if is_unlimited else f"up to {_millicores(row[key], row)}"
        )

    if row["actual_burst_us"] and not row["foreign_burst"]:
        yield f"may save up {milliseconds(row['actual_burst_us'])} of unused CPU time for spikes"
    if row["max_quota_us"] and not report["lending_disabled"]:
        yield f"may use {up_to('max_quota_us')} while the node has idle CPU"
    if row["startup_quota_us"] and not report["lending_disabled"]:
        yield f"may use {up_to('startup_quota_us')} in its first {row['startup_time_seconds']:g} s"


def _starvation(row: Report) -> str:
    texts = row["starved"] and row["sample"] and cause_and_change(row)
    if not texts:
        return ""
    return (
        f"Container {row['container']} was throttled for {row['throttled_share']:.0%} of the time in which it"
        f" wanted to run. It used {row['sample']['used_millicores']}m, with a limit of"
        f" {_millicores(row['limit_us'], row)}. {texts[0]}. What to change: {texts[1]}."
    )


def _is_above_limit(row: Report) -> bool:
    limit = 1000 * row["limit_us"] / row["period_us"]
    return bool(row["sample"] and row["sample"]["used_millicores"] > _ABOVE_LIMIT * limit)


def _millicores(quota_us: int, row: Report) -> str:
    return f"{round(quota_us * 1000 / row['period_us'])}m"
