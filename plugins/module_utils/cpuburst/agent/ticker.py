"""The agent's periodic work: watching files, making room for resizes, drift repair and lending."""

from __future__ import annotations

import contextlib
import math
from typing import Callable

from ..base.errors import BadInput
from ..base.fingerprint import fingerprint
from ..core.events import Check, Event
from ..core.resize import is_reallocated, may_await_container
from ..core.state import State
from ..engine.reconciler import Outcome, Reconciler
from ..lending.driver import Lender
from ..node.cgroup.polling import PollingController
from ..node.host.kernel import read_kernel
from .drift import DriftWatch

# Short, as the runtime may be waiting for the loop.
LOCK_WAIT_S = 0.7
_ALERT_TICK_S, _IDLE_TICK_S = 0.25, 0.75
# At every idle tick, and no more often when ticks are shorter.
_POLICY_CHECK_EVERY_S = 0.4


class Ticker:
    def __init__(self, reconciler: Reconciler, request_pass: Callable[[], None]) -> None:
        self._reconciler = reconciler
        self._observer = observer = reconciler.observer
        self._request_pass = request_pass
        self._reader = PollingController(observer.controller)
        may_reset = observer.controller.unified and read_kernel(observer.paths).reset_bug(True) != "no"
        self.drift = DriftWatch(self._reader, self._handle, request_pass, may_reset)
        self.lender = Lender(reconciler, self._reader)
        self._state = State({})
        self._cgroups: set[str] = set()
        self._next_policy_check = 0.0
        self._lender_wakes_in_s = math.inf
        self._seen: dict[str, object] = {}

    @property
    def interval_s(self) -> float:
        is_alert = self.drift.is_alert(self._observer.clock())
        return min(self._lender_wakes_in_s, _ALERT_TICK_S if is_alert else _IDLE_TICK_S)

    def close(self) -> None:
        self.lender.close()
        self._reader.close_files()

    def tick(self) -> None:
        """May be called at any time, and does what is due."""
        now = self._observer.clock()
        self._follow(self._reconciler.record.poll())
        if self._changed(*self._observer.resize_files):
            self._make_room()
        if now >= self._next_policy_check:
            self._next_policy_check = now + _POLICY_CHECK_EVERY_S
            self._check_policy()
        now = self._observer.clock()
        self._lender_wakes_in_s = self.lender.tick(now) - now
        if self.drift.is_due(now):
            self._follow(self._reconciler.record.poll())
            self.drift.tick(self._state, now)

    def _handle(self, event: Event) -> Outcome:
        outcome = self._reconciler.handle(event, LOCK_WAIT_S)
        self._follow(self._reconciler.record.poll())
        return outcome

    def _check_policy(self) -> None:
        paths, policies = self._observer.paths, self._reconciler.policies
        if self._changed(policies.path, paths.disabled_flag, paths.disabled_until_reboot_flag):
            self._request_pass()
            with contextlib.suppress(BadInput):
                self.lender.follow_policy(policies.load().policy)

    def _changed(self, *files: str) -> bool:
        current = [fingerprint(path) for path in files]
        changed, self._seen[files[0]] = current != self._seen.get(files[0]), current
        return changed

    def _make_room(self) -> None:
        allocations, pods = self._observer.allocation_file.read() or {}, self._state.pods
        due = [uid for uid, pod in pods.items() if is_reallocated(pod, allocations.get(uid))]
        if due or any(may_await_container(pod, allocations.get(uid)) for uid, pod in pods.items()):
            self._request_pass()
        if due:
            self._handle(Check(due))

    def _follow(self, state: State) -> None:
        if state is self._state:
            return
        was_lost, self._state = self._state.lost, state
        cgroups = {cgroup for pod in state.pods.values() for cgroup in pod.cgroups}
        self._reader.close_files(self._cgroups - cgroups)
        self._cgroups = cgroups
        if state.lost and not was_lost:
            self._request_pass()
            # Saves what we remember, for which a pass would need the runtime.
            self._handle(Check(()))
