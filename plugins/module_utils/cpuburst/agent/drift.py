"""Notices values that are no longer what we wrote, and has them repaired."""

from __future__ import annotations

import logging
from typing import Callable

from ..node.cgroup.polling import PollingController
from ..node.host.kernel import read_kernel
from ..reconcile.events import Check
from ..reconcile.model import Owned, Phase, PodState, State
from ..reconcile.reconciler import BRIEF_WAIT_S, Reconciler
from ..reconcile.targets import base_quota, is_our_burst
from .schedule import Every

log = logging.getLogger("cpuburst")

# So many overwrites within this time mean another writer, whom we then answer only now and then.
_CONTESTED_AFTER, _CONTESTED_WITHIN_S, _CONTESTED_REPAIR_EVERY_S = 5, 120.0, 30.0
_CHECK_EVERY_S = 1.5
# Two resets in a row leave 0, as another writer may. So after a repair we look more often.
_ALERT_FOR_S, _ALERT_CHECK_EVERY_S = 5.0, 0.25


class DriftWatch:
    def __init__(
        self, reconciler: Reconciler, reader: PollingController, request_pass: Callable[[], None]
    ) -> None:
        self._reconciler = reconciler
        self._reader = reader
        self._request_pass = request_pass
        # Where the kernel may have the reset bug, a burst of 0 proves no other writer.
        self._may_reset = reader.unified and read_kernel(reconciler.observer.paths).reset_bug(True) != "no"
        self._quotas: dict[str, int | None] = {}
        self._overwrites: dict[str, list[float]] = {}
        self._contested: dict[str, str] = {}
        self._ask_again = False
        # The state, if the last look at its cgroups left nothing to do or to wait for.
        self._calm: State | None = None
        self._checks, self._alert_until = Every(), 0.0
        self.repairs = 0
        # A pass or a loan may come upon a changed burst before we look.
        reconciler.on_repair = self._count_repair

    @property
    def contested(self) -> list[str]:
        return sorted(set(self._contested.values()))

    def tick(self, now: float) -> float:
        if self._checks.is_due(now, self._period_s(now)):
            self._check(self._reconciler.record.poll(), now)
        return self._checks.next_at(self._period_s(now))

    def _period_s(self, now: float) -> float:
        return _ALERT_CHECK_EVERY_S if now < self._alert_until else _CHECK_EVERY_S

    def _check(self, state: State, now: float) -> None:
        if state is self._calm and self._reader.bandwidths_are_unchanged():
            return
        self._calm = None
        self._reader.forget_bandwidths()
        before, self._quotas = self._quotas, {}
        drifted: set[str] = set()
        resized = False
        for uid, pod in state.pods.items():
            if pod.phase is Phase.SETTLING and not pod.is_resizing(now):
                drifted.add(uid)
            for cgroup, owned in pod.claims.items():
                try:
                    live = self._reader.bandwidth(cgroup)
                except OSError:
                    live = None
                if live is None:
                    drifted.add(uid)
                    continue
                self._quotas[cgroup] = base = base_quota(pod, cgroup, live)
                resized |= before.get(cgroup, base) != base
                if live.burst_us is not None and self._needs_repair(cgroup, owned, live.burst_us, now):
                    drifted.add(uid)
                if owned.quotas and live.quota_us not in owned.quotas:
                    drifted.add(uid)
        # The runtime reports a new limit a moment after the cgroup has it.
        if resized or self._ask_again:
            self._request_pass()
        self._ask_again = resized
        self._forget_old_overwrites(now)
        if drifted:
            self._reconciler.handle(Check(sorted(drifted), may_raise=True), BRIEF_WAIT_S)
        elif not (resized or self._overwrites or any(pod.is_resizing(now) for pod in state.pods.values())):
            self._calm = state

    def _needs_repair(self, cgroup: str, owned: Owned, burst: int, now: float) -> bool:
        if not owned.bursts or burst == owned.bursts[-1]:
            return False
        if cgroup not in self._contested or self._is_reset(owned, burst):
            return True
        return now - self._overwrites[cgroup][-1] >= _CONTESTED_REPAIR_EVERY_S

    def _is_reset(self, owned: Owned, burst: int) -> bool:
        return is_our_burst(burst, owned.bursts) if burst else self._may_reset

    def _count_repair(self, pod: PodState, cgroup: str, found_burst: int) -> None:
        now = self._reconciler.observer.clock()
        self.repairs += 1
        self._calm = None
        if cgroup not in self._contested:
            self._alert_until = now + _ALERT_FOR_S
        if self._is_reset(pod.claims[cgroup], found_burst):
            return
        overwrites = self._overwrites.setdefault(cgroup, [])
        overwrites.append(now)
        if len(overwrites) >= _CONTESTED_AFTER and cgroup not in self._contested:
            self._contested[cgroup] = pod.name
            log.warning("%s: something else keeps rewriting the burst of %s", pod.name, cgroup)

    def _forget_old_overwrites(self, now: float) -> None:
        recent = {
            key: [at for at in times if now - at < _CONTESTED_WITHIN_S]
            for key, times in self._overwrites.items()
        }
        self._overwrites = {key: times for key, times in recent.items() if times and key in self._quotas}
        self._contested = {key: name for key, name in self._contested.items() if key in self._overwrites}
