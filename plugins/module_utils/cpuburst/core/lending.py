"""How much quota to lend: pure functions of samples and time. CPU is counted in cores."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import NamedTuple

# A loan outlasts the gaps in a train of spikes.
QUIET_S = 10.0
# Once spent, a budget must refill this far, or the quota would flap at the bottom of it.
_BUDGET_RESUMES_AT = 0.25

_NODE_WINDOW_S = 1.0
_REOPEN_BELOW, _REOPEN_AFTER_S = 0.8, 3.0
# Idle CPU is noisy; a loan follows it only in steps of this share of the loan.
_LOAN_STEP = 0.2
# Loans made before any throttling leave the rest of the idle CPU to those who are throttled.
_EARLY_SHARE = 0.5


class Terms(NamedTuple):
    base: float
    most: float
    budget_s: float | None

    @property
    def budget(self) -> float:
        """In core-seconds."""
        return math.inf if self.budget_s is None else self.budget_s * (self.most - self.base)


class Sample(NamedTuple):
    seconds: float
    used: float  # Core-seconds.
    throttled: bool


class Borrower(NamedTuple):
    lent: float = 0
    throttled: bool = False
    quiet_s: float = 0
    spent: float = 0
    exhausted: bool = False
    over_limit: bool = False


class NodeLoad(NamedTuple):
    # Seconds, and core-seconds used without counting what was borrowed.
    window: tuple[tuple[float, float], ...] = ()
    open: bool = False
    calm_s: float = math.inf

    @property
    def seconds(self) -> float:
        return sum(seconds for seconds, _used in self.window)

    @property
    def cores(self) -> float:
        return sum(used for _seconds, used in self.window) / self.seconds if self.window else 0


def borrowed(borrower: Borrower, terms: Terms, sample: Sample) -> float:
    return max(0, sample.used - terms.base * sample.seconds) if borrower.lent else 0


def observe_borrower(borrower: Borrower, terms: Terms, sample: Sample) -> Borrower:
    over_base = sample.used - terms.base * sample.seconds
    # Use beyond the limit drains the budget only while it is borrowed; kernel burst is the container's own.
    spent = min(max(borrower.spent + (over_base if borrower.lent else min(over_base, 0)), 0), terms.budget)
    threshold = terms.budget * (1 - _BUDGET_RESUMES_AT) if borrower.exhausted else terms.budget
    quiet_s = 0 if sample.throttled or over_base > 0 else borrower.quiet_s + sample.seconds
    exhausted = spent >= threshold
    lent = 0 if exhausted or quiet_s >= QUIET_S else min(borrower.lent, terms.most - terms.base)
    return Borrower(lent, sample.throttled, quiet_s, spent if terms.budget_s else 0, exhausted, over_base > 0)


def observe_node(load: NodeLoad, seconds: float, used: float, threshold: float) -> NodeLoad:
    """`used` leaves out borrowed CPU, so that our own loans cannot close the node."""
    window = (*load.window, (seconds, max(used, 0)))
    while sum(seconds for seconds, _used in window[1:]) >= _NODE_WINDOW_S:
        window = window[1:]
    load = load._replace(window=window)
    if load.seconds < _NODE_WINDOW_S:
        return load
    if load.cores > threshold:
        return load._replace(open=False, calm_s=0)
    if load.open or load.calm_s == math.inf:
        return load._replace(open=True)
    calm_s = load.calm_s + seconds if load.cores < threshold * _REOPEN_BELOW else 0
    return load._replace(open=calm_s >= _REOPEN_AFTER_S, calm_s=calm_s)


def lend(
    borrowers: Mapping[str, Borrower], terms: Mapping[str, Terms], load: NodeLoad, node_cores: float
) -> dict[str, float]:
    """The loan of everyone who has or wants one. A throttled container gets all that it may have, at once."""
    if not load.open:
        return {key: 0 for key, borrower in borrowers.items() if borrower.lent}
    idle = max(node_cores - load.cores, 0)
    loans = {key: borrower.lent for key, borrower in borrowers.items() if borrower.lent}
    total = sum(loans.values())
    if total > idle * (1 + _LOAN_STEP):
        return {key: lent * idle / total for key, lent in loans.items()}

    able = {key: borrower for key, borrower in borrowers.items() if not borrower.exhausted}
    _share_out(idle, [key for key, borrower in able.items() if borrower.throttled], terms, loans)
    # A container over its limit is living on its burst, which lasts less than two periods.
    early = [key for key, borrower in able.items() if borrower.over_limit and key not in loans]
    _share_out(idle * _EARLY_SHARE, early, terms, loans)
    return loans


def _share_out(pool: float, wanting: list[str], terms: Mapping[str, Terms], loans: dict[str, float]) -> None:
    spare = max(pool - sum(loans.values()), 0)
    # Smallest wish first, so that what it leaves of an equal share goes to the larger ones.
    wishes = sorted((terms[key].most - terms[key].base - loans.get(key, 0), key) for key in wanting)
    for served, (wish, key) in enumerate(wishes):
        more = min(wish, spare / (len(wishes) - served))
        if more > 0 and (more == wish or more > _LOAN_STEP * max(loans.get(key, 0), terms[key].base)):
            loans[key] = min(loans.get(key, 0) + more, terms[key].most - terms[key].base)
            spare -= more
