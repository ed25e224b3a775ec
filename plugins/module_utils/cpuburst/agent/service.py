"""The resident process: the loop, the threads that feed it, and what tells others how the agent is."""

from __future__ import annotations

import contextlib
import gc
import json
import logging
import math
import os
import queue
import resource
import signal
import sys
import threading
from functools import partial
from typing import TYPE_CHECKING, Callable

from .. import VERSION
from ..node.heartbeat import beat
from ..reconcile.events import Release
from ..reconcile.reconciler import Reconciler
from ..util.errors import CpuburstError, LockBusy
from ..util.files import fingerprint, take_lock, write_atomically
from .loop import Loop, Work
from .nri_link import NriLink
from .schedule import Every
from .systemd import notify

if TYPE_CHECKING:
    from .api_watch import ApiWatch
    from .event_poster import EventPoster

log = logging.getLogger("cpuburst")

_HOUSEKEEPING_S, _COLLECT_EVERY_S = 1.5, 30.0


def run_agent(reconciler: Reconciler) -> int:
    try:
        take_lock(reconciler.observer.paths.agent_lock, 2)
    except LockBusy:
        raise CpuburstError("another agent is running on this node") from None
    # Polled files stay open, several for each cgroup.
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    # The collections below then need not walk all our code.
    gc.freeze()
    try:
        agent = Agent(reconciler)
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_frame: agent.stop())
        agent.run()
    finally:
        outcome = reconciler.handle(Release(), 2)
    return 1 if any(finding.is_failure for finding in outcome.findings) else 0


def _work_off(waiting: queue.Queue[Work]) -> None:
    while True:
        waiting.get()()


class Agent:
    def __init__(self, reconciler: Reconciler) -> None:
        observer = reconciler.observer
        self._reconciler, self._paths, self._clock = reconciler, observer.paths, observer.clock
        self.background: queue.Queue[Work] = queue.Queue()
        self.loop = Loop(reconciler, self.background.put)
        self._is_running = True
        self._stopping, self._api_stopping = threading.Event(), threading.Event()
        self.nri = NriLink(
            self._paths,
            observer.settings,
            # The observer is replaced when the settings change.
            lambda: reconciler.observer.runtime(),  # pylint: disable=unnecessary-lambda
            self.loop.on_nri,
            self.loop.request_pass,
            self._stopping,
        )
        self._api: ApiWatch | None = None
        self._events: EventPoster | None = None
        self._threads: dict[str, threading.Thread] = {}
        self._housekeeping, self._collections = Every(), Every()
        self._own_files = self._look_at_own_files()
        self._published: object = None

    def stop(self) -> None:
        """Takes no lock, so a signal handler may call it."""
        self._is_running = False

    def run(self) -> None:
        # First, as the runtime may be waiting on a connection that we have inherited.
        self._start("NRI", self.nri.run)
        self._reconciler.handle(Release(), 2)
        self._start("passes", partial(_work_off, self.background))
        self._watch_api()
        self._publish_status()
        notify("READY=1")
        try:
            while self._is_running:
                self.loop.receive(until=self.turn())
        finally:
            self._stopping.set()
            self.loop.close()
            with contextlib.suppress(OSError):
                beat(self._paths, None)

    def turn(self) -> float:
        """Returns when the next one is due, unless a message comes first."""
        if self.loop.is_on_nri != (self.nri.state == "connected"):
            self.loop.is_on_nri = not self.loop.is_on_nri
            # On some nodes NRI is the only sign of a resize, and a pass learns of it from the status.
            self._publish_status()
            self.loop.request_pass()
        wake_at = min(self.loop.turn(), self._post_events())
        if self._housekeeping.is_due(self._clock(), _HOUSEKEEPING_S):
            self._keep_house()
        return min(wake_at, self._housekeeping.next_at(_HOUSEKEEPING_S))

    def _post_events(self) -> float:
        if not self._reconciler.observer.settings.events:
            return math.inf
        if self._events is None:
            from .event_poster import EventPoster  # Most nodes need not hold it in memory.

            # Not the passes' thread, which an API server must never hold up.
            offload = partial(self.loop.offload, self._worker("Events"))
            self._events = EventPoster(
                self._reconciler, offload, lambda: self._api.node_name if self._api else ""
            )
        return self._events.tick(self._clock())

    def _worker(self, name: str) -> Callable[[Work], None]:
        waiting: queue.Queue[Work] = queue.Queue()
        self._start(name, partial(_work_off, waiting))
        return waiting.put

    def _start(self, name: str, work: Callable[[], None]) -> None:
        self._threads[name] = threading.Thread(target=work, daemon=True)
        self._threads[name].start()

    def _watch_api(self) -> None:
        self._api_stopping.set()
        self._threads.pop("API", None)
        self._api, self._api_stopping = None, threading.Event()
        if (settings := self._reconciler.observer.settings).api_server:
            from . import api_watch  # TLS costs megabytes that most nodes need not pay.

            self._api = api_watch.ApiWatch(self._paths, settings, self.loop.request_pass, self._api_stopping)
            self._start("API", self._api.run)

    def _look_at_own_files(self) -> object:
        return [fingerprint(path) for path in (os.path.abspath(sys.argv[0]), self._paths.agent_lock)]

    def _keep_house(self) -> None:
        for name, thread in self._threads.items():
            if not thread.is_alive():
                raise CpuburstError(f"the agent's thread for {name} has died")
        # After an upgrade or a wiped /run, only a new process is right.
        if self._look_at_own_files() != self._own_files:
            log.info("the helper or its files were replaced; exiting, to be started again")
            self.stop()
            return
        notify("WATCHDOG=1")
        if self.nri.settings != self._reconciler.observer.settings:
            self.nri.settings = self._reconciler.observer.settings
            self._watch_api()
        self._publish_status()
        with self.loop.attempting("heartbeat"):
            beat(self._paths, self.loop.applied)
        if self._collections.is_due(self._clock(), _COLLECT_EVERY_S):
            # Python hoards dead tuples until a full collection, which a quiet process never triggers.
            gc.collect()

    def _publish_status(self) -> None:
        events = self._events if self._reconciler.observer.settings.events else None
        status = {
            "pid": os.getpid(),
            "version": VERSION,
            "nri": self.nri.state,
            "nri_detail": self.nri.detail,
            "api": self._api.state if self._api else "off",
            "api_error": self._api.error if self._api else None,
            "events_error": events.error if events else None,
            "repairs": self.loop.drift.repairs,
            "contested": self.loop.drift.contested,
            "errors": self.loop.errors,
        }
        with self.loop.attempting("status"):
            if status != self._published or not os.path.exists(self._paths.agent_status):
                write_atomically(self._paths.agent_status, json.dumps(status).encode())
                self._published = status
            os.utime(self._paths.agent_status)
