"""The one function that lends. It reads no file or clock, and writes nothing.

A loan that a container's savings cover is a spike, and may take the node to its ceiling. One beyond them is
sustained: it comes after the spikes, and only up to the lower ceiling for such loans.

A round decides every loan: once a period, and at once for a spike or for new terms. The steps between two
rounds only top up. If a raise is refused, the caller takes the same step again with the refusal among its
samples, so the ledger and the journal never show a loan that the kernel did not allow.
"""

from __future__ import annotations

import math
from dataclasses import replace
from typing import NamedTuple

from ..reconcile.findings import Finding
from ..reconcile.model import State
from .accounts import Ledger, with_loan
from .borrowers import (
    borrowed,
    charge,
    delivery,
    follow,
    inspect,
    is_at_rest,
    observe_demand,
    why_ineligible,
    with_spike,
)
from .model import ROUND_S, UNKNOWN_USAGE, Demand, Lending, Logged, NodeLoad, RoundSamples, Samples
from .raises import Raises, deliver
from .shares import Loan, decide_loans, observe_node
from .top_ups import TopUps, between_looks_s, new_meter, top_ups_due

# With more borrowers, glances at all would cost too much, so they go to those that have spiked lately.
_MOST_WATCHED, _WATCHED_FOR_S = 64, 600.0
_SHORTEST_GLANCE_S = 0.02
_EARLY_S = 0.015
# With nobody to lend to we still follow the node's load, as a start-up boost cannot wait for it.
_STANDBY_S = 1.0
# After a refused write; on cgroup v1 a parent's quota can forbid a raise for good.
_RETRY_AFTER_S, _RETRY_UNSAVED_AFTER_S = 30.0, 1.0
# For each container.
_LOG_A_LOAN_EVERY_S = 60.0


class Step(NamedTuple):
    lending: Lending
    raises: Raises
    top_ups: TopUps
    lines: list[str | Finding]  # For the journal.
    wake_at: float


def step(lending: Lending, state: State, samples: Samples, now: float) -> Step:
    before, lending = lending, follow(lending, state, now)
    raises: Raises = {}
    lines: list[str] = []
    if samples.round is not None:
        lending, raises = _round(lending, samples.round, now)
        lending, lines = _journal(lending, before.ledger, now)
    lending, top_ups = top_ups_due(lending, samples, now)
    lending, warnings = _give_up_failed_top_ups(lending)
    lending = _schedule(lending, samples, now)
    wake_at = min(now + lending.interval_s, max(lending.terms_end_at, now))
    if lending.borrowers:
        wake_at = min(wake_at, lending.round_at + ROUND_S)
    return Step(lending, raises, top_ups, [*lines, *warnings], wake_at)


def _round(lending: Lending, samples: RoundSamples, now: float) -> tuple[Lending, Raises]:
    borrowers, accounts, demands = lending.borrowers, dict(lending.ledger.accounts), dict(lending.demands)

    # What has each borrower used and saved, and what does it want?
    all_borrowed_s = 0.0
    for key, usage in samples.usage.items():
        if borrower := borrowers.get(key):
            account, demand = accounts[borrower.account_key], demands.get(key, Demand())
            borrowed_s = borrowed(demand, account.loan_cpus, borrower.terms, usage)
            demand = demands[key] = observe_demand(demand, account.loan_cpus, borrower.terms, usage)
            if key in lending.inspections and lending.inspections[key].shares_a_limit:
                # Each could stay below their shared limit while the pod runs away, so none has savings.
                account = replace(account, drawn_s=borrower.terms.savings, sustained=True)
            accounts[borrower.account_key] = charge(account, borrower.terms, demand, usage, borrowed_s)
            all_borrowed_s += borrowed_s
    for key in samples.spiking.keys() & borrowers.keys():
        demands[key] = with_spike(demands.get(key, Demand()), borrowers[key].terms, samples.spiking[key])

    # How much does the node have to lend? A closed one takes back its share once for each sample.
    if samples.node is None:
        load = lending.load._replace(kept=1)
    elif samples.node is UNKNOWN_USAGE or lending.policy is None:
        load = NodeLoad()
    else:
        load = observe_node(lending.load, samples.node, all_borrowed_s, lending.policy)
        if samples.node.whole.cpus != lending.cpus:
            lending = lending._replace(cpus=samples.node.whole.cpus, terms_end_at=-math.inf)

    # In which way would each get a loan, and who is eligible for one?
    inspections = {key: each for key, each in lending.inspections.items() if now < each.holds_until}
    inspections |= {
        key: inspect(key, lending, samples, now) for key in samples.bandwidths if key in borrowers
    }
    retry_at = now + (_RETRY_UNSAVED_AFTER_S if samples.record_is_unsaved else _RETRY_AFTER_S)
    retries = {**lending.retry_raise_at, **dict.fromkeys(samples.refused_raises, retry_at)}
    lending = lending._replace(
        ledger=Ledger(accounts, lending.ledger.closed),
        demands=demands,
        load=load,
        inspections=inspections,
        retry_raise_at={key: at for key, at in retries.items() if now < at},
    )
    ways = {key: delivery(key, lending, now) for key, demand in demands.items() if demand.is_active}
    for key, way in ways.items():
        if way != (terms := borrowers[key].terms).lend_by:
            borrowers = {**borrowers, key: borrowers[key]._replace(terms=terms._replace(lend_by=way))}
    lending = lending._replace(borrowers=borrowers)
    ineligible = {key: why for key in ways if (why := why_ineligible(key, lending, samples, now))}

    # Who gets how much, and which raises are written for that?
    loans = dict.fromkeys(demands, Loan(0)) | (decide_loans(lending, ineligible) if ways else {})
    demands = {key: demand._replace(share=loans[key].cpus) for key, demand in demands.items()}
    delivered, raises, adjust_at = deliver(lending._replace(demands=demands), now)

    # The accounts are told, and each loan by top-ups gets a meter.
    remembered, meters = {}, {}
    for key, demand in demands.items():
        borrower, cpus, is_short = borrowers[key], delivered.get(key, 0), key in lending.short_of_writes
        wanted_more = key in samples.usage and (demand.wants_more or is_short)
        account = accounts[borrower.account_key] = with_loan(
            accounts[borrower.account_key],
            cpus,
            ways.get(key),
            "node_busy" if is_short else loans[key].refused,
            samples.usage[key].seconds if wanted_more else 0,
        )
        if not is_at_rest(demand, account):
            remembered[key] = demand
        if cpus and ways[key] == "top-up":
            meters[key] = lending.meters.get(key) or new_meter(
                borrower.terms, cpus, inspections[key].has_burst
            )
    return lending._replace(
        demands=remembered, meters=meters, short_of_writes=frozenset(), adjust_raises_at=adjust_at
    ), raises


def _journal(lending: Lending, before: Ledger, now: float) -> tuple[Lending, list[str]]:
    """The loans that have started or ended."""
    logged = dict(lending.logged)
    lines = []
    for key, last in lending.logged.items():
        account = lending.ledger.accounts[key]
        if last.borrowed_before_s is not None and not account.loan_cpus:
            name = f"{account.namespace}/{account.pod}/{key[1]}"
            why = f" ({account.refused.replace('_', ' ')})" if account.refused else ""
            borrowed_s = account.borrowed_s - last.borrowed_before_s
            lines.append(f"{name}: loan ends{why}, after {borrowed_s:.1f} CPU seconds borrowed")
            logged[key] = last._replace(borrowed_before_s=None)
    for borrower in map(lending.borrowers.__getitem__, lending.demands):
        key, terms = borrower.account_key, borrower.terms
        account, earlier = lending.ledger.accounts[key], logged.get(key)
        if not account.loan_cpus or (key in before.accounts and before.accounts[key].loan_cpus):
            continue
        if earlier and now - earlier.at < _LOG_A_LOAN_EVERY_S:
            logged[key] = earlier._replace(loans_since=earlier.loans_since + 1)
            continue
        name, kind = (
            f"{account.namespace}/{account.pod}/{key[1]}",
            "start-up boost" if terms.starting else "loan",
        )
        more = (
            f" ({earlier.loans_since} more since the last such line)"
            if earlier and earlier.loans_since
            else ""
        )
        lines.append(f"{name}: {kind} of {account.loan_cpus:.3f} CPUs starts, by {terms.lend_by}{more}")
        logged[key] = Logged(now, account.borrowed_s)
    return lending._replace(logged=logged), lines


def _give_up_failed_top_ups(lending: Lending) -> tuple[Lending, list[Finding]]:
    """Their terms end, so the next step raises those that may be raised, and refuses the others."""
    warnings = []
    for key in [key for key, meter in lending.meters.items() if meter.has_failed]:
        borrower, account = lending.borrowers[key], replace(lending.account(key), top_ups_fail=True)
        ledger = Ledger({**lending.ledger.accounts, borrower.account_key: account}, lending.ledger.closed)
        lending = lending._replace(ledger=ledger, terms_end_at=-math.inf)
        warnings.append(Finding("top_ups_fail", (f"{account.namespace}/{account.pod}", borrower.grant.name)))
    return lending, warnings


def is_round_due(lending: Lending, now: float) -> bool:
    """A step that comes a little early takes it."""
    is_due = now - lending.round_at >= ROUND_S - min(lending.interval_s / 2, _EARLY_S)
    return is_due and (bool(lending.borrowers) or lending.interval_s < math.inf)


def _schedule(lending: Lending, samples: Samples, now: float) -> Lending:
    round_at, interval_s = now if is_round_due(lending, now) else lending.round_at, lending.interval_s
    if samples.round is not None:
        lending = _watch(lending, now)
        interval_s = _interval_s(lending)
    return lending._replace(stepped_at=now, interval_s=interval_s, round_at=round_at)


def _watch(lending: Lending, now: float) -> Lending:
    """A steep spike uses up quota and burst before the next round, so those in no need get glances."""
    in_need = {key: now for key, demand in lending.demands.items() if demand.is_in_need}
    spiked_at = {key: at for key, at in lending.spiked_at.items() if now - at < _WATCHED_FOR_S} | in_need
    keys = list(lending.borrowers) if lending.load.open and lending.load.pool else []
    if len(keys) > _MOST_WATCHED:
        keys = sorted(spiked_at, key=spiked_at.__getitem__)[-_MOST_WATCHED:]
    watched = {key: lending.borrowers[key] for key in keys if key not in in_need}
    # A spike that has just begun at one glance must last until the next one has been answered.
    lasts_s = min((each.terms.reserve_s / each.terms.most for each in watched.values()), default=ROUND_S)
    every_s = min(max(0.6 * lasts_s, _SHORTEST_GLANCE_S), ROUND_S / 2) if watched else math.inf
    return lending._replace(spiked_at=spiked_at, watched=watched, glance_every_s=every_s)


def _interval_s(lending: Lending) -> float:
    if not lending.borrowers:
        return _STANDBY_S if lending.policy and lending.policy.scales else math.inf
    metered = (
        between_looks_s(lending.borrowers[key].terms, lending.account(key).loan_cpus)
        for key in lending.meters
    )
    return min(ROUND_S, lending.glance_every_s, *metered)
