"""Keeps the ledger, and tells the journal when a loan starts and ends."""

from __future__ import annotations

import contextlib
import logging
from collections.abc import Mapping
from dataclasses import dataclass, replace

from ..base.paths import NodePaths
from ..core.findings import Finding
from ..core.lending import accounts
from ..core.lending.accounts import Account, Ledger
from ..core.lending.borrower import Terms
from ..core.state import State
from ..engine.wording import sentence
from ..node.loans import read_ledger, write_ledger

log = logging.getLogger("cpuburst")

_SAVE_EVERY_S = 1.0
# For each container.
_LOG_A_LOAN_EVERY_S = 60.0

Key = tuple[str, str]  # Pod UID and container name.


@dataclass
class _Logged:
    at: float
    borrowed_before_s: float | None  # None once the loan's end is logged too.
    loans_since: int = 0


class Bookkeeper:
    def __init__(self, paths: NodePaths) -> None:
        self._paths = paths
        self.accounts, self._closed = read_ledger(paths)
        self.accounts = {key: accounts.without_loan(account) for key, account in self.accounts.items()}
        self._limits: dict[Key, float] = {}
        self._logged: dict[Key, _Logged] = {}
        self._saved: Ledger | None = None
        self._next_save = 0.0

    def follow(self, state: State, current: Mapping[Key, str], now: float) -> None:
        """`current` has the id of every container that the policy lets borrow."""
        for key, account in self.accounts.items():
            if key not in current and account.closes_at is None:
                self.enter(key, accounts.without_container(account, self._limits.get(key), now), None, now)
        self._limits = {}
        for key, container_id in current.items():
            pod = state.pods[key[0]]
            grant, (namespace, _slash, name) = pod.grants[container_id], pod.name.partition("/")
            account = self.accounts.get(key) or Account(namespace, name, opened_at=now)
            self._limits[key] = grant.limit_us / grant.period_us
            self.accounts[key] = accounts.with_container(account, container_id, grant.started_at)

    def enter(self, key: Key, account: Account, terms: Terms | None, now: float) -> None:
        before, self.accounts[key] = self.accounts[key], account
        name, logged = f"{account.namespace}/{account.pod}/{key[1]}", self._logged.get(key)
        if terms and account.loan_cpus and not before.loan_cpus:
            if logged and now - logged.at < _LOG_A_LOAN_EVERY_S:
                logged.loans_since += 1
                return
            kind = "start-up boost" if terms.starting else "loan"
            more = (
                f" ({logged.loans_since} more since the last such line)"
                if logged and logged.loans_since
                else ""
            )
            log.info(
                "%s: %s of %.3f CPUs starts, by %s%s", name, kind, account.loan_cpus, terms.lend_by, more
            )
            self._logged[key] = _Logged(now, before.borrowed_s)
        elif not account.loan_cpus and logged and logged.borrowed_before_s is not None:
            why = f" ({account.refused.replace('_', ' ')})" if account.refused else ""
            borrowed_s, logged.borrowed_before_s = account.borrowed_s - logged.borrowed_before_s, None
            log.info("%s: loan ends%s, after %.1f CPU seconds borrowed", name, why, borrowed_s)

    def top_ups_failed(self, key: Key) -> None:
        account = self.accounts[key] = replace(self.accounts[key], top_ups_fail=True)
        log.warning("%s", sentence(Finding("top_ups_fail", (f"{account.namespace}/{account.pod}", key[1]))))

    def save_now_and_then(self, now: float) -> None:
        if now >= self._next_save:
            self._next_save = now + _SAVE_EVERY_S
            self._save(now)

    def close(self, now: float) -> None:
        for key, account in self.accounts.items():
            self.enter(key, accounts.without_loan(account), None, now)
        self._save(now)

    def _save(self, now: float) -> None:
        ledger = accounts.close_accounts(Ledger(self.accounts, self._closed), now)
        self.accounts, self._closed = dict(ledger.accounts), ledger.closed
        self._logged = {key: logged for key, logged in self._logged.items() if key in self.accounts}
        if ledger != self._saved:
            # On a full disk we go on from memory, and the next pass reports it for the record.
            with contextlib.suppress(OSError):
                write_ledger(self._paths, ledger)
                self._saved = ledger
