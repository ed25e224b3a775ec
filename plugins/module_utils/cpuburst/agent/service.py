"""The resident process. NRI, the API server and CRI each get a thread, so that none can hold up another."""

from __future__ import annotations

import gc
import json
import logging
import os
import resource
import signal
import sys
import threading
import time
from typing import TYPE_CHECKING, Callable

from ..base.errors import CpuburstError
from ..base.files import fingerprint, write_atomically
from ..reconcile.node import Node
from ..reconcile.passes import apply, release_quotas
from ..reconcile.store import take_lock
from .events import EventHandler
from .nri_link import NriLink
from .systemd import notify
from .ticker import Ticker

if TYPE_CHECKING:
    from .api_watch import ApiWatch

log = logging.getLogger("cpuburst")

_BETWEEN_PASSES_S, _RETRY_PASS_S, _HOUSEKEEPING_S = 0.25, 5.0, 1.0
_COLLECT_EVERY_S = 30.0


def run_agent(node: Node) -> int:
    if take_lock(node.paths.agent_lock, time.monotonic() + 2) is None:
        raise CpuburstError("another agent is running on this node")
    # Polled files stay open, several for each cgroup.
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    # The runtime must not wait out another thread's time slice.
    sys.setswitchinterval(0.0003)
    agent = Agent(node)
    # Nor a garbage collection that walks all our code.
    gc.freeze()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_frame: agent.stop())
    try:
        agent.run()
    finally:
        failures = release_quotas(node)
    return 1 if failures else 0


def _sleep_out(began: float, interval: float) -> None:
    time.sleep(max(began + interval - time.monotonic(), interval / 2))


class Agent:
    def __init__(self, node: Node) -> None:
        self._node = node
        self._is_running = True
        self._stopping = threading.Event()
        self._pass_wanted = threading.Event()
        self._ticker = Ticker(node, self._pass_wanted.set)
        self._nri = NriLink(
            node.paths,
            node.settings,
            lambda: self._node.runtime(),
            lambda event, wait_s: EventHandler(self._node).handle(event, wait_s),
            self._pass_wanted.set,
            self._stopping,
        )
        self._api: ApiWatch | None = None
        self._api_stopping = threading.Event()
        self._settings_seen = fingerprint(node.paths.settings)
        # After an upgrade or a wiped /run, only a new process is right.
        self._foundations = (os.path.abspath(sys.argv[0]), node.paths.agent_lock)
        self._founded_on = [fingerprint(path) for path in self._foundations]
        self._published: object = None
        self._failing: dict[Callable[[], None], str] = {}
        self._next_collection = 0.0

    def stop(self) -> None:
        """Takes no lock, so a signal handler may call it."""
        self._is_running = False

    def run(self) -> None:
        release_quotas(self._node)
        workers = [self._run_passes, self._nri.run]
        threads = [threading.Thread(target=worker, daemon=True) for worker in workers]
        for thread in threads:
            thread.start()
        self._watch_api()
        self._attempt(self._publish_status)
        notify("READY=1")
        next_housekeeping = 0.0
        try:
            while self._is_running:
                began = time.monotonic()
                self._attempt(self._ticker.tick)
                if began >= next_housekeeping:
                    next_housekeeping = began + _HOUSEKEEPING_S
                    self._keep_house(threads)
                interval = self._ticker.interval_s
                if self._ticker.wants_glance:
                    interval /= 2
                    _sleep_out(began, interval)
                    began = time.monotonic()
                    self._attempt(self._ticker.glance)
                _sleep_out(began, interval)
        finally:
            self._stopping.set()

    def _watch_api(self) -> None:
        self._api_stopping.set()
        self._api, self._api_stopping = None, threading.Event()
        if self._node.settings.api_server:
            from . import api_watch  # TLS costs megabytes that most nodes need not pay.

            self._api = api_watch.ApiWatch(
                self._node.paths, self._node.settings, self._pass_wanted.set, self._api_stopping
            )
            threading.Thread(target=self._api.run, daemon=True).start()

    def _follow_settings(self) -> None:
        """In this process, as a new one would have to register with NRI again."""
        seen = fingerprint(self._node.paths.settings)
        if seen != self._settings_seen:
            self._node = Node(self._node.paths)
            self._settings_seen, self._nri.settings = seen, self._node.settings
            self._ticker.close()
            self._ticker = Ticker(self._node, self._pass_wanted.set)
            self._watch_api()

    def _keep_house(self, threads: list[threading.Thread]) -> None:
        if not all(thread.is_alive() for thread in threads):
            raise CpuburstError("a thread of the agent has died")
        if [fingerprint(path) for path in self._foundations] != self._founded_on:
            log.info("the helper or its files were replaced; exiting, to be started again")
            self.stop()
            return
        notify("WATCHDOG=1")
        self._attempt(self._follow_settings)
        self._attempt(self._publish_status)
        if self._node.clock() >= self._next_collection:
            self._next_collection = self._node.clock() + _COLLECT_EVERY_S
            # Python hoards dead tuples until a full collection, which a quiet process never triggers.
            gc.collect()

    def _run_passes(self) -> None:
        while self._pass_wanted.wait() and not self._stopping.is_set():
            self._pass_wanted.clear()
            if self._attempt(self._pass):
                self._stopping.wait(_BETWEEN_PASSES_S)
            else:
                self._pass_wanted.wait(_RETRY_PASS_S)
                self._stopping.wait(_BETWEEN_PASSES_S)
                self._pass_wanted.set()

    def _pass(self) -> None:
        if apply(self._node).overtaken:
            self._pass_wanted.set()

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
        if status != self._published:
            write_atomically(self._node.paths.agent_status, json.dumps(status).encode())
            self._published = status

    def _attempt(self, work: Callable[[], None]) -> bool:
        """A failure that lasts is logged once."""
        try:
            work()
        except (CpuburstError, OSError) as error:
            if self._failing.get(work) != str(error):
                log.warning("%s", error)
            self._failing[work] = str(error)
            return False
        self._failing.pop(work, None)
        return True
