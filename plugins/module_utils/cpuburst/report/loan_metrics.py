"""The ledger as series, from which borrowing can be charged back."""

from __future__ import annotations

import math
from dataclasses import replace

from ..lending.accounts import REFUSALS, Account, Ledger, sums_by_owner
from .exposition import Family, one

# Prometheus's increase() does not count the value with which a series begins, and that can be a whole
# start-up boost. So new counters show 0 until any usual scrape has seen them.
_SHOW_ZERO_FOR_S = 120


def loan_families(ledger: Ledger, now: float, most: int) -> list[Family]:
    sums = sums_by_owner(ledger)
    shown = [(owner, _as_shown(sums[owner], now)) for owner in _by_precedence(ledger, sums)]
    namespaces = [({"pod_namespace": owner}, each) for owner, each in shown if "/" not in owner]
    pods = [
        ({"pod_namespace": each.namespace, "pod_name": each.pod}, each)
        for owner, each in shown
        if "/" in owner
    ]
    omitted = len(namespaces[most:]) + len(pods[most:])
    return [
        ("borrowers_omitted", "Namespaces and pods whose loans have no series.", one(omitted)),
        *_of_namespaces(namespaces[:most]),
        *_of_pods(pods[:most]),
    ]


def _by_precedence(ledger: Ledger, sums: dict[str, Account]) -> list[str]:
    """Those that run, the oldest first so that series do not come and go. Then those that ended last."""
    closes_at = dict.fromkeys(sums, -math.inf)
    for account in ledger.accounts.values():
        for owner in (account.namespace, f"{account.namespace}/{account.pod}"):
            closes_at[owner] = max(closes_at[owner], account.closes_at or math.inf)
    return sorted(sums, key=lambda owner: (-closes_at[owner], sums[owner].opened_at))


def _as_shown(account: Account, now: float) -> Account:
    is_new = now - account.opened_at < _SHOW_ZERO_FOR_S
    return replace(account, borrowed_s=0, refused_s={}) if is_new else account


def _of_namespaces(namespaces: list[tuple[dict[str, str], Account]]) -> list[Family]:
    return [
        (
            "namespace_borrowed_cpu_seconds_total",
            "CPU time that a namespace's containers used above their limits, on loan.",
            [(labels, each.borrowed_s) for labels, each in namespaces],
        ),
        (
            "namespace_refused_seconds_total",
            "Time for which a namespace's containers wanted more than they were lent.",
            [
                (labels | {"reason": reason}, each.refused_s.get(reason, 0))
                for labels, each in namespaces
                for reason in REFUSALS
            ],
        ),
    ]


def _of_pods(pods: list[tuple[dict[str, str], Account]]) -> list[Family]:
    return [
        ("pod_loan_cpus", "What a pod has on loan now.", [(labels, each.loan_cpus) for labels, each in pods]),
        (
            "pod_borrowed_cpu_seconds_total",
            "CPU time that a pod's containers used above their limits, on loan.",
            [(labels, each.borrowed_s) for labels, each in pods],
        ),
        (
            "pod_refused_seconds_total",
            "Time for which a pod's containers wanted more than they were lent.",
            [(labels, sum(each.refused_s.values())) for labels, each in pods],
        ),
    ]
