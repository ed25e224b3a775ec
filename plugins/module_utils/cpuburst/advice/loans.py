"""What the policy in force lets a container borrow, and what it got or was refused while we sampled."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from ..base.paths import NodePaths
from ..lending.ledger import read_accounts
from ..policy.decide import Decision

# A refusal is the cause of the throttling if it lasted for this share of it.
_EXPLAINS = 0.5


class Loans(NamedTuple):
    max_quota_percent: float = 100
    budget_s: float | None = None
    lend_by: str = "raise"
    priority: str = "normal"
    startup_quota_percent: float = 100
    startup_s: float = 60
    largest_cpus: float = 0
    borrowed_s: float = 0
    # By the agent's reason.
    refused_s: Mapping[str, float] = {}
    # Why the node lends nothing at all, for where the agent's accounts do not say.
    node_refusal: str | None = None

    @property
    def was_lent(self) -> bool:
        return bool(self.largest_cpus or self.borrowed_s)

    def on_terms(self, decision: Decision | None) -> Loans:
        terms = decision if decision and decision.granted else Loans()
        return self._replace(
            max_quota_percent=terms.max_quota_percent,
            budget_s=terms.budget_s,
            lend_by=terms.lend_by,
            priority=terms.priority,
            startup_quota_percent=terms.startup_quota_percent,
            startup_s=terms.startup_s,
        )

    def refusal(self, throttled_s: float, *, of_boost: bool = False) -> str | None:
        if self.refused_s and sum(self.refused_s.values()) >= _EXPLAINS * throttled_s:
            return max(self.refused_s, key=self.refused_s.__getitem__)
        # A start-up boost goes on above the node's threshold.
        return None if of_boost and self.node_refusal == "node_busy" else self.node_refusal


class LoanWatch:
    """Follows the agent's accounts. They count from long before we began, so only their growth is ours."""

    def __init__(self, paths: NodePaths) -> None:
        self._paths = paths
        self._last = dict(read_accounts(paths))
        self._loans: dict[tuple[str, str], Loans] = {}
        self.node_refusal: str | None = None

    @property
    def borrowed_s(self) -> float:
        return sum(loans.borrowed_s for loans in self._loans.values())

    def of(self, pod_uid: str, container_name: str) -> Loans:
        return self._loans.get((pod_uid, container_name), Loans())._replace(node_refusal=self.node_refusal)

    def read(self) -> None:
        for key, account in read_accounts(self._paths).items():
            last, loans = self._last.get(key), self._loans.get(key, Loans())
            refused = Counter(account.refused_s) - Counter(last.refused_s if last else {})
            borrowed = max(account.borrowed_s - (last.borrowed_s if last else 0), 0)
            self._last[key] = account
            self._loans[key] = Loans(
                largest_cpus=max(loans.largest_cpus, account.loan_cpus),
                borrowed_s=loans.borrowed_s + borrowed,
                refused_s=refused + Counter(loans.refused_s),
            )
