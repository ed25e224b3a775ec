"""Samples a whole node. Writes nothing, and needs neither a policy nor an installation."""

from __future__ import annotations

import contextlib
import os
import resource
import time
from dataclasses import replace
from typing import Any, Callable

from ..base.errors import RuntimeUnavailable
from ..base.files import read_text
from ..node.cgroup.polling import PollingController
from ..node.host.cpu import CpuTimes, read_cpu_times
from ..node.observer import Observer
from ..node.record import Record
from .rows import Row, rank
from .watch import PodWatch

MOST_ROWS = 1000
_TICK_S, _LOOK_EVERY_TICKS = 0.1, 50


class _Sampler:
    def __init__(self, observer: Observer, cpus: int) -> None:
        self._observer = observer
        self._record = Record(observer.paths)
        self._cpus = cpus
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
        before = self._cgroups()
        ended, self._watches = self._watches, {}
        for pod in listing.pods:
            watch = ended.pop(pod.uid) if pod.uid in ended else PodWatch(self._cpus)
            self._watches[pod.uid] = watch
            self.rows += watch.follow(pod, self._observer.controller, state.pods.get(pod.uid))
        self._close(ended)
        self._limits = listing.limits
        if before - self._cgroups():
            self.reader.close_files()

    def read(self, now: float) -> None:
        for watch in self._watches.values():
            watch.read(self.reader, now)

    def finish(self) -> None:
        self._close(self._watches)

    def _close(self, watches: dict[str, PodWatch]) -> None:
        self.rows += [row for watch in watches.values() for row in watch.rows()]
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
) -> dict[str, Any]:
    _allow_many_open_files()
    cpu_before = read_cpu_times(observer.paths)
    cpus = cpu_before.cpus if cpu_before else os.cpu_count() or 1
    sampler = _Sampler(observer, cpus)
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
    features = observer.controller.features()
    return {
        "hostname": read_text(observer.paths.at("/proc/sys/kernel/hostname")),
        "started_at": round(started_at),
        "seconds": seconds,
        "cpus": cpus,
        "busy_percent": _busy_percent(cpu_before, read_cpu_times(observer.paths)),
        "kernel_has_burst": features[1] if features else None,
        "warnings": warnings,
        "containers": sampler.rows,
    }


def _allow_many_open_files() -> None:
    """A full node can need more than the usual 1,024."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with contextlib.suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 1 << 16)), hard))


def _busy_percent(before: CpuTimes | None, after: CpuTimes | None) -> int | None:
    if not before or not after or after.total <= before.total:
        return None
    return round(100 * (after.busy - before.busy) / (after.total - before.total))
