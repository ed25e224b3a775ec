"""Which raises are worth writing.

Each write of a quota also refills it, so following every small change of a share would overdraw the node.
A raise may therefore lag behind its share, but never so that its namespace is over its cap.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

from .model import LEAST, Lending

_ADJUST_EVERY_S, _SMALL_CHANGE = 1.0, 0.25
# More than it takes to repay one refill, or each write would call for the next.
_LEAST_CHANGE = 0.03
_REPAID_OVER_S = 4.0
# Of the node's CPUs: what the changes that are too small to write may add up to.
_MOST_EXCESS = 0.01

Raises = Mapping[str, Mapping[str, int]]  # By pod whose raises change, then by container: quota in µs.


class Delivery(NamedTuple):
    loans: Mapping[str, float]  # By borrower, in CPUs, once the raises are written.
    raises: Raises
    adjust_at: float


def deliver(lending: Lending, now: float) -> Delivery:
    pods, borrowers = lending.state.pods, lending.borrowers
    may_adjust, adjust_at = now >= lending.adjust_raises_at, lending.adjust_raises_at
    loans = {key: demand.share for key, demand in lending.demands.items() if demand.share}
    shared = sum(loans.values())
    raised = [key for key in loans if borrowers[key].terms.lend_by == "raise"]

    lagging = {}
    for key in raised:
        uid, _cgroup, grant, terms = borrowers[key]
        if (cpus := loans[key]) < terms.largest_loan:
            # On a full node a raise is metered on use too, because of those refills.
            cpus = loans[key] = max(cpus - lending.demands[key].overdrawn / _REPAID_OVER_S, cpus / 2)
        old, new = pods[uid].lent_us.get(key), round(cpus * grant.period_us)
        if old and new and 0 < (change := abs(new - old) / (grant.limit_us + old)) < _SMALL_CHANGE:
            if may_adjust and (change >= _LEAST_CHANGE or cpus == terms.largest_loan):
                adjust_at = now + _ADJUST_EVERY_S
            else:
                lagging[key] = min(old / grant.period_us, terms.largest_loan)

    lent_to: dict[str, float] = defaultdict(float)
    for key, cpus in (loans | lagging).items():
        lent_to[borrowers[key].terms.namespace] += cpus
    is_node_over = may_adjust and sum(lent_to.values()) > shared + _MOST_EXCESS * lending.cpus
    for key, cpus in lagging.items():
        terms = borrowers[key].terms
        is_over = is_node_over or lent_to[terms.namespace] > terms.namespace_cap + LEAST
        loans[key] = min(cpus, loans[key]) if is_over else cpus

    wanted: dict[str, dict[str, int]] = {uid: {} for uid, pod in pods.items() if pod.lent_us}
    for key in raised:
        if lent_us := round(loans[key] * borrowers[key].grant.period_us):
            wanted.setdefault(borrowers[key].uid, {})[key] = lent_us
    changed = {uid: each for uid, each in wanted.items() if each != pods[uid].lent_us}
    return Delivery(loans, changed, now + _ADJUST_EVERY_S if is_node_over else adjust_at)
