"""When a container is due a top-up.

Writing a cgroup's burst again refills one quota. That may be lost on a full bucket, and may also forgive
some overrun, so top-ups are metered on what the container has used, and are never counted.
"""

from __future__ import annotations

import math
from typing import NamedTuple

from .borrower import NEAR_LIMIT, Sample, Terms

_SHORTEST_INTERVAL_S, _LONGEST_INTERVAL_S = 0.005, 0.05
# So many top-ups within this time should add at least half of the limit.
_TRIAL_S, _TRIAL_TOP_UPS = 2.0, 10


class Allowance(NamedTuple):
    limit: float  # In CPUs, as is the loan.
    loan: float
    period_s: float
    burst_s: float = 0

    @property
    def quota_s(self) -> float:
        return self.limit * self.period_s

    @property
    def interval_s(self) -> float:
        """Between two looks: less than quota and burst last, and often enough to deliver the loan."""
        lasts_s = min((self.quota_s + self.burst_s) / (self.limit + self.loan), self.quota_s / self.loan)
        return min(max(0.75 * lasts_s, _SHORTEST_INTERVAL_S), _LONGEST_INTERVAL_S)


class Trial(NamedTuple):
    """The refill is a side effect that no kernel promises, so we keep checking it."""

    seconds: float = 0
    used: float = 0
    throttled_periods: int = 0
    top_ups: int = 0


class Meter(NamedTuple):
    credit: float = 0  # CPU seconds that it might have used, and has not.
    # A new loan's first top-up is due at once.
    since_top_up: float = math.inf  # CPU seconds.
    is_draining: bool = True
    trial: Trial = Trial()
    has_failed: bool = False


def deliverable_loan(terms: Terms) -> float:
    """A look brings one quota at most."""
    return terms.limit * terms.period_s / _SHORTEST_INTERVAL_S if terms.lend_by == "top-up" else math.inf


def measure(meter: Meter, allowance: Allowance, sample: Sample) -> Meter:
    allowed = allowance.limit + allowance.loan
    # Enough to even out the periods, and no store for later.
    credit = min(meter.credit + allowed * sample.seconds - sample.used, allowed * allowance.period_s)
    is_draining = sample.throttled or sample.used > NEAR_LIMIT * allowance.limit * sample.seconds
    old = meter.trial
    trial = Trial(
        old.seconds + sample.seconds,
        old.used + sample.used,
        old.throttled_periods + sample.throttled,
        old.top_ups,
    )
    has_failed = meter.has_failed
    if trial.seconds >= _TRIAL_S:
        has_failed, trial = _did_nothing(trial, allowance), Trial()
    return Meter(
        credit, meter.since_top_up + sample.used, meter.is_draining or is_draining, trial, has_failed
    )


def is_due(meter: Meter, allowance: Allowance) -> bool:
    return meter.is_draining and meter.credit >= 0 and meter.since_top_up >= allowance.quota_s / 3


def topped_up(meter: Meter) -> Meter:
    trial = meter.trial._replace(top_ups=meter.trial.top_ups + 1)
    return Meter(meter.credit, 0, False, trial, meter.has_failed)


def _did_nothing(trial: Trial, allowance: Allowance) -> bool:
    # A container that waits for a CPU gains nothing either, but is not throttled.
    was_throttled = trial.throttled_periods >= 0.8 * trial.seconds / allowance.period_s
    gained = trial.used / trial.seconds - allowance.limit
    should_gain = trial.top_ups >= _TRIAL_TOP_UPS and allowance.loan >= allowance.limit / 4
    return should_gain and was_throttled and gained < allowance.limit / 20
