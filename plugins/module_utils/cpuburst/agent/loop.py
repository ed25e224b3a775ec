"""The agent's one loop. It alone touches the state and its caches.

Whatever has to wait for a socket has a thread, which owns no state and posts messages to the loop.
In a turn, each part does what is due and says when it next wants to be woken.
"""

from __future__ import annotations

import contextlib
import logging
import queue
import threading
from collections.abc import Iterator
from functools import partial
from typing import Any, Callable

from ..lending.driver import Lender
from ..node.cgroup.polling import PollingController
from ..node.heartbeat import configuration
from ..node.runtime import nri
from ..reconcile.events import Check
from ..reconcile.inputs import from_nri
from ..reconcile.model import State
from ..reconcile.reconciler import BRIEF_WAIT_S, Reconciler
from ..reconcile.resize import is_reallocated, may_await_container
from ..util.errors import BadInput, CpuburstError
from ..util.files import fingerprint
from .drift import DriftWatch
from .pass_runner import PassRunner
from .schedule import Every

log = logging.getLogger("cpuburst")

Work = Callable[[], object]

# Without NRI, only kubelet's files tell of a start or a resize.
_LOOK_EVERY_S, _LOOK_WITHOUT_NRI_EVERY_S = 0.75, 0.25


class Loop:
    def __init__(self, reconciler: Reconciler, in_background: Callable[[Work], None]) -> None:
        """`in_background` has another thread run slow work, one piece after the other."""
        self.reconciler = reconciler
        self.is_on_nri = False
        self._clock = reconciler.observer.clock
        self._inbox: queue.Queue[Work] = queue.Queue()
        self._errors: dict[str, str] = {}
        self._reader = PollingController(reconciler.observer.controller)
        self._passes = PassRunner(reconciler, partial(self.offload, in_background))
        self._lender = Lender(reconciler, self._reader)
        self.drift = DriftWatch(reconciler, self._reader, self._passes.request)
        self._state = State({})
        self._looks = Every()
        self._seen: dict[str, object] = {}

    @property
    def errors(self) -> list[str]:
        errors = (*self._errors.values(), self._passes.error, self.reconciler.unsaved, self._lender.unsaved)
        return [error for error in dict.fromkeys(errors) if error]

    @property
    def applied(self) -> str | None:
        """The configuration that the last pass has brought about, unless anything is amiss."""
        return None if self.errors else self._passes.applied

    def request_pass(self) -> None:
        """From any thread."""
        self._inbox.put(self._passes.request)

    def on_nri(self, message: nri.Event, timeout_s: float) -> None:
        """From any thread. The event is handled even if the sender has stopped waiting."""
        handled = threading.Event()
        self._inbox.put(partial(self._handle_nri, message, handled))
        handled.wait(timeout_s)

    def offload(
        self, thread: Callable[[Work], None], work: Callable[[], Any], then: Callable[[Any], None]
    ) -> None:
        """Hands work to another thread. The loop calls `then` with its result."""
        thread(lambda: self._inbox.put(partial(then, work())))

    def receive(self, until: float) -> bool:
        """One message at most, as a start or a resize changes what the next turn must do."""
        try:
            message = self._inbox.get(timeout=max(until - self._clock(), 0))
        except queue.Empty:
            return False
        message()
        return True

    def turn(self) -> float:
        """May be called at any time. Returns when it next must be."""
        wake_at = self._clock() + _LOOK_EVERY_S
        # Lending comes before drift, so that a loan which has ended is not repaired.
        for name, part in (
            ("files", self._watch_files),
            ("lending", self._lender.tick),
            ("drift", self.drift.tick),
            ("passes", self._passes.tick),
        ):
            with self.attempting(name):
                wake_at = min(wake_at, part(self._clock()))
        return wake_at

    def close(self) -> None:
        self._lender.close()
        self._reader.close_files()

    @contextlib.contextmanager
    def attempting(self, work: str) -> Iterator[None]:
        """A failure that lasts is logged once, and shown until that work succeeds."""
        try:
            yield
        except (CpuburstError, OSError) as error:
            if self._errors.get(work) != str(error):
                log.warning("%s", error)
            self._errors[work] = str(error)
        else:
            self._errors.pop(work, None)

    def _handle_nri(self, message: nri.Event, handled: threading.Event) -> None:
        try:
            event = from_nri(self.reconciler, message)
            if event is not None and self.reconciler.handle(event, BRIEF_WAIT_S).unsaved:
                self._passes.request()
        except Exception as error:  # Whatever went wrong, the container must go ahead.
            log.warning("%s: left to the next pass: %s", message.pod.full_name, error)
            self._passes.request()
        handled.set()

    def _watch_files(self, now: float) -> float:
        reconciler, observer = self.reconciler, self.reconciler.observer
        self._follow_record()
        resizes = [fingerprint(path) for path in observer.resize_files]
        # At every turn, as a loan is in the way of a resize.
        if self._has_changed("resizes", resizes):
            self._make_room()
        period_s = _LOOK_EVERY_S if self.is_on_nri else _LOOK_WITHOUT_NRI_EVERY_S
        if self._looks.is_due(now, period_s):
            if self._has_changed("pods", [fingerprint(path) for path in observer.pod_triggers]):
                self._passes.request()
            current = configuration(observer.paths, reconciler.policies.path)
            if self._has_changed("configuration", current):
                self._follow_configuration(current)
            if reconciler.unsaved:
                reconciler.handle(Check(()), 0)
        return self._looks.next_at(period_s)

    def _has_changed(self, what: str, current: object) -> bool:
        changed, self._seen[what] = current != self._seen.get(what), current
        return changed

    def _follow_configuration(self, current: str) -> None:
        with self.attempting("settings"):
            self.reconciler.follow_settings()
        # The pass tells of a broken policy.
        with contextlib.suppress(BadInput):
            self._lender.follow_policy(self.reconciler.policies.load().policy)
        self._passes.follow(current)

    def _follow_record(self) -> None:
        before, state = self._state, self.reconciler.record.poll()
        if state is before:
            return
        self._state = state
        self._reader.close_files(_cgroups(before) - _cgroups(state))
        if state.lost and not before.lost:
            self._passes.request()
            # Saves what we remember, for which a pass would need the runtime.
            self.reconciler.handle(Check(()), BRIEF_WAIT_S)

    def _make_room(self) -> None:
        allocations, pods = self.reconciler.observer.allocation_file.read() or {}, self._state.pods
        due = [uid for uid, pod in pods.items() if is_reallocated(pod, allocations.get(uid))]
        if due or any(may_await_container(pod, allocations.get(uid)) for uid, pod in pods.items()):
            self._passes.request()
        if due:
            self.reconciler.handle(Check(due), BRIEF_WAIT_S)


def _cgroups(state: State) -> set[str]:
    return {cgroup for pod in state.pods.values() for cgroup in pod.cgroups}
