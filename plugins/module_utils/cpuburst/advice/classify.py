"""The verdict on one trace. Pure. docs/advice.md explains the steps."""

from __future__ import annotations

import math
from typing import NamedTuple

from ..policy.values import MAX_QUOTA_PERCENT
from .demand import Demand, rebuild, throttled_periods
from .trace import Trace

# Most pressing first.
VERDICTS = ("limit", "scaling", "burst", "fine")

_LEAST_SECONDS = 4
_RARE_PERIODS, _RARE_SHARE = 2, 0.005
_IDLE_LOAD, _FULL_LOAD = 0.02, 0.9
_LONGEST_SPIKE_S = 30
# A remedy counts if it leaves no more than this share of the throttling.
_LEFT_OVER = 0.1
_HEADROOM = 1.25
_MAX_QUOTA_STEPS = (150, 200, 250, 300, 400, 500, 600, 800, 1000, 1500, 2000, 3000, 5000, MAX_QUOTA_PERCENT)


class Setting(NamedTuple):
    """What was in force while we sampled, and what the node could offer."""

    limit_us: int
    node_cpus: int
    can_burst: bool = True
    can_scale: bool = True
    burst_us: int = 0
    # At every level that has a quota.
    has_full_burst: bool = False
    highest_quota_us: int = 0
    max_quota_percent: float = 100


class Advice(NamedTuple):
    verdict: str
    reason: str
    # What a rule should give, which includes what already helps.
    wants_burst: bool = False
    max_quota_percent: float | None = None
    suggested_limit_millicores: int | None = None
    spikes: int | None = None
    largest_spike_us: int | None = None
    longest_throttled_s: float | None = None
    throttled_periods_with_burst: int | None = None


def classify(trace: Trace, setting: Setting) -> Advice:
    if trace.seconds < _LEAST_SECONDS:
        return Advice("fine", "too_little_data")
    load = sum(trace.used_us) / trace.periods / setting.limit_us
    is_throttled = trace.lost_periods > max(_RARE_PERIODS, _RARE_SHARE * trace.periods)
    if not is_throttled:
        return _unthrottled(trace, setting, load)

    threads = _threads(trace, setting)
    demand = rebuild(trace, threads)
    with_burst = throttled_periods(demand.per_period_us, setting.limit_us, setting.limit_us)
    longest_s = max((spike.held_slots for spike in demand.spikes), default=0) * trace.slot_us / 1e6
    advice = _in_force(trace, setting)._replace(
        spikes=len(demand.spikes),
        largest_spike_us=round(max((spike.work_us for spike in demand.spikes), default=0)),
        longest_throttled_s=round(longest_s, 1),
        throttled_periods_with_burst=with_burst if setting.can_burst else None,
    )
    if load >= _FULL_LOAD or longest_s >= _LONGEST_SPIKE_S:
        suggested = _millicores(_cpus_while_running(trace, threads), trace, setting)
        return advice._replace(verdict="limit", reason="saturated", suggested_limit_millicores=suggested)

    tolerated = _LEFT_OVER * trace.lost_periods
    # Throttling in spite of full burst is proof, whatever the replay says.
    if setting.can_burst and not setting.has_full_burst and with_burst <= tolerated:
        reason = "more_burst" if setting.burst_us else "short_spikes"
        return advice._replace(verdict="burst", reason=reason, wants_burst=True)

    percent = _max_quota_percent(demand, setting, tolerated / 2)
    if not setting.can_scale:
        suggested = _millicores(setting.limit_us * percent / 100 / trace.period_us, trace, setting)
        return advice._replace(verdict="limit", reason="cannot_scale", suggested_limit_millicores=suggested)
    if percent <= setting.max_quota_percent:
        reason, percent = "not_lent", setting.max_quota_percent
    else:
        reason = "long_spikes" if setting.can_burst else "no_kernel_burst"
    return advice._replace(verdict="scaling", reason=reason, wants_burst=True, max_quota_percent=percent)


def _in_force(trace: Trace, setting: Setting) -> Advice:
    """Keeps what is doing good, so that following new advice does not undo the old."""
    was_raised = setting.highest_quota_us > setting.limit_us * 1.1 and setting.max_quota_percent > 100
    if trace.bursts is None:
        pairs = map(sum, zip(trace.used_us, trace.used_us[1:]))
        used_burst = max(pairs, default=0) > setting.limit_us
    else:
        used_burst = trace.bursts > 0
    helped = was_raised or (used_burst and setting.burst_us > 0)
    return Advice("fine", "helped", helped, setting.max_quota_percent if was_raised else None)


def _unthrottled(trace: Trace, setting: Setting, load: float) -> Advice:
    advice = _in_force(trace, setting)
    if load > 1.05:
        suggested = _millicores(load * setting.limit_us / trace.period_us, trace, setting)
        return advice._replace(verdict="limit", reason="borrowing", suggested_limit_millicores=suggested)
    if advice.wants_burst:
        return advice
    if trace.lost_periods:
        return Advice("fine", "rarely_throttled")
    return Advice("fine", "idle" if load < _IDLE_LOAD else "not_throttled")


def _max_quota_percent(demand: Demand, setting: Setting, tolerated: float) -> float:
    # Burst stays within the base quota while the quota is raised.
    burst = setting.limit_us if setting.can_burst else 0
    for percent in _MAX_QUOTA_STEPS:
        quota = setting.limit_us * percent / 100 / _HEADROOM
        if throttled_periods(demand.per_period_us, quota, burst) <= tolerated:
            return percent
    return MAX_QUOTA_PERCENT


def _threads(trace: Trace, setting: Setting) -> int:
    """In a period that is throttled to its end, quota and throttled time add up to what was wanted."""
    wanted_us = trace.peak_throttled_us + max(setting.limit_us, setting.highest_quota_us)
    return min(max(math.ceil(wanted_us / trace.period_us - 0.1), 1), setting.node_cpus)


def _cpus_while_running(trace: Trace, threads: int) -> float:
    """Its pace until the quota ran out: the most that it can have wanted."""
    used = sum(used for used, held in zip(trace.used_us, trace.held) if held)
    elapsed = max(sum(trace.held), 1) * trace.slot_us
    # The two levels may take turns or overlap; the sum errs towards a limit that is enough.
    waited = trace.throttled_us + trace.pod_throttled_us
    return min(used / max(elapsed - waited / threads, 1), threads)


def _millicores(cpus: float, trace: Trace, setting: Setting) -> int:
    limit = setting.limit_us / trace.period_us
    wanted = max(min(cpus * _HEADROOM, setting.node_cpus), limit * _HEADROOM)
    return math.ceil(wanted * 20) * 50
