"""How much CPU the node has to lend."""

from __future__ import annotations

from typing import NamedTuple

_WINDOW_S = 0.99  # A second, also when ticks come a little early.
# On a small node, one spike beside kubelet's housekeeping passes the threshold, so a moment must not count.
# It is the ceiling that protects neighbours meanwhile.
_CHANGE_AFTER_S = 3.0
# Above the threshold, loans shrink to nothing over this time.
_CLOSING_S = 0.9
# Idle CPU is noisy, so the pool stays put while it is within these shares of the node's CPUs.
_POOL_MAY_EXCEED, _POOL_MAY_LAG = 0.015, 0.03


class Use(NamedTuple):
    """CPUs, and the CPU seconds used on them. Those that were borrowed are left out."""

    cpus: int
    used: float


class NodeSample(NamedTuple):
    seconds: float
    whole: Use
    shared: Use  # The CPUs that kubelet has not given to a container for itself.


class Bounds(NamedTuple):
    """As shares of the node."""

    threshold: float
    ceiling: float


class NodeLoad(NamedTuple):
    window: tuple[NodeSample, ...] = ()
    pool: float = 0  # The CPUs that may be on loan.
    open: bool = False  # Whether the node is under its threshold.
    busy_s: float = 0  # Grows above the threshold and shrinks below it. At its ends, `open` changes.
    closing_s: float = 0  # Until a closed node has no loans.
    kept: float = 0  # The share of its loans that a closed node keeps in this round.


def observe_node(load: NodeLoad, sample: NodeSample, bounds: Bounds) -> NodeLoad:
    window = (*load.window, sample)
    seconds = sum(each.seconds for each in window)
    while seconds - window[0].seconds >= _WINDOW_S:
        seconds, window = seconds - window[0].seconds, window[1:]
    if seconds < _WINDOW_S:
        return load._replace(window=window)

    whole = max(sum(each.whole.used for each in window), 0) / seconds
    shared = max(sum(each.shared.used for each in window), 0) / seconds
    cpus = sample.whole.cpus
    idle = max(min(bounds.ceiling * cpus - whole, bounds.ceiling * sample.shared.cpus - shared), 0)
    is_close = idle > 0 and -_POOL_MAY_EXCEED * cpus <= idle - load.pool <= min(
        _POOL_MAY_LAG * cpus, idle / 20
    )
    load = load._replace(window=window, pool=load.pool if is_close else idle)
    return _open_or_close(load, whole > bounds.threshold * cpus, sample.seconds)


def _open_or_close(load: NodeLoad, is_busy: bool, seconds: float) -> NodeLoad:
    busy_s = min(max(load.busy_s + (seconds if is_busy else -seconds), 0), _CHANGE_AFTER_S)
    if busy_s == 0 or (load.open and busy_s < _CHANGE_AFTER_S):
        return load._replace(open=True, busy_s=busy_s)
    before = _CLOSING_S if load.open else load.closing_s
    closing_s = max(before - seconds, 0)
    kept = closing_s / before if before else 0
    return load._replace(open=False, busy_s=busy_s, closing_s=closing_s, kept=kept)
