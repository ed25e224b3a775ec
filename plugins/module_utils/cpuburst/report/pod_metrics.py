"""What `why` says about each pod and container, as series."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Callable, NamedTuple

from ..node.observer import Observer
from ..policy.pods import Pod
from .causes import cause_and_change, diagnose, highest_quota_us, is_unlimited_loan
from .exposition import Family, Samples, one
from .history import advance
from .readings import Reading, read_counters
from .status import Report

_CONTAINERS_FOR_EACH_POD = 2
_NO_CAUSE = ("not_throttled", "not_measured")


class _Level(NamedTuple):
    """A pod or a container."""

    labels: dict[str, str]
    row: Report
    cgroups: Sequence[str]


def pod_families(observer: Observer, report: Report, pods: Sequence[Pod], most_pods: int) -> list[Family]:
    now = read_counters(observer, pods)
    history = advance(observer, pods, now)
    before = next((each for each in history.readings if each.at < now.at), Reading(now.at))
    managed = {row["pod_uid"] for row in report["pods"]}

    def precedence(pod: Pod) -> tuple[bool, int]:
        # The oldest first, so that a pod's series do not come and go with others.
        return pod.uid not in managed, -(_count(now, [pod.cgroup or ""], "periods") or 0)

    # A pod that is replaced under the same name must not give two series that look alike.
    by_name = {
        pod.full_name: pod for pod in sorted(pods, key=precedence) if pod.containers or pod.uid in managed
    }
    pod_levels, numbered, waits = [], [], []
    for pod in list(by_name.values())[:most_pods]:
        answer = diagnose(observer.controller, pod, report, before, now)
        labels = {"pod_namespace": pod.namespace, "pod_name": pod.name}
        if pod.cgroup and (pod.uid in managed or answer["pod_level"]["quota_us"]):
            pod_levels.append(_Level(labels, answer["pod_level"], [pod.cgroup]))
        if pod.cgroup in history.waited_us:
            waits.append((labels, history.waited_us[pod.cgroup] / 1e6))
        cgroups = {container.id: container.cgroups for container in pod.containers}
        for number, (name, row) in enumerate({row["container"]: row for row in answer["containers"]}.items()):
            shown = row | {"is_throttled": answer["throttled"] and row["cause"] not in _NO_CAUSE}
            numbered.append(
                (number, _Level(labels | {"container_name": name}, shown, cgroups[row["container_id"]]))
            )
    # Every pod's first container before any pod's second, so that a huge pod crowds out no other.
    numbered.sort(key=lambda each: each[0])
    containers = [level for _number, level in numbered[: most_pods * _CONTAINERS_FOR_EACH_POD]]
    running = len({(row["namespace"], row["pod"], row["container"]) for row in report["containers"]})
    omitted = None if report["state"] == "unknown" else running - len(containers)
    return [
        ("pods_omitted", "Pods that have no series of their own.", one(max(len(by_name) - most_pods, 0))),
        ("containers_omitted", "Containers that have no series of their own.", one(omitted)),
        ("pod_cpu_wait_seconds_total", "Time that a pod waited for a CPU, without its throttling.", waits),
        *_of_pods(pod_levels, now),
        *_of_containers(containers, now),
    ]


def _of_pods(pods: Sequence[_Level], now: Reading) -> list[Family]:
    return [
        ("pod_burst_seconds", "The burst of a pod's own cgroup.", _each(pods, _burst)),
        ("pod_periods_total", "Periods in which a pod's own cgroup ran.", _counter(pods, now, "periods")),
        (
            "pod_throttled_periods_total",
            "Periods in which a pod's own quota throttled it.",
            _counter(pods, now, "throttled_periods"),
        ),
        (
            "pod_throttled_seconds_total",
            "Time for which a pod's own quota throttled it.",
            _counter(pods, now, "throttled_us", 1e6),
        ),
    ]


def _of_containers(containers: Sequence[_Level], now: Reading) -> list[Family]:
    limited = [each for each in containers if each.row["limit_us"]]
    throttled = [each for each in containers if each.row["is_throttled"]]
    return [
        (
            "container_info",
            "What decides for a container.",
            _info(containers, "rule", "annotation", "reason"),
        ),
        (
            "container_limit_cpus",
            "A container's CPU limit.",
            _each(limited, lambda row: row["limit_us"] / row["period_us"]),
        ),
        ("container_burst_seconds", "A container's burst.", _each(limited, _burst)),
        ("container_max_quota_cpus", "What loans may take a container to now.", _each(limited, _max_quota)),
        ("container_periods_total", "Periods in which a container ran.", _counter(limited, now, "periods")),
        (
            "container_throttled_periods_total",
            "Periods in which a container's own quota throttled it.",
            _counter(limited, now, "throttled_periods"),
        ),
        ("container_throttled", "Why a container, or its pod, is throttled now.", _info(throttled, "cause")),
        (
            "container_starved",
            "The share of a container's time that throttling takes, while that is too much.",
            [
                (each.labels | {"cause": each.row["cause"], "remedy": texts[1]}, each.row["throttled_share"])
                for each in containers
                if each.row["starved"] and (texts := cause_and_change(each.row))
            ],
        ),
    ]


def _each(levels: Sequence[_Level], value: Callable[[Report], float | None]) -> Samples:
    return [(level.labels, value(level.row)) for level in levels]


def _info(levels: Sequence[_Level], *keys: str) -> Samples:
    return [(level.labels | {key: level.row[key] for key in keys if level.row[key]}, 1) for level in levels]


def _counter(levels: Sequence[_Level], now: Reading, name: str, unit: float = 1) -> Samples:
    counts = ((level.labels, _count(now, level.cgroups, name)) for level in levels)
    return [(labels, count / unit) for labels, count in counts if count is not None]


def _count(now: Reading, cgroups: Sequence[str], name: str) -> int | None:
    counts = (getattr(now.counters.get(cgroup), name, None) for cgroup in cgroups)
    return max((count for count in counts if count is not None), default=None)


def _burst(row: Report) -> float | None:
    return None if row["actual_burst_us"] is None else row["actual_burst_us"] / 1e6


def _max_quota(row: Report) -> float | None:
    highest_us = highest_quota_us(row)
    return math.inf if is_unlimited_loan(row) else highest_us and highest_us / row["period_us"]
