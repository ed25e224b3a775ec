"""Keeps the agent connected to NRI, and registers only when that cannot hold up the node for long.

To register a plugin, the runtime waits for every container stop that is under way, and meanwhile
starts, stops and resizes nothing. Once it waits, hanging up does not end that.
"""

from __future__ import annotations

import logging
import os
import socket
import threading
import time
from typing import Callable

from ..base.errors import CpuburstError, WireError
from ..base.fingerprint import changed_within
from ..base.paths import NodePaths
from ..node.runtime.cri import Cri
from ..node.runtime.nri import Call, Event, NriSession
from ..node.runtime.versions import nri_obstacle, registration_waits_for_stops
from ..node.settings import Settings
from .nri_pacing import HELD_AFTER_S, Pacing, slow_stopper

log = logging.getLogger("cpuburst")

# The runtime serves one plugin at a time. Until it configures us, hanging up leaves nothing behind.
_CONFIGURE_WITHIN_S = 10.0
# An interrupted playbook leaves its note behind.
_RESTART_COMES_WITHIN_S = 120.0
# By state, where the next look costs a call to the runtime.
_LOOK_AGAIN_S = {"deferred": 20, "containerd-can-deadlock": 10, "cri-o-can-deadlock": 10}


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
        while not self._stopping.is_set():
            settings = self.settings
            try:
                if obstacle := self._obstacle(settings):
                    self._become(*obstacle)
                else:
                    self._connect(settings)
            except ConnectionRefusedError:
                self._become("off")
            except (OSError, CpuburstError) as error:
                self._become("disconnected", str(error))
            for _second in range(_LOOK_AGAIN_S.get(self.state, 1)):
                if self._stopping.wait(1) or self.settings != settings:
                    break

    def _obstacle(self, settings: Settings) -> tuple[str, str | None] | None:
        """The state to be in and why, unless this is a moment to register."""
        if settings.nri == "off":
            return "off", "burst_nri is off"
        if self._paths.is_disabled() or not os.path.exists(self._paths.at(settings.nri_socket)):
            return "off", None
        if changed_within(self._paths.agent_restart_note, _RESTART_COMES_WITHIN_S):
            return "connecting", "an upgrade is about to restart the agent"
        if self._pacing.is_paused():
            return "paused", "the last registration was slow or did not last, so the next one waits"
        with self._runtime() as cri:
            version = cri.version()
            if obstacle := nri_obstacle(*version):
                return obstacle, None
            if settings.nri == "auto" and registration_waits_for_stops(*version):
                cause = slow_stopper(cri.containers(), int(settings.nri_max_delay))
                return ("deferred", cause) if cause else None
        return None

    def _connect(self, settings: Settings) -> None:
        with socket.socket(socket.AF_UNIX) as link:
            link.settimeout(1)
            link.connect(self._paths.at(settings.nri_socket))
            session = NriSession()
            self._register(link, session, int(settings.nri_max_delay))
            # A disabled node stays connected, so that `enable` needs no registration.
            while not self._stopping.is_set() and self._is_wanted(settings.nri_socket):
                self._serve(link, session)

    def _is_wanted(self, nri_socket: str) -> bool:
        return self.settings.nri != "off" and self.settings.nri_socket == nri_socket

    def _register(self, link: socket.socket, session: NriSession, max_delay_s: int) -> None:
        self._become("connecting")
        self._pacing.begin(max_delay_s)
        try:
            link.sendall(session.registration())
            while not session.synchronized:
                if self._stopping.is_set():
                    return
                if not session.configured and self._pacing.waited_s() > _CONFIGURE_WITHIN_S:
                    raise WireError("the runtime did not take up our registration")
                if session.configured and self._pacing.waited_s() > HELD_AFTER_S:
                    self._become("pending", "the runtime is waiting for a container to stop")
                    self._pacing.extend(max_delay_s)
                self._serve(link, session)
        except (OSError, WireError):
            self._pacing.end()
            raise
        self._pacing.end()
        self._become("connected")
        self._request_pass()

    def _serve(self, link: socket.socket, session: NriSession) -> None:
        try:
            data = link.recv(1 << 16)
        except socket.timeout:
            return
        if not data:
            raise WireError("the runtime closed the connection")
        for call in session.receive(data):
            self._handle(call, 0.9 * session.request_timeout_s)
            link.sendall(call.reply)

    def _handle(self, call: Call, timeout_s: float) -> None:
        if event := call.event:
            try:
                self._on_event(event, timeout_s)
            except Exception as error:  # Whatever went wrong, the container must go ahead.
                log.warning("%s/%s: left to the next pass: %s", event.pod.namespace, event.pod.name, error)
                self._request_pass()

    def _become(self, state: str, detail: str | None = None) -> None:
        if state != self.state:
            level = logging.WARNING if state == "pending" else logging.INFO
            log.log(level, "NRI: %s%s", state, f" ({detail})" if detail else "")
        self.state, self.detail = state, detail
