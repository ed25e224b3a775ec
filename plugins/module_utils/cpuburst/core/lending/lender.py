"""Who gets how much. Every round shares the whole pool anew, so it does not matter who came first."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from ...policy.values import PRIORITIES
from .borrower import Borrower, Terms
from .meter import deliverable_loan
from .node_load import NodeLoad

REFUSALS = ("node_busy", "budget_spent", "cap", "priority", "resize", "disabled", "cannot_raise")
# In CPUs. Less is a rounding error.
_LEAST = 1e-4


class Loan(NamedTuple):
    cpus: float
    refused: str | None = None  # Why it is less than the container needs.


def lend(
    borrowers: Mapping[str, Borrower], terms: Mapping[str, Terms], load: NodeLoad, barred: Mapping[str, str]
) -> dict[str, Loan]:
    """`barred` has the containers that can have no loan at all now, each with one of the REFUSALS."""
    barred = {
        **{
            key: "budget_spent"
            for key, each in borrowers.items()
            if each.exhausted and not terms[key].starting
        },
        **barred,
    }
    most = {
        key: min(terms[key].largest_loan, deliverable_loan(terms[key]))
        for key, each in borrowers.items()
        if each.is_active and key not in barred
    }
    if not load.open:
        held = {key: min(borrowers[key].loan, most[key]) for key in most if not terms[key].starting}
        most |= _share_out(sum(held.values()) * load.kept, held, {}, terms)
    needs = {key: min(borrowers[key].need, most[key]) for key in most}
    loans = _share_out(load.pool, needs, {}, terms)
    # What nobody needs now is lent as well, so that the next spike finds it there.
    loans = _share_out(load.pool - sum(loans.values()), most, loans, terms)
    by_namespace = _by_namespace(loans, terms)
    highest = max((PRIORITIES.index(terms[key].priority) for key in loans if loans[key]), default=0)

    def refusal(key: str) -> str | None:
        mine, borrower = terms[key], borrowers[key]
        if not borrower.is_active or min(borrower.need, mine.largest_loan) < loans.get(key, 0) + _LEAST:
            return None
        if key in barred:
            return barred[key]
        if loans[key] > deliverable_loan(mine) - _LEAST:
            return "cannot_raise"
        if not (load.open or mine.starting):
            return "node_busy"
        if by_namespace[mine.namespace] > mine.namespace_cap - _LEAST:
            return "cap"
        return "priority" if highest > PRIORITIES.index(mine.priority) else "node_busy"

    return {key: Loan(loans.get(key, 0), refusal(key)) for key in borrowers}


def _share_out(
    pool: float, wishes: Mapping[str, float], given: Mapping[str, float], terms: Mapping[str, Terms]
) -> dict[str, float]:
    """Adds the pool to what is given: by priority, then equally by namespace, then equally by container."""
    loans = {key: given.get(key, 0) for key in wishes}
    for priority in reversed(PRIORITIES):
        open_wishes: dict[str, dict[str, float]] = {}
        caps = {}
        for key, wish in wishes.items():
            if terms[key].priority == priority and wish > loans[key]:
                open_wishes.setdefault(terms[key].namespace, {})[key] = wish - loans[key]
                caps[terms[key].namespace] = terms[key].namespace_cap
        if not open_wishes or pool < _LEAST:
            continue
        held = _by_namespace(loans, terms)
        totals = {
            name: min(sum(each.values()), caps[name] - held[name]) for name, each in open_wishes.items()
        }
        for name, share in _equally(pool, totals).items():
            for key, more in _equally(share, open_wishes[name]).items():
                loans[key] = min(loans[key] + more, wishes[key])
                pool -= more
    return loans


def _equally(pool: float, wishes: Mapping[str, float]) -> dict[str, float]:
    """Smallest wish first, so that what it leaves of an equal share goes to the larger ones."""
    shares = {}
    for served, key in enumerate(sorted(wishes, key=wishes.__getitem__)):
        shares[key] = max(min(wishes[key], pool / (len(wishes) - served)), 0) if pool >= _LEAST else 0
        pool -= shares[key]
    return shares


def _by_namespace(loans: Mapping[str, float], terms: Mapping[str, Terms]) -> dict[str, float]:
    totals: dict[str, float] = {}
    for key, cpus in loans.items():
        totals[terms[key].namespace] = totals.get(terms[key].namespace, 0) + cpus
    return totals
