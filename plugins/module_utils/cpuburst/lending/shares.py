"""How much CPU the node has to lend, and who gets how much of it.

Every round shares the whole pool anew, so it does not matter who came first.
"""

from __future__ import annotations

from collections.abc import Mapping

from ..policy.schema import Policy
from ..policy.values import PRIORITIES
from .model import CpuUse, NodeLoad, NodeUsage, Terms

# In CPUs. Less is a rounding error.
LEAST = 1e-4
_WINDOW_S = 0.99  # A second, also when ticks come a little early.
# On a small node, one spike beside kubelet's housekeeping passes the threshold, so a moment must not count.
# It is the ceiling that protects neighbours meanwhile.
_CHANGE_AFTER_S = 3.0
# Above the threshold, loans shrink to nothing over this time.
_CLOSING_S = 0.9
# Idle CPU is noisy, so the pool stays put while it is within these shares of the node's CPUs.
_POOL_MAY_EXCEED, _POOL_MAY_LAG = 0.015, 0.03


def observe_node(load: NodeLoad, usage: NodeUsage, borrowed_s: float, policy: Policy) -> NodeLoad:
    """What was borrowed does not count, or a loan would crowd itself out."""
    own = (CpuUse(each.cpus, each.used - borrowed_s) for each in (usage.whole, usage.shared))
    window = (*load.window, NodeUsage(usage.seconds, *own))
    seconds = sum(each.seconds for each in window)
    while seconds - window[0].seconds >= _WINDOW_S:
        seconds, window = seconds - window[0].seconds, window[1:]
    if seconds < _WINDOW_S:
        return load._replace(window=window)

    whole = max(sum(each.whole.used for each in window), 0) / seconds
    shared = max(sum(each.shared.used for each in window), 0) / seconds
    cpus, ceiling = usage.whole.cpus, policy.node_ceiling_percent / 100
    idle = max(min(ceiling * cpus - whole, ceiling * usage.shared.cpus - shared), 0)
    is_close = idle > 0 and -_POOL_MAY_EXCEED * cpus <= idle - load.pool <= min(
        _POOL_MAY_LAG * cpus, idle / 20
    )
    load = load._replace(window=window, pool=load.pool if is_close else idle)
    return _open_or_close(load, whole > (policy.node_threshold_percent or 50) / 100 * cpus, usage.seconds)


def _open_or_close(load: NodeLoad, is_busy: bool, seconds: float) -> NodeLoad:
    busy_s = min(max(load.busy_s + (seconds if is_busy else -seconds), 0), _CHANGE_AFTER_S)
    if busy_s == 0 or (load.open and busy_s < _CHANGE_AFTER_S):
        return load._replace(open=True, busy_s=busy_s)
    before = _CLOSING_S if load.open else load.closing_s
    closing_s = max(before - seconds, 0)
    kept = closing_s / before if before else 0
    return load._replace(open=False, busy_s=busy_s, closing_s=closing_s, kept=kept)


def share_out(
    pool: float, wishes: Mapping[str, float], given: Mapping[str, float], terms: Mapping[str, Terms]
) -> dict[str, float]:
    """Adds the pool to what is given: by priority, then equally by namespace, then equally by container."""
    loans = {key: given.get(key, 0) for key in wishes}
    for priority in reversed(PRIORITIES):
        open_wishes: dict[str, dict[str, float]] = {}
        caps = {}
        for key, wish in wishes.items():
            if terms[key].priority == priority and wish > loans[key]:
                open_wishes.setdefault(terms[key].namespace, {})[key] = wish - loans[key]
                caps[terms[key].namespace] = terms[key].namespace_cap
        if not open_wishes or pool < LEAST:
            continue
        held = by_namespace(loans, terms)
        totals = {
            name: min(sum(each.values()), caps[name] - held[name]) for name, each in open_wishes.items()
        }
        for name, share in _equally(pool, totals).items():
            for key, more in _equally(share, open_wishes[name]).items():
                loans[key] = min(loans[key] + more, wishes[key])
                pool -= more
    return loans


def _equally(pool: float, wishes: Mapping[str, float]) -> dict[str, float]:
    """Smallest wish first, so that what it leaves of an equal share goes to the larger ones."""
    shares = {}
    for served, key in enumerate(sorted(wishes, key=wishes.__getitem__)):
        shares[key] = max(min(wishes[key], pool / (len(wishes) - served)), 0) if pool >= LEAST else 0
        pool -= shares[key]
    return shares


def by_namespace(loans: Mapping[str, float], terms: Mapping[str, Terms]) -> dict[str, float]:
    totals: dict[str, float] = {}
    for key, cpus in loans.items():
        totals[terms[key].namespace] = totals.get(terms[key].namespace, 0) + cpus
    return totals
