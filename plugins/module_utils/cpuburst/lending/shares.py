"""How much CPU the node has to lend, and who gets how much of it.

Every round shares the whole pool anew, so it does not matter who came first.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from itertools import product
from typing import NamedTuple

from ..policy.schema import Policy
from ..policy.values import PRIORITIES
from .model import LEAST, CpuUse, Lending, NodeLoad, NodeUsage
from .top_ups import deliverable_loan, most_writes_a_second, writes_per_cpu

_WINDOW_S = 0.99  # A second, also when ticks come a little early.
# On a small node, one spike beside kubelet's housekeeping passes the threshold, so a moment must not count.
# It is the ceiling that protects neighbours meanwhile.
_CHANGE_AFTER_S = 3.0
# Above the threshold, loans shrink to nothing over this time.
_CLOSING_S = 0.9
# Idle CPU is noisy, so the pool stays put while it is within these shares of the node's CPUs.
_POOL_MAY_EXCEED, _POOL_MAY_LAG = 0.015, 0.03

Amounts = Mapping[str, float]  # By borrower.


class Claim(NamedTuple):
    priority: str
    sustained: bool
    namespace: str
    namespace_cap: float


class Loan(NamedTuple):
    cpus: float
    refused: str | None = None  # Why it is less than the borrower needs.


def observe_node(load: NodeLoad, usage: NodeUsage, borrowed_s: float, policy: Policy) -> NodeLoad:
    """What was borrowed does not count, or a loan would crowd itself out."""
    own = (CpuUse(each.cpus, each.used - borrowed_s) for each in (usage.whole, usage.shared))
    window = (*load.window, NodeUsage(usage.seconds, *own))
    seconds = sum(each.seconds for each in window)
    while seconds - window[0].seconds >= _WINDOW_S:
        seconds, window = seconds - window[0].seconds, window[1:]
    if seconds < _WINDOW_S:
        return load._replace(window=window)

    whole = max(sum(each.whole.used for each in window), 0) / seconds
    shared = max(sum(each.shared.used for each in window), 0) / seconds
    cpus, threshold = usage.whole.cpus, policy.node_threshold_percent or math.inf

    def pool(before: float, percent: float) -> float:
        idle = max(min(percent / 100 * cpus - whole, percent / 100 * usage.shared.cpus - shared), 0)
        is_close = idle > 0 and -_POOL_MAY_EXCEED * cpus <= idle - before <= min(
            _POOL_MAY_LAG * cpus, idle / 20
        )
        return before if is_close else idle

    load = load._replace(
        window=window,
        pool=pool(load.pool, policy.node_ceiling_percent),
        sustained_pool=pool(load.sustained_pool, policy.sustained_ceiling_percent),
    )
    return _open_or_close(load, whole > threshold / 100 * cpus, usage.seconds)


def _open_or_close(load: NodeLoad, is_busy: bool, seconds: float) -> NodeLoad:
    busy_s = min(max(load.busy_s + (seconds if is_busy else -seconds), 0), _CHANGE_AFTER_S)
    if busy_s == 0 or (load.open and busy_s < _CHANGE_AFTER_S):
        return load._replace(open=True, busy_s=busy_s)
    before = _CLOSING_S if load.open else load.closing_s
    closing_s = max(before - seconds, 0)
    kept = closing_s / before if before else 0
    return load._replace(open=False, busy_s=busy_s, closing_s=closing_s, kept=kept)


def decide_loans(lending: Lending, ineligible: Mapping[str, str]) -> dict[str, Loan]:
    """Of the active borrowers."""
    load, demands = lending.load, lending.demands
    terms = {key: lending.borrowers[key].terms for key, demand in demands.items() if demand.is_active}
    claims = {
        key: Claim(each.priority, lending.is_sustained(key), each.namespace, each.namespace_cap)
        for key, each in terms.items()
        if key not in ineligible
    }
    most = {key: min(terms[key].largest_loan, deliverable_loan(terms[key])) for key in claims}
    held = {key: min(demands[key].share, most[key]) for key in claims}
    if not load.open:
        closing = {key: cpus for key, cpus in held.items() if not terms[key].starting}
        most |= share_out([closing], claims, sum(closing.values()) * load.kept)

    # First come needs, then room for a need to grow. The rest stays where it is, ready for the next spike.
    wishes = [
        {key: min(demands[key].need, most[key]) for key in claims},
        {key: most[key] if demands[key].need or terms[key].starting else 0 for key in claims},
        {key: min(held[key], most[key]) for key in claims},
    ]
    loans = share_out(wishes, claims, load.pool, load.sustained_pool)
    # What the node's top-ups cannot bring goes to those who can have it.
    if bounds := _bounds_of_top_ups(lending, loans, wishes, claims):
        wishes = [{key: min(cpus, bounds.get(key, cpus)) for key, cpus in each.items()} for each in wishes]
        loans = share_out(wishes, claims, load.pool, load.sustained_pool)

    lent_to = _by_namespace(loans, claims)
    highest = max(
        (PRIORITIES.index(terms[key].priority) for key in loans if loans[key] and demands[key].need),
        default=0,
    )

    def refusal(key: str) -> str | None:
        mine = terms[key]
        if min(demands[key].need, mine.largest_loan) < loans.get(key, 0) + LEAST:
            return None
        if key in ineligible:
            return ineligible[key]
        if loans[key] > deliverable_loan(mine) - LEAST:
            return "cannot_raise"
        if not (load.open or mine.starting):
            return "node_busy"
        if lent_to[mine.namespace] > mine.namespace_cap - LEAST:
            return "cap"
        if claims[key].sustained and load.sustained_pool < LEAST:
            return "node_busy"
        return "priority" if highest > PRIORITIES.index(mine.priority) else "node_busy"

    return {key: Loan(loans.get(key, 0), refusal(key)) for key in terms}


def _bounds_of_top_ups(
    lending: Lending, loans: Amounts, wishes: Sequence[Amounts], claims: Mapping[str, Claim]
) -> dict[str, float]:
    """If these loans take more writes than the node has, the writes are shared in the same way as CPU."""
    prices = {key: price for key in claims if (price := writes_per_cpu(lending.borrowers[key]))}
    writes = most_writes_a_second(lending.cpus)
    if sum(loans[key] * price for key, price in prices.items()) <= writes:
        return {}
    usable = {key: min(loans[key], wishes[0][key]) for key in prices}
    shares = share_out(
        [{key: each[key] * price for key, price in prices.items()} for each in (usable, *wishes)],
        {key: claims[key]._replace(namespace_cap=math.inf) for key in prices},
        writes,
    )
    return {key: shares[key] / price for key, price in prices.items()}


def share_out(
    wishes: Sequence[Amounts], claims: Mapping[str, Claim], pool: float, sustained_pool: float = math.inf
) -> dict[str, float]:
    """Serves each set of wishes in turn.

    Within one it goes by priority, spikes before sustained loans, then equally by namespace and by container.
    """
    given = dict.fromkeys(wishes[0], 0.0)
    ranks: dict[tuple[int, bool], list[str]] = {}
    for key in given:
        ranks.setdefault((-PRIORITIES.index(claims[key].priority), claims[key].sustained), []).append(key)
    for wished, ((_priority, is_sustained), keys) in product(wishes, sorted(ranks.items())):
        unmet: dict[str, dict[str, float]] = {}
        caps = {}
        for key in keys:
            if wished[key] > given[key]:
                unmet.setdefault(claims[key].namespace, {})[key] = wished[key] - given[key]
                caps[claims[key].namespace] = claims[key].namespace_cap
        held = _by_namespace(given, claims) if unmet else {}
        room = (min(pool, sustained_pool) if is_sustained else pool) - sum(held.values())
        totals = {name: min(sum(each.values()), caps[name] - held[name]) for name, each in unmet.items()}
        for name, share in _equally(room, totals).items():
            for key, more in _equally(share, unmet[name]).items():
                given[key] = min(given[key] + more, wished[key])
    return given


def _equally(pool: float, wishes: Mapping[str, float]) -> dict[str, float]:
    """Smallest wish first, so that what it leaves of an equal share goes to the larger ones."""
    shares = {}
    for served, key in enumerate(sorted(wishes, key=wishes.__getitem__)):
        shares[key] = max(min(wishes[key], pool / (len(wishes) - served)), 0) if pool >= LEAST else 0
        pool -= shares[key]
    return shares


def _by_namespace(amounts: Amounts, claims: Mapping[str, Claim]) -> dict[str, float]:
    totals: dict[str, float] = {}
    for key, amount in amounts.items():
        totals[claims[key].namespace] = totals.get(claims[key].namespace, 0) + amount
    return totals
