"""The smallest limit that would have served, and the requests that it frees. Pure.

Each trace is replayed under lower limits. A workload then needs what its neediest trace did.
"""

from __future__ import annotations

import heapq
import math
from collections.abc import Mapping, Sequence
from typing import Any, Callable, NamedTuple

from .duration import DAY_S, seconds_in
from .trace import Trace, rebuild, throttled_periods
from .verdict import HEADROOM, LEAST_SECONDS, Advice, Setting, savings_us, threads_wanted

_STEP, _LEAST = 50, 100  # Millicores.
# The kernel hands quota to each CPU in slices of this size, and the rest of one can lie unused.
_SLICE_US = 5000
# Top-ups give back at most this many times a limit.
_MOST_TOP_UPS = 20
# Periods that hold no more than this share of the work may wait for a loan, as p99 does not see them.
_RARE_WORK = 0.005
# A trace can begin with its savings partly spent.
_SAVINGS_LEFT = 0.5
# A smaller cut is not worth a rollout.
_WORTH_LOWERING = 0.8
# The clock and the readings round, which must not make a sample of one day too short.
_SLACK_S = 10


class Replay(NamedTuple):
    """The limits that would have served one trace. None where it has nothing to tell."""

    replay_millicores: int | None = None  # With full burst, if the kernel has burst.
    replay_with_loans_millicores: int | None = None  # The same, if it cannot count on loans.
    may_borrow: bool = False


def replay(trace: Trace, setting: Setting, advice: Advice) -> Replay:
    if advice.suggested_limit_millicores:
        return Replay(advice.suggested_limit_millicores, advice.suggested_limit_millicores)
    alone = _least_limit(trace, setting, borrows=False)
    loans = setting.loans
    was_refused = loans.refused_s or loans.node_refusal in ("node_busy", "disabled")
    if was_refused or setting.is_rationed or not (setting.can_burst and setting.can_scale):
        return Replay(alone, alone)
    # Its rule will give it the old limit while it starts.
    boost_s = advice.startup_s or setting.lending.startup_s
    left_s = 0 if setting.age_s is None else max(boost_s - setting.age_s, 0)
    running = trace.after(math.ceil(left_s * 1e6 / trace.slot_us))
    return Replay(alone, _least_limit(running, setting, borrows=True), may_borrow=True)


def _least_limit(trace: Trace, setting: Setting, *, borrows: bool) -> int | None:
    if trace.seconds < LEAST_SECONDS:
        return None
    demand = rebuild(trace, threads_wanted(trace, setting)).per_period_us
    peak = max(demand)

    def quota_us(millicores: int) -> float:
        return (millicores * trace.period_us / 1000 - _SLICE_US) / HEADROOM

    def saved_us(quota: float) -> float:
        if borrows:
            return _SAVINGS_LEFT * savings_us(quota, trace.period_us)
        return quota if setting.can_burst else 0

    def serves(millicores: int) -> bool:
        quota = quota_us(millicores)
        return quota >= peak or not throttled_periods(demand, quota, saved_us(quota))

    limit = setting.limit_us * 1000 / trace.period_us
    least = max(
        _LEAST, limit / _MOST_TOP_UPS, _keeps_its_threads(setting.language, limit, peak / trace.period_us)
    )
    # A loan takes up to a period to come. Until then it has one quota and one saved quota.
    first_period = _usual_peak(demand) if borrows else peak
    least = max(least, _millicores_for(first_period / 2, trace))
    return _first(serves, least, max(least, _millicores_for(peak, trace)))


def _millicores_for(demand_us: float, trace: Trace) -> float:
    return (demand_us * HEADROOM + _SLICE_US) * 1000 / trace.period_us


def _usual_peak(demand_us: Sequence[float]) -> float:
    room = _RARE_WORK * sum(demand_us)
    for peak in heapq.nlargest(math.ceil(_RARE_WORK * len(demand_us)), demand_us):
        if (room := room - peak) < 0:
            break
    return peak


def _keeps_its_threads(language: str | None, limit: float, peak_cpus: float) -> float:
    """These runtimes size themselves by the limit. With one thread, a JVM also changes its collector."""
    needed = max(math.ceil(peak_cpus), 2)
    if language == "go-automaxprocs":
        threads = min(int(limit // 1000), needed)
        return threads * 1000 if threads > 1 else 0
    threads = min(math.ceil(limit / 1000), needed)
    if language in ("jvm", "dotnet") or (language == "go-1.25" and threads > 2):
        return (threads - 1) * 1000 + 1
    return 0


def _first(serves: Callable[[int], bool], least: float, enough: float) -> int:
    low, high = math.ceil(least / _STEP), math.ceil(enough / _STEP)
    # Most often the least will do.
    middle = low
    while low < high:
        low, high = (low, middle) if serves(middle * _STEP) else (middle + 1, high)
        middle = (low + high) // 2
    return low * _STEP


class Sizing(NamedTuple):
    """Of a workload."""

    seen_s: int
    enough_limit_millicores: int | None = None
    can_lower_limit: bool = False
    freed_millicores: int | None = None  # Of its running replicas' requests, where those are known.
    # The `max_quota` and `startup_quota` that go with the lower limit, and give back the old one.
    loan_millicores: int | None = None


def size(rows: Sequence[Mapping[str, Any]], advice: Mapping[str, Any], least_seen_s: float = DAY_S) -> Sizing:
    """`rows` are all that was seen of one workload's container, and `advice` is what it is told."""
    seen_s = seconds_in(span for row in rows for span in row["seen"])
    alone, with_loans = (max(row[key] or 0 for row in rows) for key in Replay._fields[:2])
    if seen_s < least_seen_s - _SLACK_S or not with_loans:
        return Sizing(seen_s)
    running = [row for row in rows if row["running"]]
    limits = [row["limit_millicores"] or 0 for row in running]
    if advice["verdict"] != "fine" or with_loans > _WORTH_LOWERING * min(limits, default=0):
        # The replay lends up to twice the limit.
        return Sizing(seen_s, with_loans if (advice["max_quota_percent"] or 0) >= 200 else alone)
    freed = [
        max(row["request_millicores"] - with_loans, 0) * row["running"]
        for row in running
        if row["request_millicores"] is not None
    ]
    loan = max(*limits, 2 * with_loans) if any(row["may_borrow"] for row in rows) else None
    return Sizing(seen_s, with_loans, True, sum(freed) if freed else None, loan)
