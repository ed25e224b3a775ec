"""The one function that lends. It reads no file or clock, and writes nothing.

A round decides every loan: once a period, and at once for a spike or for new terms. The steps between two
rounds only top up. If a raise is refused, the caller takes the same step again with the refusal among its
samples, so the ledger and the journal never show a loan that the kernel did not allow.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from ..policy.values import PRIORITIES
from ..reconcile.findings import Finding
from ..reconcile.model import State
from .accounts import Ledger, with_loan
from .borrowers import borrowed, charge, follow, inspect, is_at_rest, observe_demand, why_ineligible
from .model import (
    ROUND_S,
    UNKNOWN_USAGE,
    Demand,
    Lending,
    Logged,
    Meter,
    NodeLoad,
    RoundSamples,
    Samples,
    Terms,
)
from .shares import LEAST, by_namespace, observe_node, share_out
from .top_ups import TopUps, between_looks_s, deliverable_loan, top_ups_due

# With more borrowers, a second look in each period would cost more than it is worth.
_MOST_TO_WATCH_FOR_SPIKES = 64
# With nobody to lend to we still follow the node's load, as a start-up boost cannot wait for it.
_STANDBY_S = 1.0
# After a refused write; on cgroup v1 a parent's quota can forbid a raise for good.
_RETRY_AFTER_S, _RETRY_UNSAVED_AFTER_S = 30.0, 1.0
# Each write of a quota also refills it, so following every small change of a share would overdraw the node.
_ADJUST_EVERY_S, _SMALL_CHANGE = 1.0, 0.25
# More than it takes to repay one refill, or each write would call for the next.
_LEAST_CHANGE = 0.03
_REPAID_OVER_S = 4.0
# For each container.
_LOG_A_LOAN_EVERY_S = 60.0

Raises = Mapping[str, Mapping[str, int]]  # By pod whose raises change, then by container: quota in µs.


class Loan(NamedTuple):
    cpus: float
    refused: str | None = None  # Why it is less than the borrower needs.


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
        lending = _round(lending, samples.round, now)
        lending, raises = _raises(lending, now)
        lending, lines = _journal(lending, before.ledger, now)
    lending, top_ups = top_ups_due(lending, samples, now)
    lending, warnings = _give_up_failed_top_ups(lending)
    lending = _schedule(lending, samples, now)
    wake_at = min(now + lending.interval_s, max(lending.terms_end_at, now))
    return Step(lending, raises, top_ups, [*lines, *warnings], wake_at)


def _round(lending: Lending, samples: RoundSamples, now: float) -> Lending:
    borrowers, pods = lending.borrowers, lending.state.pods
    accounts, demands = dict(lending.ledger.accounts), dict(lending.demands)

    # What has each borrower used, and what does it want?
    all_borrowed_s = 0.0
    for key, usage in samples.usage.items():
        if borrower := borrowers.get(key):
            account, demand = accounts[borrower.account_key], demands.get(key, Demand())
            borrowed_s = borrowed(demand, account.loan_cpus, borrower.terms, usage)
            accounts[borrower.account_key] = charge(account, borrower.terms, usage, borrowed_s)
            demands[key] = observe_demand(demand, account.loan_cpus, borrower.terms, usage)
            all_borrowed_s += borrowed_s

    # How much does the node have to lend? A closed one takes back its share once for each sample.
    if samples.node is None:
        load = lending.load._replace(kept=1)
    elif samples.node is UNKNOWN_USAGE or lending.policy is None:
        load = NodeLoad()
    else:
        load = observe_node(lending.load, samples.node, all_borrowed_s, lending.policy)

    # Who is eligible?
    inspections = {key: each for key, each in lending.inspections.items() if now < each.holds_until}
    for key in samples.bandwidths.keys() & borrowers.keys():
        inspections[key] = inspect(borrowers[key], pods[borrowers[key].uid], samples.bandwidths[key], now)
    retry_at = now + (_RETRY_UNSAVED_AFTER_S if samples.record_is_unsaved else _RETRY_AFTER_S)
    retries = {**lending.retry_raise_at, **dict.fromkeys(samples.refused_raises, retry_at)}
    lending = lending._replace(
        ledger=Ledger(accounts, lending.ledger.closed),
        demands=demands,
        load=load,
        inspections=inspections,
        retry_raise_at={key: at for key, at in retries.items() if now < at},
    )
    active = [key for key, demand in demands.items() if demand.is_active]
    ineligible = {key: why for key in active if (why := why_ineligible(key, lending, samples, now))}

    # Who gets how much?
    loans = decide_loans(lending, ineligible) if active else {}

    # The accounts are told, and each loan by top-ups gets a meter.
    remembered, meters = {}, {}
    for key, demand in demands.items():
        borrower, (cpus, refused) = borrowers[key], loans.get(key, Loan(0))
        is_short = key in lending.short_of_writes
        wanted_more = key in samples.usage and (demand.wants_more or is_short)
        account = accounts[borrower.account_key] = with_loan(
            accounts[borrower.account_key],
            cpus,
            "node_busy" if is_short else refused,
            samples.usage[key].seconds if wanted_more else 0,
        )
        if not is_at_rest(demand, account):
            remembered[key] = demand
        if cpus and borrower.terms.lend_by == "top-up":
            meters[key] = lending.meters.get(key) or Meter(has_failed=not inspections[key].has_burst)
    return lending._replace(demands=remembered, meters=meters, short_of_writes=frozenset())


def decide_loans(lending: Lending, ineligible: Mapping[str, str]) -> dict[str, Loan]:
    """Of the active borrowers."""
    load = lending.load
    needs = {key: demand.need for key, demand in lending.demands.items() if demand.is_active}
    terms = {key: lending.borrowers[key].terms for key in needs}
    most = {
        key: min(each.largest_loan, deliverable_loan(each))
        for key, each in terms.items()
        if key not in ineligible
    }
    if not load.open:
        held = {
            key: min(lending.account(key).loan_cpus, most[key]) for key in most if not terms[key].starting
        }
        most |= share_out(sum(held.values()) * load.kept, held, {}, terms)
    loans = share_out(load.pool, {key: min(needs[key], most[key]) for key in most}, {}, terms)
    # What nobody needs now is lent as well, so that the next spike finds it there.
    loans = share_out(load.pool - sum(loans.values()), most, loans, terms)

    lent_to = by_namespace(loans, terms)
    highest = max((PRIORITIES.index(terms[key].priority) for key in loans if loans[key]), default=0)

    def refusal(key: str, mine: Terms) -> str | None:
        if min(needs[key], mine.largest_loan) < loans.get(key, 0) + LEAST:
            return None
        if key in ineligible:
            return ineligible[key]
        if loans[key] > deliverable_loan(mine) - LEAST:
            return "cannot_raise"
        if not (load.open or mine.starting):
            return "node_busy"
        if lent_to[mine.namespace] > mine.namespace_cap - LEAST:
            return "cap"
        return "priority" if highest > PRIORITIES.index(mine.priority) else "node_busy"

    return {key: Loan(loans.get(key, 0), refusal(key, mine)) for key, mine in terms.items()}


def _raises(lending: Lending, now: float) -> tuple[Lending, Raises]:
    """Where the state's raises differ from the loans by enough to be written."""
    pods, adjust_at = lending.state.pods, lending.adjust_raises_at
    wanted: dict[str, dict[str, int]] = {uid: {} for uid, pod in pods.items() if pod.lent_us}
    for key, demand in lending.demands.items():
        (uid, _cgroup, grant, terms), cpus = lending.borrowers[key], lending.account(key).loan_cpus
        if cpus < terms.largest_loan:
            # Each write of a quota also refills it, so on a full node a raise is metered on use too.
            cpus = max(cpus - demand.overdrawn / _REPAID_OVER_S, cpus / 2)
        old, new = pods[uid].lent_us.get(key), round(cpus * grant.period_us)
        if terms.lend_by != "raise" or not new:
            continue
        if old and 0 < (change := abs(new - old) / (grant.limit_us + old)) < _SMALL_CHANGE:
            if now >= lending.adjust_raises_at and (change >= _LEAST_CHANGE or cpus == terms.largest_loan):
                adjust_at = now + _ADJUST_EVERY_S
            else:
                new = old
        wanted.setdefault(uid, {})[key] = new
    changed = {uid: each for uid, each in wanted.items() if each != pods[uid].lent_us}
    return lending._replace(adjust_raises_at=adjust_at), changed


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
    """Their terms end, so the next step raises them instead."""
    warnings = []
    for key in [key for key, meter in lending.meters.items() if meter.has_failed]:
        borrower, account = lending.borrowers[key], replace(lending.account(key), top_ups_fail=True)
        ledger = Ledger({**lending.ledger.accounts, borrower.account_key: account}, lending.ledger.closed)
        lending = lending._replace(ledger=ledger, terms_end_at=-math.inf)
        warnings.append(Finding("top_ups_fail", (f"{account.namespace}/{account.pod}", borrower.grant.name)))
    return lending, warnings


def is_round_due(lending: Lending, now: float) -> bool:
    """The step that is nearest to its time takes it."""
    is_due = now - lending.round_at >= ROUND_S - min(lending.interval_s, ROUND_S) / 2
    return is_due and (bool(lending.borrowers) or lending.interval_s < math.inf)


def is_spike_look_due(lending: Lending, now: float) -> bool:
    """Once between two rounds: a steep spike uses up its burst in little more than a period."""
    return now >= lending.spike_look_at and _watches_for_spikes(lending)


def _watches_for_spikes(lending: Lending) -> bool:
    return 0 < len(lending.borrowers) <= _MOST_TO_WATCH_FOR_SPIKES and lending.load.open


def _schedule(lending: Lending, samples: Samples, now: float) -> Lending:
    round_at, spike_look_at, interval_s = lending.round_at, lending.spike_look_at, lending.interval_s
    if is_round_due(lending, now):
        round_at, spike_look_at = now, now + 0.4 * ROUND_S
    elif now >= spike_look_at:
        spike_look_at = math.inf
    if samples.round is not None:
        interval_s = _interval_s(lending)
    return lending._replace(
        stepped_at=now, interval_s=interval_s, round_at=round_at, spike_look_at=spike_look_at
    )


def _interval_s(lending: Lending) -> float:
    if not lending.borrowers:
        return _STANDBY_S if lending.policy and lending.policy.scales else math.inf
    interval_s = ROUND_S / 2 if _watches_for_spikes(lending) else ROUND_S
    for key in lending.meters:
        interval_s = min(
            interval_s, between_looks_s(lending.borrowers[key].terms, lending.account(key).loan_cpus)
        )
    return interval_s
