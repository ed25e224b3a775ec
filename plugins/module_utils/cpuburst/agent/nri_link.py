"""Keeps the agent connected to NRI, without holding up the node.

To register a plugin, a running runtime waits for every container stop that is under way, and meanwhile
starts, stops and resizes nothing. Once it waits, hanging up does not end that. So we take the connection
of the agent before us, or the one that our stub got when the runtime started. Only if there is neither
do we register, and only when no stop can take long.
"""

from __future__ import annotations

import logging
import os
import threading
import time
from typing import Callable

from ..node.runtime.cri import Cri
from ..node.runtime.discovery import listener_pid
from ..node.runtime.nri import Event
from ..node.runtime.versions import nri_obstacle, registration_waits_for_stops
from ..node.settings import Settings
from ..util.errors import CpuburstError, WireError
from ..util.files import changed_within, list_dir, read_text
from ..util.paths import NodePaths
from .nri_connection import Connection
from .nri_pacing import HELD_AFTER_S, Pacing, slow_stopper

log = logging.getLogger("cpuburst")

# The runtime serves one plugin at a time. Until it configures us, hanging up leaves nothing behind.
_CONFIGURE_WITHIN_S = 10.0
# By state, where the next look costs a call to the runtime.
_LOOK_AGAIN_S = {"deferred": 20, "containerd-can-deadlock": 10, "cri-o-can-deadlock": 10}
_STUB_IS_NEW_FOR_S = 10.0


class NriLink:
    """`settings` may be replaced while it runs."""

    def __init__(
        self,
        paths: NodePaths,
        settings: Settings,
        runtime: Callable[[], Cri],
        on_event: Callable[[Event, float], None],
        request_pass: Callable[[], None],
        stopping: threading.Event,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self.settings = settings
        self._paths = paths
        self._runtime = runtime
        self._on_event = on_event
        self._request_pass = request_pass
        self._stopping = stopping
        self._pacing = Pacing(paths.nri_pause, clock)
        self.state = "connecting"
        self.detail: str | None = None

    def run(self) -> None:
        inherited = Connection.from_earlier_agent()
        while not self._stopping.is_set():
            settings = self.settings
            try:
                if connection := inherited or self._connect(settings):
                    inherited = None
                    self._serve(connection, settings)
            except ConnectionRefusedError:
                self._become("off")
            except (OSError, CpuburstError) as error:
                self._become("disconnected", str(error))
            self._rest(settings)

    def _connect(self, settings: Settings) -> Connection | None:
        if connection := self._from_stub():
            return connection
        if obstacle := self._obstacle(settings):
            self._become(*obstacle)
            return None
        # The runtime may have started just now. Its stub is there by the time that it answers us.
        return self._from_stub() or self._register(settings)

    def _from_stub(self) -> Connection | None:
        """A second runtime on the node starts the stub too, so each is named after its runtime's process."""
        if not list_dir(self._paths.nri_stubs):
            return None
        return Connection.from_stub(f"{self._paths.nri_stubs}/{listener_pid(self._runtime().socket_path)}")

    def _obstacle(self, settings: Settings) -> tuple[str, str | None] | None:
        """The state to be in and why, unless this is a moment to register."""
        if settings.nri == "off":
            return "off", "burst_nri is off"
        if self._paths.is_disabled() or not os.path.exists(self._paths.at(settings.nri_socket)):
            return "off", None
        if self._pacing.is_paused():
            return "paused", "the last registration was slow or did not last, so the next one waits"
        with self._runtime() as cri:
            version = cri.version()
            if obstacle := nri_obstacle(*version):
                return obstacle, None
            if settings.nri == "auto" and registration_waits_for_stops(*version):
                cause = slow_stopper(cri.containers(), int(settings.nri_max_delay))
                return ("deferred", f"{cause}; {self._outlook()}") if cause else None
        return None

    def _outlook(self) -> str:
        # The installation lists the stub last, after the folders that it made for it.
        if os.access(read_text(self._paths.nri_stub_files).rpartition("\n")[2], os.X_OK):
            return "NRI comes with the runtime's next start"
        return "our stub is not in burst_nri_plugin_dir, so NRI comes only when no such pod runs"

    def _register(self, settings: Settings) -> Connection | None:
        """None if the agent is stopped meanwhile."""
        max_delay_s = int(settings.nri_max_delay)
        connection = Connection.to(self._paths.at(settings.nri_socket))
        session = connection.session
        self._become("connecting")
        try:
            self._pacing.begin(max_delay_s)
            connection.register()
            while not session.synchronized:
                if self._stopping.is_set():
                    connection.hang_up()
                    return None
                if not session.configured and self._pacing.waited_s() > _CONFIGURE_WITHIN_S:
                    raise WireError("the runtime did not take up our registration")
                if session.configured and self._pacing.waited_s() > HELD_AFTER_S:
                    self._become("pending", "the runtime is waiting for a container to stop")
                    self._pacing.extend(max_delay_s)
                if connection.wait():
                    connection.answer(self._handle)
        except (OSError, WireError):
            connection.hang_up()
            self._pacing.end()
            raise
        self._pacing.end()
        return connection

    def _serve(self, connection: Connection, settings: Settings) -> None:
        """A disabled node stays connected, so that `enable` needs no registration."""
        try:
            while self.settings.nri != "off" and self.settings.nri_socket == settings.nri_socket:
                connection.store()
                if self.state != "connected":
                    self._become("connected")
                    self._request_pass()
                is_called = connection.wait()
                if self._stopping.is_set():
                    connection.leave()
                    return
                if is_called:
                    connection.answer(self._handle)
        except (OSError, WireError):
            connection.hang_up()
            raise
        connection.hang_up()
        self._become("off")

    def _handle(self, event: Event, timeout_s: float) -> None:
        try:
            self._on_event(event, timeout_s)
        except Exception as error:  # Whatever went wrong, the container must go ahead.
            log.warning("%s/%s: left to the next pass: %s", event.pod.namespace, event.pod.name, error)
            self._request_pass()

    def _rest(self, settings: Settings) -> None:
        # A runtime that is away is about to start, and its first containers should not get past us.
        step_s = 0.1 if self.state == "disconnected" else 1
        for _step in range(round(_LOOK_AGAIN_S.get(self.state, 1) / step_s)):
            if self._stopping.wait(step_s) or self.settings != settings:
                return
            if changed_within(self._paths.nri_stubs, _STUB_IS_NEW_FOR_S) and list_dir(self._paths.nri_stubs):
                return

    def _become(self, state: str, detail: str | None = None) -> None:
        if state != self.state:
            level = logging.WARNING if state == "pending" else logging.INFO
            log.log(level, "NRI: %s%s", state, f" ({detail})" if detail else "")
        self.state, self.detail = state, detail
