"""The ledger: the file under /run in which the agent keeps the accounts of lending."""

from __future__ import annotations

import json

from ..util.files import is_locked, read_bytes, write_atomically
from ..util.paths import NodePaths
from ..util.typed_json import DAMAGE, encode, reader
from .accounts import Account, AccountKey, Ledger, without_loan


def write_ledger(paths: NodePaths, ledger: Ledger) -> None:
    accounts = {"/".join(key): account for key, account in ledger.accounts.items()}
    write_atomically(
        paths.ledger, encode({"version": 1, "accounts": accounts, "closed": ledger.closed}).encode()
    )


def read_ledger(paths: NodePaths) -> Ledger:
    """A damaged one is empty: nothing in it is needed to undo anything."""
    # What a dead agent had lent has ended with it.
    as_of_now = (lambda account: account) if is_locked(paths.agent_lock) else without_loan
    try:
        document, read = json.loads(read_bytes(paths.ledger) or b""), reader(Account)
        accounts = {
            key.rpartition("/")[::2]: as_of_now(read(each)) for key, each in document["accounts"].items()
        }
        return Ledger(accounts, {name: read(each) for name, each in document["closed"].items()})
    except DAMAGE:
        return Ledger({}, {})


def read_accounts(paths: NodePaths) -> dict[AccountKey, Account]:
    return read_ledger(paths).accounts
