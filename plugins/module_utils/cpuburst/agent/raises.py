"""Delivers loans by raising quotas, which the reconciler records and writes."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Callable

from ..core.events import Event, Lend
from ..core.state import State
from ..engine.reconciler import Outcome
from .usage import Scalable

# After a refused write; on cgroup v1 a parent's quota can forbid a raise for good.
_RETRY_AFTER_S, _RETRY_UNSAVED_AFTER_S = 30.0, 1.0
# Each write of a quota also refills it, so following every small change of a share would overdraw the node.
_ADJUST_EVERY_S, _SMALL_CHANGE = 1.0, 0.25
# More than it takes to repay one refill, or each write would call for the next.
_LEAST_CHANGE = 0.03


class Raises:
    def __init__(self, handle: Callable[[Event], Outcome]) -> None:
        self._handle = handle
        self._next_adjustment = 0.0

    def lend(self, loans: Mapping[str, tuple[Scalable, float]], state: State, now: float) -> dict[str, float]:
        """These loans, in CPUs by container id, and no others. Returns when to retry those that failed."""
        may_adjust = now >= self._next_adjustment
        wanted: dict[str, dict[str, int]] = {uid: {} for uid, pod in state.pods.items() if pod.lent_us}
        for key, (container, cpus) in loans.items():
            grant, old = container.grant, state.pods[container.uid].lent_us.get(key)
            if not (new := round(cpus * grant.period_us)):
                continue
            if old and 0 < (change := abs(new - old) / (grant.limit_us + old)) < _SMALL_CHANGE:
                if may_adjust and (change >= _LEAST_CHANGE or cpus == container.terms.largest_loan):
                    self._next_adjustment = now + _ADJUST_EVERY_S
                else:
                    new = old
            wanted.setdefault(container.uid, {})[key] = new
        changed = {uid: each for uid, each in wanted.items() if each != state.pods[uid].lent_us}
        if not changed:
            return {}
        outcome = self._handle(Lend(changed))
        pods = outcome.state.pods
        refused = [key for uid, each in changed.items() for key in each if uid in pods and pods[uid].failures]
        return dict.fromkeys(refused, now + (_RETRY_UNSAVED_AFTER_S if outcome.unsaved else _RETRY_AFTER_S))
