"""The agent's periodic work: watching files, making room for resizes, drift repair and lending."""

from __future__ import annotations

import contextlib
from typing import Callable

from ..base.errors import BadInput
from ..base.fingerprint import fingerprint
from ..core.events import Check, Event
from ..core.resize import is_reallocated, may_await_container
from ..core.state import State
from ..engine.reconciler import Outcome, Reconciler
from ..node.cgroup.polling import PollingController
from ..node.host.kernel import read_kernel
from .drift import DriftWatch
from .scaler import Scaler

# Short, as the runtime may be waiting for the loop.
LOCK_WAIT_S = 0.7
_SCALING_TICK_S, _ALERT_TICK_S, _IDLE_TICK_S = 0.1, 0.25, 0.75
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
        self._scaler = Scaler(reconciler, self._reader, self._handle)
        self._state = State({})
        self._cgroups: set[str] = set()
        self._next_policy_check = self._scaled_at = 0.0
        self._has_looked_between = False
        self._seen: dict[str, object] = {}

    @property
    def interval_s(self) -> float:
        if self._scaler.is_needed:
            # A steep spike uses up its burst in little more than a period.
            looks = 2 if self._scaler.watches_for_spikes else 1
            return min(_SCALING_TICK_S / looks, self._scaler.top_ups.interval_s)
        return _ALERT_TICK_S if self.drift.is_alert(self._observer.clock()) else _IDLE_TICK_S

    def close(self) -> None:
        self._scaler.close()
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
        if now - self._scaled_at >= _SCALING_TICK_S - min(self.interval_s, _SCALING_TICK_S) / 2:
            self._scaled_at, self._has_looked_between = now, False
            self._scaler.tick(now)
        elif now - self._scaled_at >= 0.4 * _SCALING_TICK_S and not self._has_looked_between:
            self._has_looked_between = True
            if self._scaler.watches_for_spikes and self._scaler.sees_spike(now):
                self._scaler.tick(now)
        self._scaler.keep_up(self._observer.clock())
        if self.drift.is_due(now):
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
                self._scaler.follow_policy(policies.load().policy)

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
        self._scaler.follow(state)
        cgroups = {cgroup for pod in state.pods.values() for cgroup in pod.cgroups}
        self._reader.close_files(self._cgroups - cgroups)
        self._cgroups = cgroups
        if state.lost and not was_lost:
            self._request_pass()
            # Saves what we remember, for which a pass would need the runtime.
            self._handle(Check(()))
