"""What a verdict is reached from, and what it says."""

from __future__ import annotations

from typing import NamedTuple

from ..policy.values import MAX_QUOTA_PERCENT
from .loans import Loans

# Most pressing first.
VERDICTS = ("limit", "scaling", "burst", "startup", "fine")

HEADROOM = 1.25
QUOTA_STEPS = (150, 200, 250, 300, 400, 500, 600, 800, 1000, 1500, 2000, 3000, 5000, MAX_QUOTA_PERCENT)


class Setting(NamedTuple):
    """What was in force while we sampled, and what the node could offer."""

    limit_us: int
    node_cpus: int
    can_burst: bool = True
    can_scale: bool = True
    burst_us: int = 0
    # At every level that has a quota.
    has_full_burst: bool = False
    loans: Loans = Loans()
    language: str | None = None
    # When the trace began. None if that is unknown, or if it has had another limit since it started.
    age_s: float | None = None
    has_ended: bool = False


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
