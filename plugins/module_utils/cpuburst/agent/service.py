"""The resident process: one loop that hands events to the reconciler, and ticks in between.

Whatever has to wait for a socket has a thread: NRI, the API server, and the runtime's list of pods.
"""

from __future__ import annotations

import contextlib
import gc
import json
import logging
import os
import queue
import resource
import signal
import sys
import threading
from collections.abc import Iterator
from typing import TYPE_CHECKING, Callable

from ..base.errors import CpuburstError, LockBusy
from ..base.files import remove, touch, write_atomically
from ..base.fingerprint import fingerprint
from ..core.events import Event, Release
from ..engine.inputs import from_nri
from ..engine.passes import apply
from ..engine.reconciler import Outcome, Reconciler
from ..node.locks import take_lock
from ..node.runtime import nri
from ..node.runtime.cri import Cri
from .nri_link import NriLink
from .systemd import notify
from .ticker import LOCK_WAIT_S, Ticker

if TYPE_CHECKING:
    from .api_watch import ApiWatch

log = logging.getLogger("cpuburst")

_BETWEEN_PASSES_S, _RETRY_PASS_S = 0.25, 5.0
# While we are healthy, the timer's passes end at once unless a trigger has changed.
_PASS_AT_LEAST_EVERY_S = 120.0
_HOUSEKEEPING_S, _COLLECT_EVERY_S = 1.0, 30.0


def run_agent(new_reconciler: Callable[[], Reconciler]) -> int:
    agent = Agent(new_reconciler)
    try:
        take_lock(agent.paths.agent_lock, 2)
    except LockBusy:
        raise CpuburstError("another agent is running on this node") from None
    # Polled files stay open, several for each cgroup.
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    # The collections below then need not walk all our code.
    gc.freeze()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_frame: agent.stop())
    try:
        agent.run()
    finally:
        outcome = agent.reconciler.handle(Release(), 2)
    return 1 if any(finding.is_failure for finding in outcome.findings) else 0


class Agent:
    def __init__(self, new_reconciler: Callable[[], Reconciler]) -> None:
        self._new_reconciler = new_reconciler
        self.reconciler = new_reconciler()
        observer = self.reconciler.observer
        self.paths, self._clock = observer.paths, observer.clock
        self._settings_seen = fingerprint(self.paths.settings)
        self._is_running = True
        self._inbox: queue.SimpleQueue[tuple[Event, queue.SimpleQueue[Outcome | Exception]]] = (
            queue.SimpleQueue()
        )
        self._pass_wanted = threading.Event()
        self._stopping, self._api_stopping = threading.Event(), threading.Event()
        self._ticker = Ticker(self.reconciler, self._pass_wanted.set)
        self._nri = NriLink(
            self.paths,
            observer.settings,
            self._runtime,
            self._on_nri,
            self._pass_wanted.set,
            self._stopping,
        )
        self._api: ApiWatch | None = None
        self._threads: dict[str, threading.Thread] = {}
        self._own_files: object = None
        self._published: object = None
        self._pod_triggers_seen: object = None
        self._failing: dict[str, str] = {}
        self._next_collection = 0.0

    def stop(self) -> None:
        """Takes no lock, so a signal handler may call it."""
        self._is_running = False

    def run(self) -> None:
        self.reconciler.handle(Release(), 2)
        self._start("passes", self._run_passes)
        self._start("NRI", self._nri.run)
        self._watch_api()
        with self._attempting("status"):
            self._publish_status()
        notify("READY=1")
        next_housekeeping = 0.0
        try:
            while self._is_running:
                began = self._clock()
                with self._attempting("tick"):
                    self._ticker.tick()
                if began >= next_housekeeping:
                    next_housekeeping = began + _HOUSEKEEPING_S
                    self._keep_house()
                interval = self._ticker.interval_s
                self._handle_an_event_before(max(began + interval, self._clock() + interval / 2))
        finally:
            self._stopping.set()
            self._ticker.close()
            with contextlib.suppress(OSError):
                remove(self.paths.agent_passes_flag)

    def _handle_an_event_before(self, deadline: float) -> None:
        """Only one, as a start or a resize changes what the next tick must do."""
        with contextlib.suppress(queue.Empty):
            event, reply = self._inbox.get(timeout=max(deadline - self._clock(), 0))
            try:
                reply.put(self.reconciler.handle(event, LOCK_WAIT_S))
            except Exception as error:  # The sender knows what to do about it.
                reply.put(error)

    def _submit(self, event: Event, timeout_s: float | None = None) -> Outcome:
        """From another thread. The event is handled even if the sender has stopped waiting."""
        reply: queue.SimpleQueue[Outcome | Exception] = queue.SimpleQueue()
        self._inbox.put((event, reply))
        try:
            outcome = reply.get(timeout=timeout_s)
        except queue.Empty:
            raise CpuburstError("the agent is too busy to answer in time") from None
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    def _runtime(self) -> Cri:
        return self.reconciler.observer.runtime()

    def _on_nri(self, message: nri.Event, timeout_s: float) -> None:
        deadline = self._clock() + timeout_s
        event = from_nri(self.reconciler, message)
        if event is not None and self._submit(event, max(deadline - self._clock(), 0)).unsaved:
            self._pass_wanted.set()

    def _run_passes(self) -> None:
        while not self._stopping.is_set():
            self._pass_wanted.wait(_RETRY_PASS_S if "pass" in self._failing else _PASS_AT_LEAST_EVERY_S)
            self._pass_wanted.clear()
            with self._attempting("pass"):
                if apply(self.reconciler, lambda event, _wait_s: self._submit(event)).is_unfinished:
                    self._pass_wanted.set()
            self._stopping.wait(_BETWEEN_PASSES_S)

    def _start(self, name: str, work: Callable[[], None]) -> None:
        self._threads[name] = threading.Thread(target=work, daemon=True)
        self._threads[name].start()

    def _watch_api(self) -> None:
        self._api_stopping.set()
        self._threads.pop("API", None)
        self._api, self._api_stopping = None, threading.Event()
        if (settings := self.reconciler.observer.settings).api_server:
            from . import api_watch  # TLS costs megabytes that most nodes need not pay.

            self._api = api_watch.ApiWatch(self.paths, settings, self._pass_wanted.set, self._api_stopping)
            self._start("API", self._api.run)

    def _keep_house(self) -> None:
        for name, thread in self._threads.items():
            if not thread.is_alive():
                raise CpuburstError(f"the agent's thread for {name} has died")
        # After an upgrade or a wiped /run, only a new process is right.
        own_files = [fingerprint(path) for path in (os.path.abspath(sys.argv[0]), self.paths.agent_lock)]
        if own_files != (self._own_files or own_files):
            log.info("the helper or its files were replaced; exiting, to be started again")
            self.stop()
            return
        self._own_files = own_files
        notify("WATCHDOG=1")
        with self._attempting("settings"):
            self._follow_settings()
        with self._attempting("status"):
            self._publish_status()
            self._take_over_passes()
        if self._clock() >= self._next_collection:
            self._next_collection = self._clock() + _COLLECT_EVERY_S
            # Python hoards dead tuples until a full collection, which a quiet process never triggers.
            gc.collect()

    def _follow_settings(self) -> None:
        """In this process, as a new one would have to register with NRI again."""
        seen = fingerprint(self.paths.settings)
        if seen != self._settings_seen:
            self.reconciler = self._new_reconciler()
            self._settings_seen, self._nri.settings = seen, self.reconciler.observer.settings
            self._ticker.close()
            self._ticker = Ticker(self.reconciler, self._pass_wanted.set)
            self._watch_api()

    def _publish_status(self) -> None:
        status = {
            "pid": os.getpid(),
            "nri": self._nri.state,
            "nri_detail": self._nri.detail,
            "api": self._api.state if self._api else "off",
            "api_error": self._api.error if self._api else None,
            "repairs": self._ticker.drift.repairs,
            "contested": self._ticker.drift.contested,
        }
        if status != self._published or "status" in self._failing:
            write_atomically(self.paths.agent_status, json.dumps(status).encode())
            self._published = status
        elif not self._failing:
            # Tells the oneshot that we are healthy.
            os.utime(self.paths.agent_status)

    def _take_over_passes(self) -> None:
        """NRI has done what is urgent when a container starts or is resized, so the rest can wait for us."""
        observer = self.reconciler.observer
        # Only the oneshot writes metrics.
        if self._nri.state != "connected" or self._failing or observer.settings.metrics_dir:
            remove(self.paths.agent_passes_flag)
            return
        touch(self.paths.agent_passes_flag)
        seen = [fingerprint(path) for path in observer.pod_triggers]
        if seen != self._pod_triggers_seen:
            self._pod_triggers_seen = seen
            self._pass_wanted.set()

    @contextlib.contextmanager
    def _attempting(self, work: str) -> Iterator[None]:
        """A failure that lasts is logged once."""
        try:
            yield
        except (CpuburstError, OSError) as error:
            if self._failing.get(work) != str(error):
                log.warning("%s", error)
            self._failing[work] = str(error)
        else:
            self._failing.pop(work, None)
