"""A round of lending: observe the containers and the node, ask the lender, deliver the loans, book them."""

from __future__ import annotations

import math
from typing import Callable

from ..core.events import Event
from ..core.lending.accounts import Account, booked, boost_ends_at, delivery
from ..core.lending.borrower import (
    NEAR_LIMIT,
    Borrower,
    Sample,
    Terms,
    borrowed,
    just_started,
    observe_borrower,
    raise_for,
)
from ..core.lending.lender import Loan, lend
from ..core.lending.node_load import Bounds, NodeLoad, observe_node
from ..core.state import Grant, State
from ..engine.reconciler import Outcome, Reconciler
from ..node.cgroup.polling import PollingController
from ..policy.schema import Policy
from .barring import Barring
from .bookkeeper import Bookkeeper
from .raises import Raises
from .top_ups import TopUps
from .usage import ContainerUsage, NodeUsage, Scalable

# With more scalable containers, a second look in each period would cost more than it is worth.
_MOST_TO_WATCH_FOR_SPIKES = 64
# While nobody has or wants a loan, the node's load is not worth a look at every tick.
_CALM_NODE_SAMPLE_S = 0.45


class Scaler:
    def __init__(
        self, reconciler: Reconciler, reader: PollingController, handle: Callable[[Event], Outcome]
    ) -> None:
        self._observer = reconciler.observer
        self._raises = Raises(handle)
        self._barring = Barring(self._observer)
        self._books = Bookkeeper(self._observer.paths)
        self._usage, self._spike_usage = ContainerUsage(reader), ContainerUsage(reader)
        self._node_usage = NodeUsage(self._observer)
        self.top_ups = TopUps(reconciler, reader)
        self._state, self._has_raises = State({}), False
        self._policy: Policy | None = None
        self._load = NodeLoad()
        # By container id.
        self._scalable: dict[str, Scalable] = {}
        self._borrowers: dict[str, Borrower] = {}  # Only those with something to remember.
        self._terms_last_until = math.inf

    @property
    def is_needed(self) -> bool:
        return bool(self._scalable)

    @property
    def watches_for_spikes(self) -> bool:
        return 0 < len(self._scalable) <= _MOST_TO_WATCH_FOR_SPIKES and self._load.open

    def close(self) -> None:
        self._books.close(self._observer.clock())

    def follow(self, state: State) -> None:
        before, self._state = self._state, state
        self._has_raises = any(pod.lent_us for pod in state.pods.values())
        if _without_loans(before) != _without_loans(state):
            self._terms_last_until = -math.inf

    def follow_policy(self, policy: Policy) -> None:
        self._policy, self._terms_last_until = policy, -math.inf

    def sees_spike(self, now: float) -> bool:
        """Whether a container that wanted nothing has used more than its limit since the last call."""
        usage = self._spike_usage
        usage.begin(now)
        calm = [
            each for key, each in self._scalable.items() if not self._borrowers.get(key, Borrower()).is_active
        ]
        return sum(usage.of(each)[0] > each.terms.limit * usage.seconds for each in calm) > 0

    def tick(self, now: float) -> None:
        """Once a period."""
        are_new_terms = self._renew_terms(now)
        borrowed_s = self._observe_containers(now)
        # Also with nobody to lend to: a start-up boost cannot wait until we know the node's load.
        lends = self._scalable or (self._policy and self._policy.scales)
        if borrowed_s or (lends and now - self._node_usage.sampled_at >= _CALM_NODE_SAMPLE_S):
            self._observe_node(now, sum(borrowed_s.values()))
        if self._borrowers or self._has_raises or are_new_terms:
            self._lend(now, borrowed_s, self._usage.seconds)
        self._books.save_now_and_then(now)

    def keep_up(self, now: float) -> None:
        """Between ticks, for what cannot wait: a start, a resize, and top-ups."""
        if self._renew_terms(now):
            self._lend(now, {}, 0)
        self.top_ups.tick(now)

    def _renew_terms(self, now: float) -> bool:
        """If a grant, a pod's phase or the policy has changed, or a start-up boost has ended."""
        if now < self._terms_last_until:
            return False
        current = {
            (uid, grant.name): container_id
            for uid, pod in self._state.pods.items()
            for container_id, grant in pod.grants.items()
            if max(grant.max_quota_percent, grant.startup_quota_percent) > 100
        }
        self._books.follow(self._state, current, now)
        known, remembered = self._scalable, self._borrowers
        self._scalable, self._borrowers, self._terms_last_until = {}, {}, math.inf
        for (uid, name), key in current.items():
            pod, account = self._state.pods[uid], self._books.accounts[uid, name]
            terms = self._terms_of(pod.grants[key], account, now)
            # A loan or refusal in the account takes one more round to end, also after a boost.
            is_open = bool(account.loan_cpus or account.refused)
            if terms.largest_loan <= 0 and not is_open:
                continue
            self._scalable[key] = Scalable(uid, pod.cgroup, pod.grants[key], terms, account.top_ups_fail)
            borrower = remembered.get(key) or Borrower(spent=account.spent_s, exhausted=account.exhausted)
            if terms.starting and key not in known:
                borrower = just_started(borrower, terms)
            if is_open or not borrower.is_idle:
                self._borrowers[key] = borrower
        return True

    def _terms_of(self, grant: Grant, account: Account, now: float) -> Terms:
        starting = now < (ends_at := boost_ends_at(account, grant.startup_quota_percent, grant.startup_s))
        if starting:
            self._terms_last_until = min(self._terms_last_until, ends_at)
        limit = grant.limit_us / grant.period_us
        cap = self._policy.namespace_cap(account.namespace) if self._policy else None
        return Terms(
            limit=limit,
            most=limit * (grant.startup_quota_percent if starting else grant.max_quota_percent) / 100,
            budget_s=grant.budget_s,
            namespace=account.namespace,
            namespace_cap=math.inf if cap is None else cap,
            priority=grant.priority,
            lend_by=delivery(account, grant.lend_by, starting),
            starting=starting,
            period_s=grant.period_us / 1e6,
        )

    def _observe_containers(self, now: float) -> dict[str, float]:
        """Returns the CPU seconds that each borrower has borrowed since the last tick."""
        self._usage.begin(now)
        seconds, borrowed_s = self._usage.seconds, {}
        for key, container in self._scalable.items():
            used, throttled = self._usage.of(container)
            is_busy = throttled or used >= NEAR_LIMIT * container.terms.limit * seconds
            if seconds > 0 and (is_busy or key in self._borrowers):
                borrower, sample = self._borrowers.get(key, Borrower()), Sample(seconds, used, throttled)
                borrowed_s[key] = borrowed(borrower, container.terms, sample)
                self._borrowers[key] = observe_borrower(borrower, container.terms, sample)
        return borrowed_s

    def _observe_node(self, now: float, borrowed_s: float) -> None:
        sample, policy = self._node_usage.sample(now, borrowed_s), self._policy
        if sample is None or policy is None:
            self._load = NodeLoad()
        else:
            bounds = Bounds(policy.node_threshold_percent / 100, policy.node_ceiling_percent / 100)
            self._load = observe_node(self._load, sample, bounds)

    def _lend(self, now: float, borrowed_s: dict[str, float], seconds: float) -> None:
        for key in self._scalable.keys() & self.top_ups.failed:
            self._books.top_ups_failed(self._scalable[key].key)
            self._terms_last_until = -math.inf
        loans = self._share_out(now)
        # What the kernel refuses to one container goes to the others.
        while refused := self._raises.lend(self._by("raise", loans), self._state, now):
            self._barring.bar_raises(refused)
            loans = self._share_out(now)
        self.top_ups.lend(self._by("top-up", loans))
        # A closed node takes back its share once for each sample.
        self._load = self._load._replace(kept=1)
        for key, loan in loans.items():
            self._book(key, loan, borrowed_s.get(key, 0), seconds, now)
        self.top_ups.short.clear()

    def _share_out(self, now: float) -> dict[str, Loan]:
        self._renew_terms(now)
        terms = {key: self._scalable[key].terms for key in self._borrowers}
        active = {key: self._scalable[key] for key, each in self._borrowers.items() if each.is_active}
        return lend(self._borrowers, terms, self._load, self._barring.barred(active, self._state, now))

    def _by(self, lend_by: str, loans: dict[str, Loan]) -> dict[str, tuple[Scalable, float]]:
        lent = {}
        for key, (cpus, _refused) in loans.items():
            container, borrower = self._scalable[key], self._borrowers[key]
            if cpus and container.terms.lend_by == lend_by:
                lent[key] = (
                    container,
                    raise_for(borrower, container.terms, cpus) if lend_by == "raise" else cpus,
                )
        return lent

    def _book(self, key: str, loan: Loan, borrowed_s: float, seconds: float, now: float) -> None:
        container, borrower = self._scalable[key], self._borrowers.pop(key)._replace(loan=loan.cpus)
        if key in self.top_ups.short:
            borrower, loan = borrower._replace(wants_more=True), loan._replace(refused="node_busy")
        account = booked(self._books.accounts[container.key], borrower, loan, borrowed_s, seconds)
        self._books.enter(container.key, account, container.terms, now)
        if container.terms.largest_loan <= 0:
            self._terms_last_until = -math.inf
        if not borrower.is_idle:
            self._borrowers[key] = borrower


def _without_loans(state: State) -> dict[str, object]:
    return {uid: (pod.grants, pod.phase) for uid, pod in state.pods.items()}
