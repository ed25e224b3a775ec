"""Follows one pod and its containers from reading to reading, and gives each container's row.

A row is plain data, of a size that does not depend on the duration.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from ..lending.ledger import read_accounts
from ..node.cgroup.controller import CpuController
from ..node.host.container_processes import ProcessReader
from ..policy.decide import Decision
from ..policy.pods import Container, Pod
from ..policy.schema import LendingPolicy
from ..reconcile.model import PodState
from ..reconcile.observation import Bandwidth
from ..reconcile.targets import base_quota
from ..util.paths import NodePaths
from ..util.units import DEFAULT_PERIOD_US
from .trace import Trace
from .verdict import VERDICTS, YOUNG_S, Advice, Loans, Setting, classify

# A container that used less than this share of its quota did not use up its pod's.
_BUSY_LOAD = 0.5

Row = dict[str, Any]

TIMELINE_POINTS = 100
_MOST_LABELS, _MOST_ANNOTATIONS, _LONGEST_TEXT = 64, 16, 320


class LoanWatch:
    """Follows the agent's accounts. They count from long before we began, so only their growth is ours."""

    def __init__(self, paths: NodePaths) -> None:
        self._paths = paths
        self._last = dict(read_accounts(paths))
        self._loans: dict[tuple[str, str], Loans] = {}
        self.node_refusal: str | None = None

    @property
    def borrowed_s(self) -> float:
        return sum(loans.borrowed_s for loans in self._loans.values())

    def of(self, pod_uid: str, container_name: str) -> Loans:
        return self._loans.get((pod_uid, container_name), Loans())._replace(node_refusal=self.node_refusal)

    def read(self) -> None:
        for key, account in read_accounts(self._paths).items():
            last, loans = self._last.get(key), self._loans.get(key, Loans())
            refused = Counter(account.refused_s) - Counter(last.refused_s if last else {})
            borrowed = max(account.borrowed_s - (last.borrowed_s if last else 0), 0)
            self._last[key] = account
            self._loans[key] = Loans(
                largest_cpus=max(loans.largest_cpus, account.loan_cpus),
                borrowed_s=loans.borrowed_s + borrowed,
                refused_s=refused + Counter(loans.refused_s),
            )


class _Watched:
    def __init__(self, cgroups: Sequence[str], limit_us: int | None, period_us: int | None) -> None:
        self.cgroups = cgroups if limit_us else ()
        self.limit_us = limit_us or 0
        self.trace = Trace(period_us or DEFAULT_PERIOD_US)
        self.burst_us: int | None = None
        self.lending = LendingPolicy()
        self.language: str | None = None
        self.age_s: float | None = None
        self.has_ended = False

    def read(self, reader: CpuController, now: float) -> None:
        levels = [counters for cgroup in self.cgroups if (counters := reader.counters(cgroup))]
        if levels and len(levels) == len(self.cgroups) and levels[0].usage_us is not None:
            self.trace.add(now, levels)
        else:
            self.trace.skip()
        self.has_ended = not levels

    def identify(self, processes: ProcessReader, mount: str, is_new: bool) -> None:
        """Again while it is young, as an entrypoint script comes before the program."""
        if not self.trace.periods or (self.age_s is not None and self.age_s + self.trace.seconds <= YOUNG_S):
            found = processes.describe(f"{mount}/{each}" for each in self.cgroups)
            self.language = found.language or self.language
            if is_new:
                self.age_s = found.age_s

    def note(self, live: Bandwidth | None) -> None:
        if live:
            self.burst_us = live.burst_us


class PodWatch:
    def __init__(self, node_cpus: int, processes: ProcessReader, loans: LoanWatch) -> None:
        self._loans = loans
        self._processes = processes
        self._node_cpus = node_cpus
        self._whole = _Watched((), None, None)
        self._containers: dict[str, tuple[Pod, Container, _Watched]] = {}
        self._limits_add_up = True

    @property
    def cgroups(self) -> set[str]:
        parts = [self._whole, *(watched for _pod, _container, watched in self._containers.values())]
        return {cgroup for part in parts for cgroup in part.cgroups}

    def follow(
        self, pod: Pod, controller: CpuController, state: PodState | None, decisions: Sequence[Decision]
    ) -> list[Row]:
        """Takes in a new look at the pod, and gives the rows of the containers that have ended."""
        present = {container.id or "": container for container in pod.containers}
        ended = [self._row(key, has_ended=True) for key in self._containers if key not in present]
        known, self._containers = self._containers, {}
        granted = {decision.container.id: decision.lending for decision in decisions if decision.granted}
        for key, container in present.items():
            watched = known[key][2] if key in known else None
            # What a container did under another limit says little about this one.
            if watched is None or container.limit_us not in (None, watched.limit_us):
                watched = _Watched(container.cgroups, container.limit_us, container.period_us)
            elif container.limit_us is None:
                container = known[key][1]  # It is on its way out, and its cgroup went first.
            if watched.cgroups:
                watched.note(controller.bandwidth(watched.cgroups[-1]))
                watched.identify(self._processes, controller.mount, is_new=key not in known)
            if container in pod.containers:
                watched.lending = granted.get(key, LendingPolicy())
            self._containers[key] = (pod, container, watched)

        if pod.cgroup and (live := controller.bandwidth(pod.cgroup)):
            limit = base_quota(state, pod.cgroup, live)
            if (limit or 0) != self._whole.limit_us:
                self._whole = _Watched([pod.cgroup], limit, live.period_us)
            self._whole.note(live)
        limits = [watched.limit_us for _pod, _container, watched in self._containers.values()]
        self._limits_add_up = all(limits) and sum(limits) <= self._whole.limit_us * 1.1
        return ended

    def read(self, reader: CpuController, now: float) -> None:
        self._whole.read(reader, now)
        parts = [watched for _pod, _container, watched in self._containers.values()]
        for part in parts:
            had_begun = part.trace.has_begun
            part.read(reader, now)
            if part.trace.has_begun and not had_begun:
                part.trace.share_earlier_throttling(self._whole.trace)
        if self._whole.trace.latest.periods:
            loads = [
                (part.trace.recent_load(part.limit_us), part) for part in parts if part.trace.latest.slots
            ]
            enough = min(_BUSY_LOAD, max((load for load, _part in loads), default=0))
            for load, part in loads:
                if load and load >= enough:
                    part.trace.share_throttling(self._whole.trace)

    def rows(self, have_ended: bool) -> Iterator[Row]:
        return (self._row(key, have_ended) for key in self._containers)

    def _row(self, key: str, has_ended: bool) -> Row:
        pod, container, own = self._containers[key]
        own.has_ended |= has_ended
        level, judged = "container", own
        if own.limit_us:
            advice = classify(own.trace, self._setting(own, pod, container, own))
        else:
            advice = Advice("fine", "too_little_data" if container.obstacle else "no_limit")
        # A pod-level limit, or a sandboxed runtime's, can be tighter than any container's.
        suffers = own.trace.pod_throttled_periods or not own.limit_us
        if self._whole.limit_us and not self._limits_add_up and suffers:
            of_pod = classify(self._whole.trace, self._setting(self._whole, pod, container, own))
            is_as_bad = VERDICTS.index(of_pod.verdict) <= VERDICTS.index(advice.verdict)
            if not own.limit_us or (is_as_bad and of_pod.verdict != "fine"):
                level, judged, advice = "pod", self._whole, of_pod
        return container_row(
            pod, container, advice, level, judged.trace, judged.limit_us, own.burst_us, own.language
        )

    def _setting(self, judged: _Watched, pod: Pod, container: Container, own: _Watched) -> Setting:
        burst = own.burst_us or 0
        pod_has_its_share = (self._whole.burst_us or 0) >= min(burst, self._whole.limit_us)
        return Setting(
            limit_us=judged.limit_us,
            node_cpus=self._node_cpus,
            can_burst=own.burst_us is not None,
            can_scale=bool(own.limit_us) and container.limit_from_runtime,
            burst_us=burst,
            has_full_burst=burst >= own.limit_us * 0.99 and pod_has_its_share,
            lending=own.lending,
            loans=self._loans.of(pod.uid, container.name),
            language=own.language,
            age_s=judged.age_s,
            has_ended=own.has_ended,
        )


def container_row(
    pod: Pod,
    container: Container,
    advice: Advice,
    level: str,
    trace: Trace,
    limit_us: int,
    burst_us: int | None,
    language: str | None = None,
) -> Row:
    of_pod = level == "pod"
    has_chart = trace.periods and advice.reason not in ("idle", "too_little_data")
    return {
        "namespace": pod.namespace,
        "pod": pod.name,
        "pod_uid": pod.uid,
        "container": container.name,
        "container_id": container.id,
        "labels": _shortened(sorted(pod.labels.items())[:_MOST_LABELS]),
        "annotations": _shortened(sorted(pod.annotations.items())[:_MOST_ANNOTATIONS]),
        "language": language,
        "level": level,
        "limit_us": limit_us or None,
        "period_us": trace.period_us if limit_us else None,
        "limit_millicores": round(limit_us * 1000 / trace.period_us) or None,
        "actual_burst_us": burst_us,
        "seconds": round(trace.seconds, 1),
        "periods": trace.periods,
        "mean_millicores": round(sum(trace.used_us) / trace.seconds / 1000) if trace.periods else None,
        "throttled_periods": 0 if of_pod else trace.throttled_periods,
        "pod_throttled_periods": trace.throttled_periods if of_pod else trace.pod_throttled_periods,
        "throttled_us": trace.waited_us,
        "throttled_share": round(trace.lost_periods / max(trace.periods, 1), 4),
        **advice._asdict(),
        "timeline": _timeline(trace) if has_chart else None,
    }


def rank(row: Row) -> tuple[bool, float, int, str, str]:
    """Sorts the most throttled first, but whoever needs something before whoever does not."""
    pressing = VERDICTS.index(row["verdict"])
    return row["verdict"] == "fine", -row["throttled_share"], pressing, row["namespace"], row["container"]


def _shortened(items: list[tuple[str, str]]) -> dict[str, str]:
    return {key[:_LONGEST_TEXT]: value[:_LONGEST_TEXT] for key, value in items}


def _timeline(trace: Trace) -> dict[str, list[int]]:
    count = len(trace.used_us)
    points = min(count, TIMELINE_POINTS)
    parts = [slice(count * n // points, count * (n + 1) // points) for n in range(points)]
    return {
        "peak_millicores": [round(max(trace.used_us[part]) * 1000 / trace.slot_us) for part in parts],
        "throttled_percent": [
            round(100 * sum(trace.held[part]) / (part.stop - part.start)) for part in parts
        ],
    }
