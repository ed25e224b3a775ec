"""The advice for one trace: for the container's start, for the time after it, and on how to lend.

Pure. docs/development/advice.md explains the steps and the evidence.
"""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from typing import NamedTuple

from ..lending.model import SAVINGS_S
from ..node.host.container_processes import SIZING_THEMSELVES
from ..policy.schema import LendingPolicy
from ..policy.values import MAX_QUOTA_PERCENT
from .trace import Demand, Trace, rebuild, throttled_periods

# A refusal is the cause of the throttling if it lasted for this share of it.
_EXPLAINS = 0.5

# Most pressing first.
VERDICTS = ("limit", "scaling", "burst", "startup", "fine")

HEADROOM = 1.25
QUOTA_STEPS = (150, 200, 250, 300, 400, 500, 600, 800, 1000, 1500, 2000, 3000, 5000, MAX_QUOTA_PERCENT)

# No start is taken to last longer.
YOUNG_S = 300
# A shorter wait is not worth a rule.
_LEAST_THROTTLED_S = 5
# A start has ended once the container has stayed within its limit for this long.
_CALM_S = 5
# In a start, at least this share of the periods is throttled. Spikes have gaps.
_DENSE = 0.5

_STARTUP_STEP_S, _MOST_STARTUP_PERCENT = 30, 1000
# The CPUs that a start wanted are an estimate, which should not tip it over a step.
_NEARLY = 0.95
# These compile their code as they start.
_SLOW_STARTERS = ("jvm", "dotnet", "nodejs")

LEAST_SECONDS = 4
_RARE_PERIODS, _RARE_SHARE = 2, 0.005
_IDLE_LOAD, _FULL_LOAD = 0.02, 0.9
_LONGEST_SPIKE_S = 30
# A remedy counts if it leaves no more than this share of the throttling.
_LEFT_OVER = 0.1
# These run no more threads than their quota has CPUs.
_SELF_CAPPING = ("go-1.25", "go-automaxprocs")


class Loans(NamedTuple):
    """What a container got, or was refused, while we sampled."""

    largest_cpus: float = 0
    borrowed_s: float = 0
    # By the agent's reason.
    refused_s: Mapping[str, float] = {}
    # Why the node lends nothing at all, for where the agent's accounts do not say.
    node_refusal: str | None = None
    # Whether it is above `sustained_ceiling`.
    only_spikes: bool = False

    @property
    def was_lent(self) -> bool:
        return bool(self.largest_cpus or self.borrowed_s)

    def refusal(
        self, throttled_s: float, *, of_boost: bool = False, is_sustained: bool = False
    ) -> str | None:
        if self.refused_s and sum(self.refused_s.values()) >= _EXPLAINS * throttled_s:
            return max(self.refused_s, key=self.refused_s.__getitem__)
        if self.node_refusal is None and is_sustained and self.only_spikes:
            return "node_busy"
        # A start-up boost goes on above the node's threshold.
        return None if of_boost and self.node_refusal == "node_busy" else self.node_refusal


class Setting(NamedTuple):
    """What was in force while we sampled, and what the node could offer."""

    limit_us: int
    node_cpus: int
    can_burst: bool = True
    can_scale: bool = True
    burst_us: int = 0
    # At every level that has a quota.
    has_full_burst: bool = False
    lending: LendingPolicy = LendingPolicy()
    loans: Loans = Loans()
    language: str | None = None
    # When the trace began. None if that is unknown, or if it has had another limit since it started.
    age_s: float | None = None
    has_ended: bool = False
    # Whether a budget or its namespace's cap can leave it without a loan.
    is_rationed: bool = False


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
    # The rule's other keys; None for one that it does not need.
    quota_budget_s: float | None = None
    lend_by: str | None = None
    priority: str | None = None
    startup_quota_percent: float | None = None
    startup_s: float | None = None
    # Why a loan that its rule allows did not come.
    refused: str | None = None
    # How long its start took, if that is known, and for how much of it it was throttled.
    start_length_s: float | None = None
    start_throttled_s: float | None = None
    may_be_starting: bool = False
    # Whether it needs sustained loans, which a node gives only up to `sustained_ceiling`.
    outlasts_savings: bool = False


class Start(NamedTuple):
    # From the container's first instruction. None where its counters cannot tell when it was throttled.
    length_s: float | None
    throttled_s: float
    cpus_wanted: float
    # The slots of the trace that belong to it.
    slots: int


def _find_start(trace: Trace, limit_us: int, age_s: float | None, has_ended: bool) -> Start | None:
    """A throttled start that is over. `age_s` is the container's age when the trace began."""
    if age_s is None:
        return None
    slot_s = trace.slot_us / 1e6
    calm = re.search(b"\0{%d}" % max(round(_CALM_S / slot_s), 1), trace.held)
    if not calm and not has_ended:
        return None
    slots = calm.start() if calm else len(trace.held)
    rest = trace.after(slots)
    periods, waited_us = trace.lost_periods - rest.lost_periods, trace.waited_us - rest.waited_us
    # A throttled period uses a whole quota. If they did not, the limit was lower then.
    if trace.earlier.used_us >= 0.9 * trace.earlier.periods * limit_us:
        periods, waited_us = periods + trace.earlier.periods, waited_us + trace.earlier.waited_us
    throttled_s, end_s = periods * trace.period_us / 1e6, age_s + slots * slot_s
    if not _LEAST_THROTTLED_S <= throttled_s <= YOUNG_S:
        return None
    cpus = (limit_us + waited_us / periods) / trace.period_us
    if end_s <= YOUNG_S and throttled_s >= _DENSE * end_s:
        return Start(end_s, throttled_s, cpus, slots)
    # Counters that stand still now. Had they moved, the same load could explain the past.
    return None if trace.lost_periods else Start(None, throttled_s, cpus, 0)


def classify(trace: Trace, setting: Setting) -> Advice:
    start = _find_start(trace, setting.limit_us, setting.age_s, setting.has_ended)
    slots = start.slots if start else 0
    if setting.lending.startup_quota_percent > 100 and setting.age_s is not None:
        # What it does under a boost says nothing about its limit.
        slots = max(slots, math.ceil((setting.lending.startup_s - setting.age_s) * 1e6 / trace.slot_us))
    advice = _for_start(_judge_running(trace.after(slots), setting), start, trace, setting)
    if advice.verdict == "limit" and not slots and setting.age_s is not None:
        advice = advice._replace(may_be_starting=setting.age_s + trace.seconds <= YOUNG_S)
    return _with_terms(advice, setting)


def _for_start(advice: Advice, start: Start | None, trace: Trace, setting: Setting) -> Advice:
    lending, loans = setting.lending, setting.loans
    has_boost = lending.startup_quota_percent > 100
    if has_boost:
        advice = advice._replace(
            startup_quota_percent=lending.startup_quota_percent, startup_s=lending.startup_s
        )
    if start is None:
        return advice
    # Old counters may be from before its burst or its loans, which are at work now.
    if start.length_s is None and (has_boost or advice.wants_burst):
        return advice
    advice = advice._replace(
        start_length_s=start.length_s and round(start.length_s), start_throttled_s=round(start.throttled_s)
    )
    is_young = setting.age_s is not None and setting.age_s <= YOUNG_S
    is_likely = start.length_s is not None or is_young or setting.language in _SLOW_STARTERS
    # A boost is made of top-ups, which are writes to the burst file.
    if not (is_likely and setting.can_burst and setting.can_scale):
        return advice._replace(reason="throttled_earlier") if advice.verdict == "fine" else advice

    length_s = start.length_s or start.throttled_s
    startup_s = max(
        math.ceil(length_s * HEADROOM / _STARTUP_STEP_S) * _STARTUP_STEP_S, LendingPolicy().startup_s
    )
    if not has_boost:
        reason = "slow_start" if start.length_s else "likely_slow_start"
        wanted = min(start.cpus_wanted, setting.node_cpus) * 100 * trace.period_us / setting.limit_us
        steps = (step for step in QUOTA_STEPS if step >= min(_NEARLY * wanted, _MOST_STARTUP_PERCENT))
        advice = advice._replace(startup_quota_percent=next(steps), startup_s=startup_s)
    elif start.slots and (refused := loans.refusal(start.slots * trace.slot_us / 1e6, of_boost=True)):
        reason, advice = refused, advice._replace(refused=advice.refused or refused)
    elif length_s > lending.startup_s:
        reason, advice = "boost_too_short", advice._replace(startup_s=startup_s)
    else:
        return advice
    return advice._replace(verdict="startup", reason=reason) if advice.verdict == "fine" else advice


def _with_terms(advice: Advice, setting: Setting) -> Advice:
    lending = setting.lending
    # The rule of a lowered limit must stay whole, also after a sample without a spike.
    if advice.startup_quota_percent and not advice.max_quota_percent and lending.max_quota_percent > 100:
        advice = advice._replace(max_quota_percent=lending.max_quota_percent)
    if advice.max_quota_percent:
        # `auto` suits each runtime, so any other way is someone's choice.
        lend_by = None if lending.lend_by == "auto" else lending.lend_by
        advice = advice._replace(quota_budget_s=lending.budget_s, lend_by=lend_by)
    if (advice.max_quota_percent or advice.startup_quota_percent) and lending.priority != "normal":
        advice = advice._replace(priority=lending.priority)
    return advice


def _judge_running(trace: Trace, setting: Setting) -> Advice:
    if trace.seconds < LEAST_SECONDS:
        return Advice("fine", "too_little_data")
    load = sum(trace.used_us) / trace.periods / setting.limit_us
    is_throttled = trace.lost_periods > max(_RARE_PERIODS, _RARE_SHARE * trace.periods)
    if not is_throttled:
        return _unthrottled(trace, setting, load)

    threads = threads_wanted(trace, setting)
    demand = rebuild(trace, threads)
    with_burst = throttled_periods(demand.per_period_us, setting.limit_us, setting.limit_us)
    longest_s = max((spike.held_slots for spike in demand.spikes), default=0) * trace.slot_us / 1e6
    savings = savings_us(setting.limit_us, trace.period_us)
    advice = _in_force(trace, setting)._replace(
        outlasts_savings=throttled_periods(demand.per_period_us, setting.limit_us, savings) > 0,
        spikes=len(demand.spikes),
        largest_spike_us=round(max((spike.work_us for spike in demand.spikes), default=0)),
        longest_throttled_s=round(longest_s, 1),
        throttled_periods_with_burst=with_burst if setting.can_burst else None,
    )
    lending, loans = setting.lending, setting.loans
    if lending.max_quota_percent > 100 and (
        refused := loans.refusal(
            trace.lost_periods * trace.period_us / 1e6, is_sustained=advice.outlasts_savings
        )
    ):
        advice = advice._replace(
            wants_burst=True, max_quota_percent=lending.max_quota_percent, refused=refused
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
    is_enough = percent <= lending.max_quota_percent
    # Even with enough it runs dry between two top-ups, which the kernel counts as throttling.
    tops_up = lending.lend_by == "top-up" or (
        lending.lend_by == "auto" and setting.language in SIZING_THEMSELVES
    )
    if is_enough and tops_up and loans.borrowed_s and not advice.refused:
        return advice
    # More of what it did not get would change nothing.
    if is_enough or advice.refused or (lending.max_quota_percent > 100 and not loans.was_lent):
        reason, percent = advice.refused or "not_lent", lending.max_quota_percent
    else:
        reason = "long_spikes" if setting.can_burst else "no_kernel_burst"
    return advice._replace(verdict="scaling", reason=reason, wants_burst=True, max_quota_percent=percent)


def _in_force(trace: Trace, setting: Setting) -> Advice:
    """Keeps what is doing good, so that following new advice does not undo the old."""
    was_raised = setting.loans.was_lent and setting.lending.max_quota_percent > 100
    if trace.bursts is None:
        pairs = map(sum, zip(trace.used_us, trace.used_us[1:]))
        used_burst = max(pairs, default=0) > setting.limit_us
    else:
        used_burst = trace.bursts > 0
    helped = was_raised or (used_burst and setting.burst_us > 0)
    return Advice("fine", "helped", helped, setting.lending.max_quota_percent if was_raised else None)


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


def savings_us(quota_us: float, period_us: int) -> float:
    """What a container can save of its limit, and borrow back as a spike."""
    return quota_us * SAVINGS_S * 1e6 / period_us


def threads_wanted(trace: Trace, setting: Setting) -> int:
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
