"""Samples a whole node. Writes nothing, and needs neither a policy nor an installation.

A short sample is judged at its end. A long one is judged every ten minutes, after which only rows remain.
"""

from __future__ import annotations

import contextlib
import math
import resource
import time
from collections import Counter, defaultdict
from dataclasses import replace
from typing import Any, Callable, NamedTuple

from .. import VERSION
from ..node.cgroup.polling import PollingController
from ..node.host.container_processes import ProcessReader
from ..node.live_metadata import LiveMetadata, refreshed
from ..node.observer import Observer
from ..node.policy_store import PolicyStore
from ..policy.decide import decide
from ..policy.parse import parse_policy
from ..policy.pods import EVERY_POD, PodFilter
from ..policy.schema import Policy, PolicyInForce
from ..reconcile.record import Record
from ..util.errors import BadInput, RuntimeUnavailable
from ..util.files import decode_json, read_text
from .duration import SHORT_S, duration_text, seconds_in
from .limits import size
from .load import TOO_BUSY_FOR, LoadWatch, LoanWatch
from .tally import ContainerTally, WorkloadTally
from .watch import Node, PodWatch
from .workloads import Row, current, neediest, workload_key

Report = dict[str, Any]

WINDOW_S = 600
_TICK_S, _LOOK_EVERY_S = 0.1, 5.0
_LENDING_KEYS = ("node_threshold", "node_ceiling", "sustained_ceiling", "namespace_caps")
_NO_POLICY = parse_policy({"rules": []})


class Saving(NamedTuple):
    """For a sample that outlives its process."""

    earlier: Report | None
    save: Callable[[Report], None]
    must_stop: Callable[[], bool] = lambda: False


class _Sampler:
    def __init__(
        self, observer: Observer, only: PodFilter, so_far: Report, is_long: bool, now: float
    ) -> None:
        self._observer = observer
        self._record = Record(observer.paths)
        self._only = only
        self._so_far = so_far
        self._policies = PolicyStore(observer.paths)
        self._in_force: PolicyInForce | None = None
        self._load = LoadWatch(observer.paths, WINDOW_S if is_long else math.inf, observer.clock())
        self._too_busy_for = so_far["too_busy_for"]
        self._node = Node(
            self._load.cpus, ProcessReader(observer.paths), LoanWatch(observer.paths), now - observer.clock()
        )
        self._tally = (
            WorkloadTally(so_far["hostname"], so_far["started_at"], so_far["seconds"], so_far["containers"])
            if is_long
            else ContainerTally()
        )
        self._limits: dict[str, int] = {}
        self._watches: dict[str, PodWatch] = {}
        self.reader = PollingController(observer.controller)
        self.counts: Counter[str] = Counter(so_far["counts"])

    @property
    def _policy(self) -> Policy:
        return self._in_force.policy if self._in_force else _NO_POLICY

    def look(self) -> None:
        observer, state = self._observer, self._record.load()
        listing = observer.list_pods(replace(state, limits={**state.limits, **self._limits}))
        if listing is None:
            raise RuntimeUnavailable("no container runtime answers on this node, and it has no pods")
        self._look_at_lending()
        metadata = LiveMetadata(observer.paths.live_metadata).read() if observer.settings.api_server else {}
        pools = observer.cpu_manager_file.read()
        self._node = self._node._replace(has_own_cpus=pools.owners if pools else (), policy=self._policy)
        before = self._cgroups()
        ended, self._watches = self._watches, {}
        for pod in listing.pods:
            if not self._only.admits(pod.namespace, pod.name):
                continue
            watch = self._watches[pod.uid] = ended.pop(pod.uid) if pod.uid in ended else PodWatch()
            decisions = decide(self._policy, refreshed(pod, metadata))
            gone, resized = watch.follow(
                pod, self._node, observer.controller, state.pods.get(pod.uid), decisions
            )
            if gone or resized:
                self._tally.add(gone, resized)
        self._tally.add(row for watch in ended.values() for row in watch.rows(have_ended=True))
        self._limits = listing.limits
        if before - self._cgroups():
            self.reader.close_files()
        self._ask_for_requests()

    def read(self, now: float) -> None:
        for watch in self._watches.values():
            watch.read(self.reader, now)

    def judge_a_window(self) -> bool:
        """Of one pod at a time, so that no reading is late for it. False if none is due."""
        due = next((watch for watch in self._watches.values() if watch.has_filled(WINDOW_S)), None)
        if due:
            self._tally.add(due.rows(have_ended=False))
            due.restart()
        return due is not None

    def finish(self) -> None:
        self._look_at_lending()
        self._note_how_busy()
        self._tally.add(row for watch in self._watches.values() for row in watch.rows(have_ended=False))

    def report(self, seen: list[list[int]], is_finished: bool) -> Report:
        counts = self.counts + self._load.ticks + Counter(omitted=self._tally.omitted)
        features = self._observer.controller.features()
        document = decode_json(self._in_force.data) if self._in_force else None
        report = self._so_far | {
            "seen": self._so_far["seen"] + seen,
            "is_finished": is_finished,
            "counts": dict(counts),
            "cpus": self._load.cpus,
            "busy_percent": round(100 * counts["busy"] / counts["total"]) if counts["total"] else None,
            "too_busy_for": self._too_busy_for,
            "node_threshold_percent": self._policy.node_threshold_percent,
            "over_node_threshold": self._too_busy_for == "all" and bool(self._policy.node_threshold_percent),
            "lending_keys": document and {key: document[key] for key in _LENDING_KEYS if key in document},
            "kernel_has_burst": features[1] if features else None,
            "containers": _sized(self._tally.rows(), self._so_far["hostname"]),
        }
        return report | {"warnings": _warnings(report, self._observer.paths.is_disabled())}

    def _ask_for_requests(self) -> None:
        """For as long as one tick lasts. The others are asked at the next look."""
        clock = self._observer.clock
        unasked = [each for watch in self._watches.values() for each in watch.unasked()]
        if not unasked:
            return
        deadline = clock() + (_TICK_S if self.counts["readings"] else _LOOK_EVERY_S)
        with self._observer.runtime() as cri:
            for container_id, watched in unasked:
                if clock() < deadline:
                    watched.request_millicores, watched.was_asked = cri.request_millicores(container_id), True

    def _look_at_lending(self) -> None:
        observer, loans = self._observer, self._node.loans
        with contextlib.suppress(BadInput):
            self._in_force = self._policies.load()
        loans.read(self._watches)
        self._load.read(loans.borrowed_s, observer.clock())
        if self._load.is_whole_window:
            self._note_how_busy()
        too_busy_for = self._load.too_busy_for(self._policy)
        loans.lends_only_spikes = too_busy_for == "sustained"
        if observer.paths.is_disabled() or observer.paths.is_lending_disabled():
            loans.node_refusal = "disabled"
        elif too_busy_for == "all":
            loans.node_refusal = "node_busy"
        else:
            loans.node_refusal = None if observer.agent_is_running() else "no_agent"

    def _note_how_busy(self) -> None:
        self._too_busy_for = max(
            self._too_busy_for, self._load.too_busy_for(self._policy), key=TOO_BUSY_FOR.index
        )

    def _cgroups(self) -> set[str]:
        return {cgroup for watch in self._watches.values() for cgroup in watch.cgroups}


def sample_node(
    observer: Observer,
    seconds: int,
    progress: Callable[[float], None] = lambda _elapsed: None,
    sleep: Callable[[float], None] = time.sleep,
    *,
    only: PodFilter = EVERY_POD,
    saving: Saving | None = None,
    wall_clock: Callable[[], float] = time.time,
) -> Report:
    earlier, clock = saving and saving.earlier, observer.clock
    so_far = earlier or _new_report(observer, seconds, only, wall_clock())
    left_s = min(so_far["started_at"] + seconds - wall_clock(), seconds) if earlier else seconds
    if saving and (so_far["is_finished"] or left_s <= 0):
        report = so_far | {"is_finished": True}
        report["warnings"] = _warnings(report, observer.paths.is_disabled())
        saving.save(report)
        return report

    _allow_many_open_files()
    is_long = seconds > SHORT_S or saving is not None
    sampler = _Sampler(observer, only, so_far, is_long, wall_clock())
    sampler.look()
    if saving and not earlier:
        saving.save(sampler.report([], is_finished=False))
    sampler.counts["restarts"] += bool(earlier)
    began_at, start = wall_clock(), clock()
    last_tick, tick, next_look, next_save = round(left_s / _TICK_S), 0, _LOOK_EVERY_S, WINDOW_S + 1.0

    def seen() -> list[list[int]]:
        return [[round(began_at), round(began_at) + round(min(tick * _TICK_S, left_s))]]

    with contextlib.ExitStack() as cleanup:
        cleanup.callback(sampler.reader.close_files)
        while True:
            sampler.read(clock())
            sampler.counts["readings"] += 1
            elapsed = round(tick * _TICK_S, 1)
            progress(min(seconds - left_s + elapsed, seconds))
            if tick >= last_tick or (saving and saving.must_stop()):
                break
            if elapsed >= next_look:
                next_look = elapsed + _LOOK_EVERY_S
                try:
                    sampler.look()
                except RuntimeUnavailable:
                    sampler.counts["unanswered"] += 1
            # The last window is longer rather than too short to judge.
            is_judging = is_long and left_s - elapsed >= WINDOW_S / 2 and sampler.judge_a_window()
            if saving and elapsed >= next_save and not is_judging:
                next_save += WINDOW_S
                # A full disk may have room again next time.
                with contextlib.suppress(OSError):
                    saving.save(sampler.report(seen(), is_finished=False))
            tick = max(tick + 1, int((clock() - start) / _TICK_S) + 1)
            sleep(max(start + tick * _TICK_S - clock(), 0))
    sampler.finish()
    report = sampler.report(seen(), is_finished=tick >= last_tick)
    if saving:
        saving.save(report)
    return report


def _new_report(observer: Observer, seconds: int, only: PodFilter, now: float) -> Report:
    return {
        "version": VERSION,
        "hostname": read_text(observer.paths.at("/proc/sys/kernel/hostname")),
        "started_at": round(now),
        "seconds": seconds,
        "filter": str(only) or None,
        "only": list(only),
        "seen": [],
        "is_finished": False,
        "counts": {},
        "too_busy_for": None,
        "containers": [],
    }


def _sized(rows: list[Row], hostname: str) -> list[Row]:
    """As far as this node's replicas tell."""
    workloads = defaultdict(list)
    for row in rows:
        workloads[workload_key(row, [hostname])].append(row)
    for replicas in workloads.values():
        sizing = size(replicas, neediest(current(replicas)))
        for row in replicas:
            row |= sizing._asdict()
            row["can_lower_limit"] &= bool(row["running"])
            row["mean_millicores"] = row["mean_millicores"] and round(row["mean_millicores"])
            row["throttled_share"] = round(row["throttled_share"], 4)
    return rows


def _warnings(report: Report, is_disabled: bool) -> list[str]:
    counts: Counter[str] = Counter(report["counts"])
    seen_s = seconds_in(report["seen"])
    ticks = round(seen_s / _TICK_S)
    is_cut = counts["restarts"] or (report["is_finished"] and seen_s < report["seconds"] - 1)
    is_late = counts["readings"] < 0.8 * ticks
    warnings = {
        f"sampling was interrupted, as by a reboot, and saw {duration_text(seen_s)} "
        f"of {duration_text(report['seconds'])}": is_cut,
        "the runtime did not always answer, so new containers may be missing": counts["unanswered"],
        f"only {counts['readings']} of {ticks} readings were on time, so spikes look larger": is_late,
        f"the {counts['omitted']} least throttled containers are left out": counts["omitted"],
        "cpuburst is disabled here, so no rule has any effect until `cpuburst enable`": is_disabled,
    }
    return [text for text, holds in warnings.items() if holds]


def _allow_many_open_files() -> None:
    """A full node can need more than the usual 1,024."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with contextlib.suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 1 << 16)), hard))
