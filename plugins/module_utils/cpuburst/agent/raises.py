"""Delivers loans by raising quotas, which the reconciler records and writes."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Callable

from ..base.units import holds_limit
from ..core.events import Event, Lend
from ..core.state import PodState, State
from ..core.targets import base_quota
from ..engine.reconciler import Outcome
from ..node.observer import Observer
from .usage import Scalable

# After a refused write; on cgroup v1 a parent's quota can forbid a raise for good.
_RETRY_AFTER_S = 30.0
_LOOK_AGAIN_AFTER_S = 1.0


class Raises:
    def __init__(self, observer: Observer, handle: Callable[[Event], Outcome]) -> None:
        self._observer = observer
        self._handle = handle
        # By container id: whether it can be raised, and until when that holds.
        self._known: dict[str, tuple[bool, float]] = {}

    def is_possible(self, key: str, pod: PodState, now: float) -> bool:
        """We lend only on top of the limit, and not on a quota that someone else has set."""
        if key not in self._known or now >= self._known[key][1]:
            grant = pod.grants[key]
            found, _unreadable = self._observer.bandwidths(grant.cgroups)
            quotas = [base_quota(pod, cgroup, live) or 0 for cgroup, live in found.items()]
            at_limit = [holds_limit(quota, grant.limit_us, grant.period_us) for quota in quotas or [0]]
            self._known[key] = all(at_limit), now + _LOOK_AGAIN_AFTER_S
        return self._known[key][0]

    def lend(self, loans: Mapping[str, tuple[Scalable, float]], state: State, now: float) -> bool:
        """These loans, in CPUs by container id, and no others. False if one has turned out impossible."""
        self._known = {key: known for key, known in self._known.items() if now < known[1]}
        wanted: dict[str, dict[str, int]] = {uid: {} for uid, pod in state.pods.items() if pod.lent_us}
        for key, (container, cpus) in loans.items():
            if lent_us := round(cpus * container.grant.period_us):
                wanted.setdefault(container.uid, {})[key] = lent_us
        changed = {uid: each for uid, each in wanted.items() if each != state.pods[uid].lent_us}
        if not changed:
            return True
        outcome = self._handle(Lend(changed))
        pods = outcome.state.pods
        refused = [key for uid, each in changed.items() for key in each if uid in pods and pods[uid].failures]
        retry_at = now + (_LOOK_AGAIN_AFTER_S if outcome.unsaved else _RETRY_AFTER_S)
        self._known |= dict.fromkeys(refused, (False, retry_at))
        return not refused
