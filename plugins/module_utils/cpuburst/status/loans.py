"""Each container's account of lending, as `status` shows it."""

from __future__ import annotations

from typing import Any

from ..base.units import DEFAULT_PERIOD_US
from ..lending.accounts import Account, boost_ends_at, delivery
from ..lending.model import Terms
from ..policy.decide import Decision


def lending_row(decision: Decision, account: Account | None, now: float) -> dict[str, Any] | None:
    """None for a container that the policy lends nothing."""
    if not (decision.max_quota_us or decision.startup_quota_us):
        return None
    account, container, lending = account or Account(""), decision.container, decision.lending
    limit = (container.limit_us or 0) / (container.period_us or DEFAULT_PERIOD_US)
    budget = Terms(limit, limit * lending.max_quota_percent / 100, lending.budget_s).budget
    starting = now < boost_ends_at(account, lending.startup_quota_percent, lending.startup_s)
    return {
        "lend_by": delivery(account, lending.lend_by, starting),
        "priority": lending.priority,
        "starting": starting,
        "loan_cpus": round(account.loan_cpus, 3),
        "borrowed_cpu_seconds": round(account.borrowed_s, 3),
        "budget_cpu_seconds": round(budget, 3) if lending.budget_s else None,
        "budget_left_cpu_seconds": round(max(budget - account.spent_s, 0), 3) if lending.budget_s else None,
        "refused": account.refused,
        "refused_seconds": round(sum(account.refused_s.values()), 3),
    }
