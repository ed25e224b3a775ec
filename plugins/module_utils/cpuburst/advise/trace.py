"""What one container or pod did, in slots of about one period and five bytes each.

From a trace we rebuild the demand that throttling hid, and replay it under other settings.
"""

from __future__ import annotations

import copy
import re
from array import array
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ..node.cgroup.controller import Counters
from ..util.units import DEFAULT_PERIOD_US

# A reading that covers more slots than this hides the peaks in them.
_LATE_SLOTS = 3
_MOST_LATE = 0.2
# After a longer pause, such as that of a stopped process, the rest of the pause is left out.
_LONGEST_PAUSE_SLOTS = 6000


class Step(NamedTuple):
    """The slots that one reading added, and the throttling in them."""

    slots: int
    periods: int
    time_us: int


class Earlier(NamedTuple):
    """What the cgroup had counted before our first reading."""

    periods: int = 0  # Throttled ones.
    waited_us: int = 0
    used_us: int = 0


class Trace:
    def __init__(self, period_us: int) -> None:
        self.period_us = period_us
        self.periods_per_slot = max(round(DEFAULT_PERIOD_US / period_us), 1)
        self.slot_us = period_us * self.periods_per_slot
        self.used_us = array("f")
        # Per slot: whether work was waiting for quota, at any level.
        self.held = bytearray()
        self.throttled_periods = 0
        self.pod_throttled_periods = 0
        self.throttled_us = 0
        self.pod_throttled_us = 0
        # Throttled time is summed over CPUs, so its peak in one period tells how many threads waited.
        self.peak_throttled_us = 0.0
        self.bursts: int | None = None
        self.latest = Step(0, 0, 0)
        self.earlier = Earlier()
        self.started = 0.0
        self._late_slots = 0
        self._previous: Sequence[Counters] = ()
        self._was_throttled: list[bool] = []

    @property
    def has_begun(self) -> bool:
        return bool(self._previous)

    @property
    def seconds(self) -> float:
        return len(self.used_us) * self.slot_us / 1e6

    @property
    def periods(self) -> int:
        return len(self.used_us) * self.periods_per_slot

    @property
    def lost_periods(self) -> int:
        """Both levels often throttle the same work, so their counts are not added."""
        return min(max(self.throttled_periods, self.pod_throttled_periods), self.periods)

    @property
    def waited_us(self) -> int:
        return max(self.throttled_us, self.pod_throttled_us)

    @property
    def shows_peaks(self) -> bool:
        return bool(self.used_us) and self._late_slots <= _MOST_LATE * len(self.used_us)

    def sequel(self) -> Trace:
        """An empty trace that goes on where this one ends."""
        sequel = Trace(self.period_us)
        sequel.started = self.started + self.seconds
        sequel._previous, sequel._was_throttled = self._previous, self._was_throttled
        return sequel

    def after(self, slots: int) -> Trace:
        """Without its first slots. Throttling is counted only in all, so it is split like the held slots."""
        rest = copy.copy(self)
        rest.used_us, rest.held = self.used_us[slots:], self.held[slots:]
        if slots:
            share = sum(rest.held) / max(sum(self.held), 1)
            rest.throttled_periods = round(self.throttled_periods * share)
            rest.pod_throttled_periods = round(self.pod_throttled_periods * share)
            rest.throttled_us = round(self.throttled_us * share)
            rest.pod_throttled_us = round(self.pod_throttled_us * share)
        return rest

    def add(self, now: float, levels: Sequence[Counters]) -> None:
        """Takes a reading of each cgroup that holds the quota, outermost first."""
        self.skip()
        if not self.has_begun:
            self.started, self._previous, self._was_throttled = now, levels, [False] * len(levels)
            self.earlier = _counted(levels)
            return
        # A late reading is spread over the slots that it covers.
        passed = round((now - self.started) * 1e6 / self.slot_us) - len(self.used_us)
        if passed < 1:
            return
        slots = min(passed, _LONGEST_PAUSE_SLOTS)
        self.started += (passed - slots) * self.slot_us / 1e6
        self._late_slots += slots if slots > _LATE_SLOTS else 0
        grown = [_growth(old, new) for old, new in zip(self._previous, levels)]
        self._previous = levels
        # With jitter a reading can fall into the same period as the last, and then ends no throttling.
        held = any(
            level.throttled_periods or (was_throttled and not level.periods)
            for level, was_throttled in zip(grown, self._was_throttled)
        )
        self._was_throttled = [0 < (level.throttled_periods or 0) == level.periods for level in grown]
        self.used_us.extend([(grown[0].usage_us or 0) / passed] * slots)
        self.held.extend([held] * slots)
        self.latest = Step(
            slots,
            max(level.throttled_periods or 0 for level in grown),
            max(level.throttled_us or 0 for level in grown),
        )
        self.throttled_periods += self.latest.periods
        self.throttled_us += self.latest.time_us
        self._note_peak(self.latest)
        if levels[0].bursts is not None:
            self.bursts = (self.bursts or 0) + max(level.bursts or 0 for level in grown)

    def skip(self) -> None:
        """A tick without a reading."""
        self.latest = Step(0, 0, 0)

    def recent_load(self, quota_us: int) -> float:
        """Use in the slots that the latest throttled period can lie in, in quotas."""
        return sum(self.used_us[-self.latest.slots - 1 :]) / quota_us

    def share_throttling(self, pod: Trace) -> None:
        """Takes on the pod's latest throttling, which our own counter does not show."""
        slots = min(self.latest.slots, len(self.held))
        self.held[len(self.held) - slots :] = [True] * slots
        self._note_peak(pod.latest)
        self.pod_throttled_periods += pod.latest.periods
        self.pod_throttled_us += pod.latest.time_us

    def share_earlier_throttling(self, pod: Trace) -> None:
        """Each level waits for its own refill, so most of a wait may be counted at the pod alone."""
        own, whole = self.earlier, _counted(pod._previous)
        if own.used_us > whole.used_us / 2 > 0:
            share = min(own.used_us / whole.used_us, 1)
            self.earlier = own._replace(
                periods=max(own.periods, round(whole.periods * share)),
                waited_us=max(own.waited_us, round(whole.waited_us * share)),
            )

    def _note_peak(self, step: Step) -> None:
        if step.periods:
            self.peak_throttled_us = max(self.peak_throttled_us, step.time_us / step.periods)


def _counted(levels: Sequence[Counters]) -> Earlier:
    return Earlier(
        max((level.throttled_periods or 0 for level in levels), default=0),
        max((level.throttled_us or 0 for level in levels), default=0),
        max((level.usage_us or 0 for level in levels), default=0),
    )


def _growth(old: Counters, new: Counters) -> Counters:
    return Counters(*(max((after or 0) - (before or 0), 0) for before, after in zip(old, new)))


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
