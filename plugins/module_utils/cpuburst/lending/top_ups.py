"""Which borrowers are due a top-up.

Writing a cgroup's burst again refills one quota. That may be lost on a full bucket, and may also forgive
some overrun, so top-ups are metered on what the container has used, and are never counted.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Mapping

from ..policy.values import PRIORITIES
from .model import NEAR_LIMIT, Borrower, Lending, Meter, Samples, Terms, Trial, Usage

# For the whole node: at each write the kernel checks every cgroup, and locks every CPU's run queue.
_MOST_WRITES_A_SECOND, _MOST_LOCKS_A_SECOND = 1000, 64_000
_WRITES_SAVED_FOR_S = 0.05
_WRITES_OF_A_TOP_UP = 3  # At most.
_SHORTEST_INTERVAL_S, _LONGEST_INTERVAL_S = 0.005, 0.05
# So many top-ups within this time should add at least half of the limit.
_TRIAL_S, _TRIAL_TOP_UPS = 2.0, 10

TopUps = Mapping[str, tuple[str, ...]]  # By borrower: the cgroups to write.


def top_ups_due(lending: Lending, samples: Samples, now: float) -> tuple[Lending, TopUps]:
    """As many as the node has writes for."""
    meters, seconds = dict(lending.meters), now - lending.stepped_at
    last_turn = max((meter.turn for meter in meters.values()), default=0)
    for turn, key in enumerate(samples.topped_up, last_turn + 1):
        if key in meters:
            meters[key] = topped_up(meters[key], turn)
    rate = most_writes_a_second(lending.cpus)
    writes_left = lending.writes_left - len(cgroups_of(samples.topped_up)) + rate * seconds
    writes_left = min(writes_left, max(rate * _WRITES_SAVED_FOR_S, _WRITES_OF_A_TOP_UP))

    due = []
    for key, meter in meters.items():
        terms, usage = lending.borrowers[key].terms, samples.metered.get(key) or Usage(seconds, 0, False)
        meter = meters[key] = measure(meter, terms, lending.account(key).loan_cpus, usage)
        if is_due(meter, terms):
            due.append(key)

    top_ups, short = {}, set(lending.short_of_writes)
    writes: set[str] = set()
    for key in _in_turns(due, lending, meters) if len(due) > 1 else due:
        levels = lending.borrowers[key].levels
        if len(writes.union(levels)) > writes_left:
            short.add(key)
        else:
            writes.update(levels)
            top_ups[key] = levels
    return lending._replace(meters=meters, writes_left=writes_left, short_of_writes=frozenset(short)), top_ups


def _in_turns(due: list[str], lending: Lending, meters: Mapping[str, Meter]) -> list[str]:
    """By priority, and spikes first. Then the namespaces take turns, and within each the containers."""
    last_turns: dict[str, int] = {}
    places: dict[str, int] = defaultdict(int)
    for key, meter in meters.items():
        namespace = lending.borrowers[key].terms.namespace
        last_turns[namespace] = max(last_turns.get(namespace, 0), meter.turn)
    ranks = {}
    for key in sorted(due, key=lambda key: meters[key].turn):
        terms = lending.borrowers[key].terms
        places[terms.namespace] += 1
        rank = -PRIORITIES.index(terms.priority), lending.is_sustained(key)
        ranks[key] = *rank, places[terms.namespace], last_turns[terms.namespace]
    return sorted(ranks, key=ranks.__getitem__)


def most_writes_a_second(cpus: int) -> float:
    return min(_MOST_WRITES_A_SECOND, _MOST_LOCKS_A_SECOND / cpus)


def writes_per_cpu(borrower: Borrower) -> float:
    """The writes a second that a loan of one CPU takes."""
    return len(borrower.levels) / borrower.terms.quota_s if borrower.terms.lend_by == "top-up" else 0


def cgroups_of(top_ups: TopUps) -> list[str]:
    """A pod's is written once for all of its containers."""
    return list(dict.fromkeys(cgroup for levels in top_ups.values() for cgroup in levels))


def deliverable_loan(terms: Terms) -> float:
    """A look brings one quota at most."""
    return terms.quota_s / _SHORTEST_INTERVAL_S if terms.lend_by == "top-up" else math.inf


def between_looks_s(terms: Terms, loan: float) -> float:
    """Less than quota and burst last, and often enough to deliver the loan."""
    lasts_s = min(terms.reserve_s / (terms.limit + loan), terms.quota_s / loan)
    return min(max(0.75 * lasts_s, _SHORTEST_INTERVAL_S), _LONGEST_INTERVAL_S)


def new_meter(terms: Terms, loan: float, has_burst: bool) -> Meter:
    """Like a raise, it brings one period's quota at once, as far as max_quota has room for that."""
    return Meter(
        credit=min(terms.limit + loan, terms.largest_loan - loan) * terms.period_s, has_failed=not has_burst
    )


def measure(meter: Meter, terms: Terms, loan: float, usage: Usage) -> Meter:
    allowed = terms.limit + loan
    # Enough to even out the periods, and no store for later.
    credit = min(meter.credit + allowed * usage.seconds - usage.used, terms.most * terms.period_s)
    is_draining = (
        meter.is_draining or usage.throttled or usage.used > NEAR_LIMIT * terms.limit * usage.seconds
    )
    old = meter.trial
    trial = Trial(
        old.seconds + usage.seconds,
        old.used + usage.used,
        old.throttled_periods + usage.throttled,
        old.top_ups,
    )
    has_failed = meter.has_failed
    if trial.seconds >= _TRIAL_S:
        has_failed, trial = has_failed or _did_nothing(trial, terms, loan), Trial()
    return Meter(credit, meter.since_top_up + usage.used, is_draining, trial, has_failed, meter.turn)


def is_due(meter: Meter, terms: Terms) -> bool:
    return meter.is_draining and meter.credit >= 0 and meter.since_top_up >= terms.quota_s / 3


def topped_up(meter: Meter, turn: int) -> Meter:
    trial = meter.trial._replace(top_ups=meter.trial.top_ups + 1)
    return Meter(meter.credit, 0, False, trial, meter.has_failed, turn)


def _did_nothing(trial: Trial, terms: Terms, loan: float) -> bool:
    # A container that waits for a CPU gains nothing either, but is not throttled.
    was_throttled = trial.throttled_periods >= 0.8 * trial.seconds / terms.period_s
    gained = trial.used / trial.seconds - terms.limit
    should_gain = trial.top_ups >= _TRIAL_TOP_UPS and loan >= terms.limit / 4
    return should_gain and was_throttled and gained < terms.limit / 20
