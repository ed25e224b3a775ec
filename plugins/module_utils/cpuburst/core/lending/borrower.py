"""What one container uses, wants and has spent. CPU is counted in CPUs, and over time in CPU seconds."""

from __future__ import annotations

import math
from typing import NamedTuple

# A loan outlasts the gaps in a train of spikes.
QUIET_S = 10.0
# Using this much of what it may have, for this long, counts as wanting more: Go 1.25 caps itself.
NEAR_LIMIT, _NEAR_LIMIT_FOR_S = 0.9, 0.5
# Long enough for Go to notice a larger quota, which it reads once a second.
_NEED_LASTS_S = 2.0
_NEED_OVER_USE = 1.2
# Once spent, a budget must refill this far, or the loan would flap at the bottom of it.
_BUDGET_RESUMES_AT = 0.25
_REPAID_OVER_S = 4.0
_BETWEEN_LOOKS_S = 0.1


class Terms(NamedTuple):
    limit: float
    most: float  # Its limit and its loan together.
    budget_s: float | None = None
    namespace: str = ""
    namespace_cap: float = math.inf
    priority: str = "normal"
    lend_by: str = "raise"
    # A start-up boost draws on no budget, and goes on above the node's threshold.
    starting: bool = False
    period_s: float = 0.1

    @property
    def largest_loan(self) -> float:
        return self.most - self.limit

    @property
    def budget(self) -> float:
        return math.inf if self.budget_s is None else self.budget_s * self.largest_loan


class Sample(NamedTuple):
    seconds: float
    used: float
    throttled: bool


class Borrower(NamedTuple):
    loan: float = 0
    # The loan that its recent use calls for, and since when it has called for less.
    need: float = 0
    need_age_s: float = 0
    wants_more: bool = False
    near_limit_s: float = 0
    quiet_s: float = QUIET_S
    spent: float = 0
    exhausted: bool = False
    unused: float = 0
    overdrawn: float = 0  # CPU seconds that it has used beyond a share of a full node.

    @property
    def is_active(self) -> bool:
        return self.quiet_s < QUIET_S

    @property
    def is_idle(self) -> bool:
        """Whether there is nothing to remember."""
        return not (self.is_active or self.loan or self.spent or self.near_limit_s)


def just_started(borrower: Borrower, terms: Terms) -> Borrower:
    """It need not be throttled first."""
    return borrower._replace(need=terms.largest_loan, need_age_s=0, quiet_s=0)


def borrowed(borrower: Borrower, terms: Terms, sample: Sample) -> float:
    """Without a loan, use beyond the limit is kernel burst, which is the container's own."""
    return max(0, sample.used - terms.limit * sample.seconds - borrower.unused) if borrower.loan else 0


def observe_borrower(borrower: Borrower, terms: Terms, sample: Sample) -> Borrower:
    use = sample.used / sample.seconds
    is_near = use >= NEAR_LIMIT * (terms.limit + borrower.loan)
    near_limit_s = borrower.near_limit_s + (sample.seconds if is_near else -sample.seconds)
    near_limit_s = min(max(near_limit_s, 0), _NEAR_LIMIT_FOR_S)
    # Between two top-ups even a container that has enough is throttled now and then.
    is_held = sample.throttled and (is_near or not borrower.loan or terms.lend_by == "raise")
    wants_more = is_held or near_limit_s >= _NEAR_LIMIT_FOR_S

    need = terms.largest_loan if wants_more else max(use * _NEED_OVER_USE - terms.limit, 0)
    need_age_s = borrower.need_age_s + sample.seconds
    if need >= borrower.need or need_age_s >= _NEED_LASTS_S:
        need_age_s = 0
    else:
        need = borrower.need
    # A container over its limit is living on its burst, which lasts less than two periods.
    is_busy = wants_more or use > terms.limit * (NEAR_LIMIT if borrower.loan else 1)
    quiet_s = 0 if is_busy else borrower.quiet_s + sample.seconds
    spent, exhausted = _spend(borrower, terms, sample)
    unused = borrower.unused + terms.limit * sample.seconds - sample.used
    # Our looks are not in step with the kernel's periods, so one period's unused limit is carried over.
    unused = min(max(unused, 0), terms.limit * max(terms.period_s, _BETWEEN_LOOKS_S))
    overdrawn = _overdrawn(borrower, terms, sample)
    return Borrower(
        borrower.loan,
        need,
        need_age_s,
        wants_more,
        near_limit_s,
        quiet_s,
        spent,
        exhausted,
        unused,
        overdrawn,
    )


def raise_for(borrower: Borrower, terms: Terms, loan: float) -> float:
    """Each write of a quota also refills it, so on a full node a raise is metered on use too."""
    return max(loan - borrower.overdrawn / _REPAID_OVER_S, loan / 2) if loan < terms.largest_loan else loan


def _overdrawn(borrower: Borrower, terms: Terms, sample: Sample) -> float:
    if not 0 < borrower.loan < terms.largest_loan:
        return 0
    overdrawn = borrower.overdrawn + sample.used - (terms.limit + borrower.loan) * sample.seconds
    return min(max(overdrawn, 0), terms.largest_loan)


def _spend(borrower: Borrower, terms: Terms, sample: Sample) -> tuple[float, bool]:
    if terms.starting:
        return borrower.spent, borrower.exhausted
    if terms.budget_s is None:
        return 0, False
    # Burst counts too, or a container that saves and spends its own quota would refill the budget.
    spent = borrower.spent + sample.used - terms.limit * sample.seconds
    # It stays in debt for what it took before we looked, and a budget that shrinks forgives nothing.
    spent = min(max(spent, 0), max(terms.budget + terms.largest_loan, borrower.spent))
    return spent, spent >= terms.budget * (1 - _BUDGET_RESUMES_AT if borrower.exhausted else 1)
