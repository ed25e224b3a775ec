"""Rebuilds the demand that throttling hid, and replays it under other settings."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import NamedTuple

from .trace import Trace


class Spike(NamedTuple):
    """A run of throttled slots, with the slot on either side, as slots and periods are not aligned."""

    start: int
    end: int
    held_slots: int
    # Beyond the steady load.
    work_us: float


class Demand(NamedTuple):
    per_period_us: list[float]
    spikes: list[Spike]


def rebuild(trace: Trace, cpus_wanted: int) -> Demand:
    """Throttled work is done late, but done. We assume the worst: each spike's work was due at its start."""
    windows, end = [], 0
    for run in re.finditer(b"\x01+", trace.held):
        start, end = max(run.start() - 1, end), min(run.end() + 1, len(trace.held))
        windows.append((start, end, len(run[0])))
    steady = _steady_use(trace, windows)

    steps = trace.periods_per_slot
    per_period = [used / steps for used in trace.used_us for _step in range(steps)]
    spikes = []
    for start, end, held_slots in windows:
        total = sum(trace.used_us[start:end])
        floor = min(steady, total / (end - start)) / steps
        left = total - floor * steps * (end - start)
        spikes.append(Spike(start, end, held_slots, left))
        for index in range(start * steps, end * steps):
            extra = min(left, max(cpus_wanted * trace.period_us - floor, 0))
            per_period[index] = floor + extra
            left -= extra
    return Demand(per_period, spikes)


def _steady_use(trace: Trace, windows: list[tuple[int, int, int]]) -> float:
    calm: list[float] = []
    previous_end = 0
    for start, end, _held_slots in windows:
        calm += trace.used_us[previous_end:start]
        previous_end = end
    calm += trace.used_us[previous_end:]
    # Between close spikes a few slots are all there is, and they are no measure.
    return sorted(calm)[len(calm) // 2] if len(calm) > len(trace.used_us) // 20 else 0.0


def throttled_periods(demand_us: Iterable[float], quota_us: float, burst_us: float) -> int:
    """The kernel's rule: each period adds a quota, and no more than `burst_us` is carried over."""
    runtime, waiting, count = burst_us, 0.0, 0
    for due in demand_us:
        runtime = min(runtime, burst_us) + quota_us
        waiting += due
        done = min(waiting, runtime)
        runtime -= done
        waiting -= done
        count += waiting > 1
    return count
