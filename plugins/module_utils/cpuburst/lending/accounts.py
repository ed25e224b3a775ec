"""What each container has borrowed, was refused and may still spend.

An account goes by pod and container name, so that it outlives the container and the agent.
These classes are also a file format: a new field needs a default.
"""

# No postponed annotations here, as the format reads the fields' types, also on Python 3.9.
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Optional

REFUSALS = ("node_busy", "budget_spent", "cap", "priority", "resize", "disabled", "cannot_raise")
_BOOST_RENEWS_AFTER_S = 300.0
# Longer than kubelet waits before it restarts a container.
_KEEP_S = 600.0

AccountKey = tuple[str, str]  # Pod UID and container name.


@dataclass(frozen=True)
class Account:
    """Times are on the monotonic clock."""

    namespace: str
    pod: str = ""
    opened_at: float = 0
    loan_cpus: float = 0  # As delivered.
    lend_by: Optional[str] = None  # The way of delivery, while it has or wants a loan.
    borrowed_s: float = 0
    # What it uses beyond its limit under a loan, over the last seconds. A loan can also lie unused.
    borrowing_cpus: float = 0
    # The CPU seconds that are missing from full savings, and whether they have run out.
    drawn_s: float = 0
    sustained: bool = False
    refused: Optional[str] = None
    refused_s: Mapping[str, float] = field(default_factory=dict)  # By reason.
    spent_s: float = 0
    exhausted: bool = False
    # The container that last started, when the boost that it has began, and when a restart last got one.
    container_id: str = ""
    boosted_at: Optional[float] = None
    renewed_at: Optional[float] = None
    top_ups_fail: bool = False
    # Set once its container is gone.
    closes_at: Optional[float] = None


class Ledger(NamedTuple):
    accounts: dict[AccountKey, Account]
    closed: dict[str, Account]  # The sums of closed accounts, by owner: NAMESPACE and NAMESPACE/POD.


def with_container(account: Account, container_id: str, started_at: Optional[float]) -> Account:
    """`started_at` is None without a start-up boost. A restart gets a new one, but once in five minutes."""
    is_restart = container_id != account.container_id
    if is_restart or account.closes_at is not None:
        fail = account.top_ups_fail and not is_restart
        account = replace(without_loan(account), container_id=container_id, top_ups_fail=fail, closes_at=None)
    if started_at is None:
        return account
    if account.boosted_at is None:
        return replace(account, boosted_at=started_at)
    if is_restart and (
        account.renewed_at is None or started_at - account.renewed_at >= _BOOST_RENEWS_AFTER_S
    ):
        return replace(account, boosted_at=started_at, renewed_at=started_at)
    return account


def boost_ends_at(account: Account, startup_quota_percent: float, startup_s: float) -> float:
    has_boost = account.boosted_at is not None and startup_quota_percent > 100
    return (account.boosted_at or 0) + startup_s if has_boost else -math.inf


def with_loan(
    account: Account, cpus: float, lend_by: Optional[str], refused: Optional[str], wanted_more_s: float
) -> Account:
    if refused and wanted_more_s:
        refused_s = {**account.refused_s, refused: account.refused_s.get(refused, 0) + wanted_more_s}
        account = replace(account, refused_s=refused_s)
    if (cpus, lend_by, refused) == (account.loan_cpus, account.lend_by, account.refused):
        return account
    borrowing = account.borrowing_cpus if cpus else 0
    return replace(account, loan_cpus=cpus, borrowing_cpus=borrowing, lend_by=lend_by, refused=refused)


def without_loan(account: Account) -> Account:
    return with_loan(account, 0, None, None, 0)


def without_container(account: Account, limit_cpus: Optional[float], now: float) -> Account:
    """It stays for as long as its budget would take to refill, so that staying away gains nothing."""
    refill_s = account.spent_s / limit_cpus if limit_cpus else 0
    return replace(without_loan(account), closes_at=now + _KEEP_S + refill_s)


def close_accounts(ledger: Ledger, now: float) -> Ledger:
    """Those whose time has come. An owner's sums stay while it has an account, so they never fall."""
    accounts = {
        key: each for key, each in ledger.accounts.items() if each.closes_at is None or now < each.closes_at
    }
    if len(accounts) == len(ledger.accounts):
        return ledger
    closing = {key: each for key, each in ledger.accounts.items() if key not in accounts}
    owners = {owner for account in accounts.values() for owner in _owners(account)}
    closed = sums_by_owner(Ledger(closing, ledger.closed))
    return Ledger(accounts, {owner: sums for owner, sums in closed.items() if owner in owners})


def sums_by_owner(ledger: Ledger) -> dict[str, Account]:
    parts = {owner: [sums] for owner, sums in ledger.closed.items()}
    for account in ledger.accounts.values():
        for owner in _owners(account):
            parts.setdefault(owner, []).append(account)
    return {owner: total(accounts) for owner, accounts in parts.items()}


def _owners(account: Account) -> tuple[str, str]:
    return account.namespace, f"{account.namespace}/{account.pod}"


def total(accounts: Sequence[Account]) -> Account:
    """The loans and refusals of one or more accounts, under the names of the first."""
    reasons = {reason for account in accounts for reason in account.refused_s}
    return Account(
        accounts[0].namespace,
        accounts[0].pod,
        opened_at=min(account.opened_at for account in accounts),
        loan_cpus=sum(account.loan_cpus for account in accounts),
        borrowed_s=sum(account.borrowed_s for account in accounts),
        refused_s={reason: sum(each.refused_s.get(reason, 0) for each in accounts) for reason in reasons},
    )
