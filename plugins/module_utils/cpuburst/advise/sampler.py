"""Samples a whole node. Writes nothing, and needs neither a policy nor an installation."""

from __future__ import annotations

import contextlib
import os
import resource
import time
from dataclasses import replace
from typing import Any, Callable

from ..node.cgroup.polling import PollingController
from ..node.host.container_processes import ProcessReader
from ..node.host.cpu import read_cpu_times
from ..node.live_metadata import LiveMetadata, refreshed
from ..node.observer import Observer
from ..node.policy_store import PolicyStore
from ..policy.decide import decide
from ..policy.pods import EVERY_POD, PodFilter
from ..policy.schema import PolicyInForce
from ..reconcile.record import Record
from ..util.errors import BadInput, RuntimeUnavailable
from ..util.files import decode_json, read_text
from .watch import LoanWatch, PodWatch, Row, rank

MOST_ROWS = 1000
_TICK_S, _LOOK_EVERY_TICKS = 0.1, 50
_LENDING_KEYS = ("node_threshold", "node_ceiling", "namespace_caps")
_DEFAULT_THRESHOLD_PERCENT = 50


class _Sampler:
    def __init__(self, observer: Observer, only: PodFilter) -> None:
        self._observer = observer
        self._record = Record(observer.paths)
        self._only = only
        self._policies = PolicyStore(observer.paths)
        self._in_force: PolicyInForce | None = None
        self._processes = ProcessReader(observer.paths)
        self._loans = LoanWatch(observer.paths)
        self._first_times = read_cpu_times(observer.paths)
        self._first_moment = observer.clock()
        self.cpus = self._first_times.cpus if self._first_times else os.cpu_count() or 1
        self.busy_percent: int | None = None
        self.is_over_threshold = False
        self._limits: dict[str, int] = {}
        self._watches: dict[str, PodWatch] = {}
        self.reader = PollingController(observer.controller)
        self.rows: list[Row] = []
        self.omitted = 0

    def look(self) -> None:
        state = self._record.load()
        listing = self._observer.list_pods(replace(state, limits={**state.limits, **self._limits}))
        if listing is None:
            raise RuntimeUnavailable("no container runtime answers on this node, and it has no pods")
        self._look_at_lending()
        has_watch = self._observer.settings.api_server
        metadata = LiveMetadata(self._observer.paths.live_metadata).read() if has_watch else {}
        before = self._cgroups()
        ended, self._watches = self._watches, {}
        for pod in listing.pods:
            if not self._only.admits(pod.namespace, pod.name):
                continue
            watch = ended.pop(pod.uid, None) or PodWatch(self.cpus, self._processes, self._loans)
            self._watches[pod.uid] = watch
            decisions = decide(self._in_force.policy, refreshed(pod, metadata)) if self._in_force else []
            self.rows += watch.follow(pod, self._observer.controller, state.pods.get(pod.uid), decisions)
        self._close(ended, have_ended=True)
        self._limits = listing.limits
        if before - self._cgroups():
            self.reader.close_files()

    def read(self, now: float) -> None:
        for watch in self._watches.values():
            watch.read(self.reader, now)

    def finish(self) -> None:
        self._look_at_lending()
        self._close(self._watches, have_ended=False)

    @property
    def threshold_percent(self) -> float:
        policy = self._in_force.policy if self._in_force else None
        return (policy and policy.node_threshold_percent) or _DEFAULT_THRESHOLD_PERCENT

    def lending_keys(self) -> dict[str, Any] | None:
        """As the policy in force has them; None on a node without one."""
        if self._in_force is None:
            return None
        document = decode_json(self._in_force.data)
        return {key: document[key] for key in _LENDING_KEYS if key in document}

    def _look_at_lending(self) -> None:
        observer = self._observer
        with contextlib.suppress(BadInput):
            self._in_force = self._policies.load()
        self._loans.read()
        first, last = self._first_times, read_cpu_times(observer.paths)
        seconds = observer.clock() - self._first_moment
        if first and last and last.total > first.total and seconds > 0:
            busy = (last.busy - first.busy) / (last.total - first.total)
            self.busy_percent = round(100 * busy)
            # As the agent does, we leave out what was borrowed.
            self.is_over_threshold = (
                100 * (busy - self._loans.borrowed_s / seconds / self.cpus) > self.threshold_percent
            )
        if observer.paths.is_disabled() or observer.paths.is_lending_disabled():
            self._loans.node_refusal = "disabled"
        elif not observer.agent_is_running():
            self._loans.node_refusal = "no_agent"
        else:
            self._loans.node_refusal = "node_busy" if self.is_over_threshold else None

    def _close(self, watches: dict[str, PodWatch], have_ended: bool) -> None:
        self.rows += [row for watch in watches.values() for row in watch.rows(have_ended)]
        self.rows.sort(key=rank)
        self.omitted += len(self.rows[MOST_ROWS:])
        del self.rows[MOST_ROWS:]

    def _cgroups(self) -> set[str]:
        return {cgroup for watch in self._watches.values() for cgroup in watch.cgroups}


def sample_node(
    observer: Observer,
    seconds: int,
    progress: Callable[[float], None] = lambda _elapsed: None,
    sleep: Callable[[float], None] = time.sleep,
    *,
    only: PodFilter = EVERY_POD,
) -> dict[str, Any]:
    _allow_many_open_files()
    sampler = _Sampler(observer, only)
    sampler.look()
    warnings, started_at, start = [], time.time(), observer.clock()
    last_tick, tick, readings, next_look = round(seconds / _TICK_S), 0, 0, _LOOK_EVERY_TICKS
    with contextlib.ExitStack() as cleanup:
        cleanup.callback(sampler.reader.close_files)
        while True:
            sampler.read(observer.clock())
            readings += 1
            progress(min(tick * _TICK_S, seconds))
            if tick >= last_tick:
                break
            if tick >= next_look:
                next_look = tick + _LOOK_EVERY_TICKS
                try:
                    sampler.look()
                except RuntimeUnavailable:
                    warnings = ["the runtime did not always answer, so new containers may be missing"]
            tick = max(tick + 1, int((observer.clock() - start) / _TICK_S) + 1)
            sleep(max(start + tick * _TICK_S - observer.clock(), 0))
    sampler.finish()
    if readings < last_tick * 0.8:
        warnings.append(f"only {readings} of {last_tick} readings were on time, so spikes look larger")
    if sampler.omitted:
        warnings.append(f"the {sampler.omitted} least throttled containers are left out")
    if observer.paths.is_disabled():
        warnings.append("cpuburst is disabled here, so no rule has any effect until `cpuburst enable`")
    features = observer.controller.features()
    return {
        "hostname": read_text(observer.paths.at("/proc/sys/kernel/hostname")),
        "started_at": round(started_at),
        "seconds": seconds,
        "cpus": sampler.cpus,
        "busy_percent": sampler.busy_percent,
        "node_threshold_percent": sampler.threshold_percent,
        "over_node_threshold": sampler.is_over_threshold,
        "lending_keys": sampler.lending_keys(),
        "filter": str(only) or None,
        "kernel_has_burst": features[1] if features else None,
        "warnings": warnings,
        "containers": sampler.rows,
    }


def _allow_many_open_files() -> None:
    """A full node can need more than the usual 1,024."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with contextlib.suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 1 << 16)), hard))
