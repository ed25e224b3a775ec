"""The advice for one trace: for the start, for the time after it, and on how to lend. Pure."""

from __future__ import annotations

import math

from .loans import Loans
from .running import judge_running
from .start import YOUNG_S, Start, find_start
from .trace import Trace
from .verdict import HEADROOM, QUOTA_STEPS, Advice, Setting

_STARTUP_STEP_S, _MOST_STARTUP_PERCENT = 30, 1000
# The CPUs that a start wanted are an estimate, which should not tip it over a step.
_NEARLY = 0.95
# Those that read their quota once must not see it raised. Go 1.25 keeps reading it, and would use no top-up.
_LEND_BY = dict.fromkeys(("jvm", "dotnet", "nodejs", "go-automaxprocs"), "top-up") | {"go-1.25": "raise"}
# These compile their code as they start.
_SLOW_STARTERS = ("jvm", "dotnet", "nodejs")


def classify(trace: Trace, setting: Setting) -> Advice:
    start = find_start(trace, setting.limit_us, setting.age_s, setting.has_ended)
    slots = start.slots if start else 0
    if setting.loans.startup_quota_percent > 100 and setting.age_s is not None:
        # What it does under a boost says nothing about its limit.
        slots = max(slots, math.ceil((setting.loans.startup_s - setting.age_s) * 1e6 / trace.slot_us))
    advice = _for_start(judge_running(trace.after(slots), setting), start, trace, setting)
    if advice.verdict == "limit" and not slots and setting.age_s is not None:
        advice = advice._replace(may_be_starting=setting.age_s + trace.seconds <= YOUNG_S)
    return _with_terms(advice, setting)


def _for_start(advice: Advice, start: Start | None, trace: Trace, setting: Setting) -> Advice:
    loans = setting.loans
    has_boost = loans.startup_quota_percent > 100
    if has_boost:
        advice = advice._replace(startup_quota_percent=loans.startup_quota_percent, startup_s=loans.startup_s)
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
    startup_s = max(math.ceil(length_s * HEADROOM / _STARTUP_STEP_S) * _STARTUP_STEP_S, Loans().startup_s)
    if not has_boost:
        reason = "slow_start" if start.length_s else "likely_slow_start"
        wanted = min(start.cpus_wanted, setting.node_cpus) * 100 * trace.period_us / setting.limit_us
        steps = (step for step in QUOTA_STEPS if step >= min(_NEARLY * wanted, _MOST_STARTUP_PERCENT))
        advice = advice._replace(startup_quota_percent=next(steps), startup_s=startup_s)
    elif start.slots and (refused := loans.refusal(start.slots * trace.slot_us / 1e6, of_boost=True)):
        reason, advice = refused, advice._replace(refused=advice.refused or refused)
    elif length_s > loans.startup_s:
        reason, advice = "boost_too_short", advice._replace(startup_s=startup_s)
    else:
        return advice
    return advice._replace(verdict="startup", reason=reason) if advice.verdict == "fine" else advice


def _with_terms(advice: Advice, setting: Setting) -> Advice:
    loans = setting.loans
    if advice.max_quota_percent:
        lend_by = _LEND_BY.get(setting.language or "") if setting.can_burst else None
        # Top-ups are nobody's default, so someone chose them.
        if loans.lend_by == "top-up" and (lend_by is None or advice.verdict == "fine"):
            lend_by = "top-up"
        advice = advice._replace(quota_budget_s=loans.budget_s, lend_by=lend_by)
    if (advice.max_quota_percent or advice.startup_quota_percent) and loans.priority != "normal":
        advice = advice._replace(priority=loans.priority)
    return advice
