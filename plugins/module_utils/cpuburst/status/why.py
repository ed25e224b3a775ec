"""Finds one pod on this node, and watches it to say why it is throttled."""

from __future__ import annotations

import time
from typing import Callable

from ..base.errors import BadInput, CpuburstError
from ..engine.reconciler import Reconciler
from ..policy.pod_filter import PodFilter, parse_pod_filter
from ..policy.pods import Pod
from .causes import diagnose
from .readings import read_counters
from .report import Report, node_report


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
