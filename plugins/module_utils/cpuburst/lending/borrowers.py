"""One borrower: on which terms it may borrow, what it wants and has spent, and whether it is eligible now."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import replace

from ..policy.values import UNLIMITED_PERCENT, Burst
from ..reconcile.model import Grant, PodState, State
from ..reconcile.targets import base_quota
from ..util.units import MIN_QUOTA_US, holds_limit
from .accounts import (
    Account,
    AccountKey,
    Ledger,
    boost_ends_at,
    close_accounts,
    with_container,
    without_container,
    without_loan,
)
from .model import NEAR_LIMIT, ROUND_S, Borrower, Demand, Inspection, Lending, RoundSamples, Terms, Usage

_NEAR_LIMIT_FOR_S = 0.5
# Long enough for Go to notice a larger quota, which it reads once a second.
_NEED_LASTS_S = 2.0
# A spike that is over must not keep its share from the next one.
_SPIKE_ENDS_AFTER_S = 0.3
_NEED_OVER_USE = 1.2
# Once spent, a budget or savings must refill this far, or the loan would flap at the bottom.
_RESUMES_AT = 0.25
_BORROWING_OVER_S = 2.0
# Most runtimes read their quota once, as they start.
_FIRST_MINUTE_S = 60.0
_INSPECTION_HOLDS_S = 1.0


def follow(lending: Lending, state: State, now: float) -> Lending:
    """Has new `borrowers` only if a grant, a pod's phase or the policy has changed, or a time has run out."""
    if now < lending.terms_end_at:
        if state is lending.state:
            return lending
        if _grants_and_phases(state) == _grants_and_phases(lending.state):
            return lending._replace(state=state)

    # While a container is replaced, the state can list both. The later one has the account.
    granted = {
        (uid, grant.name): key
        for uid, pod in state.pods.items()
        for key, grant in pod.grants.items()
        if max(grant.max_quota_percent, grant.startup_quota_percent) > 100 and grant.cgroups
    }
    ledger = _with_accounts_for(granted, lending, state, now)
    ends = [account.closes_at for account in ledger.accounts.values() if account.closes_at is not None]
    borrowers, demands = {}, {}
    for (uid, name), key in granted.items():
        pod, account = state.pods[uid], ledger.accounts[uid, name]
        grant = pod.grants[key]
        boost_end = boost_ends_at(account, grant.startup_quota_percent, grant.startup_s)
        terms = _terms(grant, account, lending, starting=now < boost_end)
        if terms.largest_loan <= 0:
            ledger.accounts[uid, name] = without_loan(account)
            continue
        borrowers[key] = Borrower(uid, pod.cgroup, grant, terms)
        ends += [boost_end] * terms.starting
        if terms.starting and key not in lending.borrowers:
            # It need not be throttled first.
            demands[key] = Demand(need=terms.largest_loan, quiet_s=0)
        elif key in lending.demands or account.spent_s or account.drawn_s:
            demands[key] = lending.demands.get(key, Demand())
    return lending._replace(
        ledger=ledger,
        borrowers=borrowers,
        demands=demands,
        meters={key: meter for key, meter in lending.meters.items() if key in borrowers},
        logged={key: logged for key, logged in lending.logged.items() if key in ledger.accounts},
        spiked_at={key: at for key, at in lending.spiked_at.items() if key in borrowers},
        watched={key: borrowers[key] for key in lending.watched if key in borrowers},
        state=state,
        terms_end_at=min(ends, default=math.inf),
    )


def _grants_and_phases(state: State) -> dict[str, object]:
    return {uid: (pod.grants, pod.phase) for uid, pod in state.pods.items()}


def _with_accounts_for(
    granted: Mapping[AccountKey, str], lending: Lending, state: State, now: float
) -> Ledger:
    accounts = dict(lending.ledger.accounts)
    for (uid, name), account in accounts.items():
        if (uid, name) not in granted and account.closes_at is None:
            last_pod = lending.state.pods.get(uid)
            last = last_pod.grants.get(account.container_id) if last_pod else None
            accounts[uid, name] = without_container(
                account, last.limit_us / last.period_us if last else None, now
            )
    for (uid, name), key in granted.items():
        pod = state.pods[uid]
        namespace, _slash, pod_name = pod.name.partition("/")
        account = accounts.get((uid, name)) or Account(namespace, pod_name, opened_at=now)
        grant = pod.grants[key]
        boosted_at = grant.started_at if grant.startup_quota_percent > 100 else None
        accounts[uid, name] = with_container(account, key, boosted_at)
    return close_accounts(Ledger(accounts, lending.ledger.closed), now)


def most_cpus(limit: float, percent: float, node_cpus: int) -> float:
    return max(node_cpus, limit) if percent >= UNLIMITED_PERCENT else limit * percent / 100


def _terms(grant: Grant, account: Account, lending: Lending, starting: bool) -> Terms:
    """The way of delivery is left to each round."""
    limit, policy = grant.limit_us / grant.period_us, lending.policy
    cap = policy.namespace_cap(account.namespace) if policy else None
    return Terms(
        limit=limit,
        most=most_cpus(
            limit, grant.startup_quota_percent if starting else grant.max_quota_percent, lending.cpus
        ),
        budget_s=grant.budget_s,
        namespace=account.namespace,
        namespace_cap=math.inf if cap is None else cap,
        priority=grant.priority,
        starting=starting,
        period_s=grant.period_us / 1e6,
        burst_s=Burst(grant.burst_percent, grant.burst_time_us).of(grant.limit_us) / 1e6,
        saves=policy is None or policy.holds_back_sustained_loans,
    )


def observe_demand(demand: Demand, loan: float, terms: Terms, usage: Usage) -> Demand:
    use = usage.used / usage.seconds
    is_near = use >= NEAR_LIMIT * (terms.limit + loan)
    near_limit_s = demand.near_limit_s + (usage.seconds if is_near else -usage.seconds)
    near_limit_s = min(max(near_limit_s, 0), _NEAR_LIMIT_FOR_S)
    # Between two top-ups even a container that has enough is throttled now and then.
    is_held = usage.throttled and (is_near or not loan or terms.lend_by == "raise")
    wants_more = is_held or near_limit_s >= _NEAR_LIMIT_FOR_S

    # A container over its limit is living on its burst, which lasts less than two periods.
    is_busy = wants_more or use > terms.limit * (NEAR_LIMIT if loan else 1)
    quiet_s = 0 if is_busy else demand.quiet_s + usage.seconds

    need, need_age_s = (
        terms.largest_loan if wants_more else _need(use, terms),
        demand.need_age_s + usage.seconds,
    )
    is_over = quiet_s >= _SPIKE_ENDS_AFTER_S and not terms.starting
    if need >= demand.need or need_age_s >= _NEED_LASTS_S or is_over:
        need_age_s = 0
    else:
        need = demand.need

    # Our looks are not in step with the kernel's periods, so one period's unused limit is carried over.
    unused = demand.unused + terms.limit * usage.seconds - usage.used
    unused = min(max(unused, 0), terms.limit * max(terms.period_s, ROUND_S))
    overdrawn = demand.overdrawn + usage.used - (terms.limit + demand.share) * usage.seconds
    overdrawn = min(max(overdrawn, 0), terms.largest_loan) if 0 < demand.share < terms.largest_loan else 0
    return Demand(need, need_age_s, wants_more, near_limit_s, quiet_s, unused, overdrawn, demand.share)


def with_spike(demand: Demand, terms: Terms, use: float) -> Demand:
    return demand._replace(need=max(demand.need, _need(use, terms)), need_age_s=0, quiet_s=0)


def _need(use: float, terms: Terms) -> float:
    return max(use * _NEED_OVER_USE - terms.limit, 0)


def borrowed(demand: Demand, loan: float, terms: Terms, usage: Usage) -> float:
    """Without a loan, use beyond the limit is kernel burst, which is the container's own."""
    return max(0, usage.used - terms.limit * usage.seconds - demand.unused) if loan else 0


def charge(account: Account, terms: Terms, demand: Demand, usage: Usage, borrowed_s: float) -> Account:
    """Use above the limit spends the savings and the budget, and use below it refills both."""
    # Burst counts too, or a container that saves and spends its own quota would refill them.
    over_s = usage.used - terms.limit * usage.seconds
    drawn_s, sustained = account.drawn_s, account.sustained
    spent_s, exhausted = account.spent_s, account.exhausted
    if not terms.starting:
        drawn_s = min(max(drawn_s + over_s, 0), terms.savings) if terms.saves else 0
        sustained = _has_run_out(drawn_s, terms.savings, sustained)
        # It stays in debt for what it took before we looked, and a budget that shrinks forgives nothing.
        deepest_s = 0 if terms.budget_s is None else max(terms.budget + terms.largest_loan, spent_s)
        spent_s = min(max(spent_s + over_s, 0), deepest_s)
        exhausted = _has_run_out(spent_s, terms.budget, exhausted)

    weight = min(2 * usage.seconds / _BORROWING_OVER_S, 1)
    borrowing = (1 - weight) * account.borrowing_cpus + weight * borrowed_s / usage.seconds
    return replace(
        account,
        borrowed_s=account.borrowed_s + borrowed_s,
        borrowing_cpus=borrowing if demand.quiet_s < _BORROWING_OVER_S else 0,
        drawn_s=drawn_s,
        sustained=sustained,
        spent_s=spent_s,
        exhausted=exhausted,
    )


def _has_run_out(spent_s: float, whole_s: float, had_run_out: bool) -> bool:
    return spent_s >= whole_s * (1 - _RESUMES_AT if had_run_out else 1)


def is_at_rest(demand: Demand, account: Account) -> bool:
    """Whether there is nothing to remember."""
    is_refilling = account.spent_s or account.drawn_s
    return not (
        demand.is_active or demand.near_limit_s or account.loan_cpus or account.refused or is_refilling
    )


def cgroups_to_inspect(borrower: Borrower, pod: PodState) -> tuple[str, ...]:
    return (
        (*borrower.grant.cgroups, pod.cgroup)
        if pod.cgroup and len(pod.grants) > 1
        else borrower.grant.cgroups
    )


def inspect(key: str, lending: Lending, samples: RoundSamples, now: float) -> Inspection:
    borrower, found = lending.borrowers[key], samples.bandwidths[key]
    grant, pod = borrower.grant, lending.state.pods[borrower.uid]
    bases = {cgroup: base_quota(pod, cgroup, live) or 0 for cgroup, live in found.items()}
    pod_quota = bases.pop(pod.cgroup or "", 0)
    # Kubelet rounds a container's quota up to the smallest, and not the pod's.
    limits = {each.name: each.limit_us - MIN_QUOTA_US for each in pod.grants.values()}
    return Inspection(
        holds_until=now + _INSPECTION_HOLDS_S,
        has_its_limit=all(
            holds_limit(quota, grant.limit_us, grant.period_us) for quota in bases.values() or [0]
        ),
        shares_a_limit=len(limits) > 1 and 0 < pod_quota < sum(limits.values()),
        has_burst=all(live.burst_us is not None for live in found.values()),
        sizes_itself=key in samples.sizing_themselves,
    )


def is_in_first_minute(key: str, lending: Lending, now: float) -> bool:
    started_at = lending.borrowers[key].grant.started_at
    return now - (lending.account(key).opened_at if started_at is None else started_at) < _FIRST_MINUTE_S


def delivery(key: str, lending: Lending, now: float) -> str:
    """A runtime that sizes itself by its quota must not see a raised one."""
    (uid, _cgroup, grant, terms), seen = lending.borrowers[key], lending.inspections.get(key)
    if terms.starting:
        return "top-up"
    if grant.lend_by != "auto":
        return grant.lend_by
    if not seen or not seen.has_burst or seen.shares_a_limit or lending.account(key).top_ups_fail:
        return "raise"
    cannot_raise = "raises" in lending.state.pods[uid].withheld
    return "top-up" if cannot_raise or seen.sizes_itself or is_in_first_minute(key, lending, now) else "raise"


def why_ineligible(key: str, lending: Lending, samples: RoundSamples, now: float) -> str | None:
    """The refusal of a borrower that can have no loan at all now."""
    borrower, account, seen = lending.borrowers[key], lending.account(key), lending.inspections.get(key)
    pod = lending.state.pods[borrower.uid]
    # A `disable` that could not save the state has left the grants in it.
    if samples.is_disabled:
        return "disabled"
    # A top-up writes the quota too, as the kernel last saw it, and so could undo kubelet's write.
    if pod.is_resizing(now):
        return "resize"
    # We lend only on top of the limit, and not on a quota that someone else has set.
    if not (seen and seen.has_its_limit) or borrower.account_key in samples.has_own_cpus:
        return "cannot_raise"
    if borrower.terms.lend_by == "raise" and (key in lending.retry_raise_at or "raises" in pod.withheld):
        return "cannot_raise"
    # Top-ups are metered by container, so each would get all of a pod-level limit.
    if borrower.terms.lend_by == "top-up" and (seen.shares_a_limit or account.top_ups_fail):
        return "cannot_raise"
    return "budget_spent" if account.exhausted and not borrower.terms.starting else None
