"""The verdict on a container that has finished starting. Pure. docs/advice.md explains the steps."""

from __future__ import annotations

import math

from ..policy.values import MAX_QUOTA_PERCENT
from .demand import Demand, rebuild, throttled_periods
from .trace import Trace
from .verdict import HEADROOM, QUOTA_STEPS, Advice, Setting

_LEAST_SECONDS = 4
_RARE_PERIODS, _RARE_SHARE = 2, 0.005
_IDLE_LOAD, _FULL_LOAD = 0.02, 0.9
_LONGEST_SPIKE_S = 30
# A remedy counts if it leaves no more than this share of the throttling.
_LEFT_OVER = 0.1
# These run no more threads than their quota has CPUs.
_SELF_CAPPING = ("go-1.25", "go-automaxprocs")


def judge_running(trace: Trace, setting: Setting) -> Advice:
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
    loans = setting.loans
    if loans.max_quota_percent > 100 and (
        refused := loans.refusal(trace.lost_periods * trace.period_us / 1e6)
    ):
        advice = advice._replace(wants_burst=True, max_quota_percent=loans.max_quota_percent, refused=refused)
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
    is_enough = percent <= loans.max_quota_percent
    # Even with enough it runs dry between two top-ups, which the kernel counts as throttling.
    if is_enough and loans.lend_by == "top-up" and loans.borrowed_s and not advice.refused:
        return advice
    # More of what it did not get would change nothing.
    if is_enough or advice.refused or (loans.max_quota_percent > 100 and not loans.was_lent):
        reason, percent = advice.refused or "not_lent", loans.max_quota_percent
    else:
        reason = "long_spikes" if setting.can_burst else "no_kernel_burst"
    return advice._replace(verdict="scaling", reason=reason, wants_burst=True, max_quota_percent=percent)


def _in_force(trace: Trace, setting: Setting) -> Advice:
    """Keeps what is doing good, so that following new advice does not undo the old."""
    was_raised = setting.loans.was_lent and setting.loans.max_quota_percent > 100
    if trace.bursts is None:
        pairs = map(sum, zip(trace.used_us, trace.used_us[1:]))
        used_burst = max(pairs, default=0) > setting.limit_us
    else:
        used_burst = trace.bursts > 0
    helped = was_raised or (used_burst and setting.burst_us > 0)
    return Advice("fine", "helped", helped, setting.loans.max_quota_percent if was_raised else None)


def _unthrottled(trace: Trace, setting: Setting, load: float) -> Advice:
    advice = _in_force(trace, setting)
    if load > 1.05:
        suggested = _millicores(load * setting.limit_us / trace.period_us, trace, setting)
        return advice._replace(verdict="limit", reason="borrowing", suggested_limit_millicores=suggested)
    if load >= _FULL_LOAD and setting.language in _SELF_CAPPING and setting.limit_us >= trace.period_us:
        suggested = _millicores(0, trace, setting)
        return advice._replace(verdict="limit", reason="self_capped", suggested_limit_millicores=suggested)
    if advice.wants_burst:
        return advice
    if trace.lost_periods:
        return Advice("fine", "rarely_throttled")
    return Advice("fine", "idle" if load < _IDLE_LOAD else "not_throttled")


def _max_quota_percent(demand: Demand, setting: Setting, tolerated: float) -> float:
    # Burst stays within the base quota while the quota is raised.
    burst = setting.limit_us if setting.can_burst else 0
    for percent in QUOTA_STEPS:
        quota = setting.limit_us * percent / 100 / HEADROOM
        if throttled_periods(demand.per_period_us, quota, burst) <= tolerated:
            return percent
    return MAX_QUOTA_PERCENT


def _threads(trace: Trace, setting: Setting) -> int:
    """In a period that is throttled to its end, quota and throttled time add up to what was wanted."""
    wanted_us = trace.peak_throttled_us + setting.limit_us + setting.loans.largest_cpus * trace.period_us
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
    wanted = max(min(cpus * HEADROOM, setting.node_cpus), limit * HEADROOM)
    return math.ceil(wanted * 20) * 50
