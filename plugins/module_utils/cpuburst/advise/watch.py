"""Follows one pod and its containers from reading to reading, and gives each container's row.

A row is plain data, of a size that does not depend on the duration.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from ..node.cgroup.controller import CpuController
from ..node.host.container_processes import ProcessReader
from ..policy.decide import Decision
from ..policy.pods import Container, Pod
from ..policy.schema import LendingPolicy, Policy
from ..reconcile.model import PodState
from ..reconcile.observation import Bandwidth
from ..reconcile.targets import base_quota
from ..util.units import DEFAULT_PERIOD_US
from .limits import Replay, replay
from .load import LoanWatch
from .trace import Trace
from .verdict import VERDICTS, YOUNG_S, Advice, Setting, classify
from .workloads import Row

# A container that used less than this share of its quota did not use up its pod's.
_BUSY_LOAD = 0.5

TIMELINE_POINTS = 100
_MOST_LABELS, _MOST_ANNOTATIONS, _LONGEST_TEXT = 64, 16, 320


class Node(NamedTuple):
    cpus: int
    processes: ProcessReader
    loans: LoanWatch
    epoch: float  # The time of day at which the readings' clock was zero.
    policy: Policy | None = None
    has_own_cpus: Collection[tuple[str, str]] = ()  # Pod UID and container name.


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
        self.request_millicores: int | None = None
        self.was_asked = False  # For its request.

    def restart(self) -> None:
        if self.age_s is not None:
            self.age_s += self.trace.seconds
        # A resize can change the request alone.
        self.trace, self.was_asked = self.trace.sequel(), False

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
    _node: Node

    def __init__(self) -> None:
        self._whole = _Watched((), None, None)
        self._containers: dict[str, tuple[Pod, Container, _Watched]] = {}
        self._limits_add_up = True

    @property
    def cgroups(self) -> set[str]:
        parts = [self._whole, *(watched for _pod, _container, watched in self._containers.values())]
        return {cgroup for part in parts for cgroup in part.cgroups}

    def has_filled(self, window_s: float) -> bool:
        """It waits a while for a container that has just begun, so that a start is judged in one piece."""
        traces = [each.trace for _pod, _container, each in self._containers.values() if each.limit_us]
        lengths = [trace.seconds for trace in traces or [self._whole.trace]]
        longest = max(*lengths, self._whole.trace.seconds)
        return longest >= (window_s if min(lengths) >= YOUNG_S else 2 * window_s)

    def unasked(self) -> list[tuple[str, _Watched]]:
        return [
            (key, each)
            for key, (_pod, _container, each) in self._containers.items()
            if each.limit_us and not each.was_asked
        ]

    def restart(self) -> None:
        """Forgets all that `rows` has told."""
        self._whole.restart()
        for pod, container, watched in self._containers.values():
            watched.restart()
            self._node.loans.restart(pod.uid, container.name)

    def follow(
        self,
        pod: Pod,
        node: Node,
        controller: CpuController,
        state: PodState | None,
        decisions: Sequence[Decision],
    ) -> tuple[list[Row], list[Row]]:
        """Takes in a new look at the pod. Gives the rows of containers that have ended, or were resized."""
        self._node = node
        present = {container.id or "": container for container in pod.containers}
        ended = [self._row(key, has_ended=True) for key in self._containers if key not in present]
        resized = {
            key: self._row(key, has_ended=False) | {"running": 0}
            for key, (_pod, _container, watched) in self._containers.items()
            if key in present and present[key].limit_us not in (None, watched.limit_us)
        }
        known, self._containers = self._containers, {}
        granted = {decision.container.id: decision.lending for decision in decisions if decision.granted}
        for key, container in present.items():
            watched = known[key][2] if key in known else None
            if watched is None or key in resized:
                watched = _Watched(container.cgroups, container.limit_us, container.period_us)
            elif container.limit_us is None:
                container = known[key][1]  # It is on its way out, and its cgroup went first.
            if watched.cgroups:
                watched.note(controller.bandwidth(watched.cgroups[-1]))
                watched.identify(node.processes, controller.mount, is_new=key not in known)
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
        return ended, list(resized.values())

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
        level, judged, replayed = "container", own, Replay()
        if own.limit_us:
            setting = self._setting(own, pod, container, own)
            advice = classify(own.trace, setting)
            # A lower limit would cost it its exclusive CPUs, or is not its own to lower.
            shares_a_limit = self._whole.limit_us and not self._limits_add_up
            if shares_a_limit or (pod.uid, container.name) in self._node.has_own_cpus:
                limit = advice.suggested_limit_millicores or round(own.limit_us * 1000 / own.trace.period_us)
                replayed = Replay(limit, limit)
            else:
                replayed = replay(own.trace, setting, advice)
        else:
            advice = Advice("fine", "too_little_data" if container.obstacle else "no_limit")
        # A pod-level limit, or a sandboxed runtime's, can be tighter than any container's.
        suffers = own.trace.pod_throttled_periods or not own.limit_us
        if self._whole.limit_us and not self._limits_add_up and suffers:
            of_pod = classify(self._whole.trace, self._setting(self._whole, pod, container, own))
            is_as_bad = VERDICTS.index(of_pod.verdict) <= VERDICTS.index(advice.verdict)
            if not own.limit_us or (is_as_bad and of_pod.verdict != "fine"):
                level, judged, advice = "pod", self._whole, of_pod
        row = container_row(
            pod, container, advice, level, judged.trace, judged.limit_us, own.burst_us, own.language
        )
        trace = judged.trace
        start, end = (round(self._node.epoch + trace.started + s) for s in (0, trace.seconds))
        return row | {
            **replayed._asdict(),
            "request_millicores": own.request_millicores,
            "running": int(not has_ended),
            "started_at": start if trace.has_begun else None,
            "seen": [[start, end]] if trace.shows_peaks else [],
        }

    def _setting(self, judged: _Watched, pod: Pod, container: Container, own: _Watched) -> Setting:
        burst, policy = own.burst_us or 0, self._node.policy
        has_cap = policy is not None and policy.namespace_cap(pod.namespace) is not None
        pod_has_its_share = (self._whole.burst_us or 0) >= min(burst, self._whole.limit_us)
        return Setting(
            limit_us=judged.limit_us,
            node_cpus=self._node.cpus,
            can_burst=own.burst_us is not None,
            can_scale=bool(own.limit_us) and container.limit_from_runtime,
            burst_us=burst,
            has_full_burst=burst >= own.limit_us * 0.99 and pod_has_its_share,
            lending=own.lending,
            loans=self._node.loans.of(pod.uid, container.name),
            language=own.language,
            age_s=judged.age_s,
            has_ended=own.has_ended,
            is_rationed=has_cap or own.lending.budget_s is not None,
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
        "instances": 1,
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
