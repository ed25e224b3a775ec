"""Keeps the agent connected to NRI wherever that is safe."""

from __future__ import annotations

import logging
import os
import socket
import threading
import time
from typing import Callable

from ..errors import CpuburstError, WireError
from ..reconcile.node import Node
from ..reconcile.signals import is_disabled
from ..right_of_way import right_of_way
from ..runtime.nri import Call, NriSession
from ..runtime.versions import nri_obstacle
from .events import EventHandler

log = logging.getLogger("cpuburst")

_FIRST_RETRY_S, _LAST_RETRY_S = 0.5, 60.0
_SYNCHRONIZE_WITHIN_S = 60.0


class NriLink:
    def __init__(self, node: Node, request_pass: Callable[[], None], stopping: threading.Event) -> None:
        self._node = node
        self._handler = EventHandler(node)
        self._request_pass = request_pass
        self._stopping = stopping
        self._socket_path = node.paths.at(node.settings.nri_socket)
        self.state = "connecting"

    def run(self) -> None:
        delay = _FIRST_RETRY_S
        while not self._stopping.is_set():
            session, began = NriSession(), time.monotonic()
            registered = False
            try:
                obstacle = self._obstacle()
                if obstacle is None:
                    with socket.socket(socket.AF_UNIX) as link:
                        link.settimeout(1)
                        link.connect(self._socket_path)
                        registered = True
                        self._serve(link, session)
                else:
                    self._become(obstacle)
            except ConnectionRefusedError:
                self._become("off")
            except (OSError, CpuburstError) as error:
                self._become("disconnected", str(error))
            # Each registration holds up the runtime's containers, so ones that do not last must become rare.
            lasted = session.synchronized and time.monotonic() - began > 5
            if lasted:
                delay = _FIRST_RETRY_S
            elif registered:
                delay = min(delay * 2, _LAST_RETRY_S)
            self._stopping.wait(delay if registered else 10 if self.state.startswith("containerd") else 1)

    def _obstacle(self) -> str | None:
        if is_disabled(self._node.paths) or not os.path.exists(self._socket_path):
            return "off"
        with self._node.runtime() as cri:
            return nri_obstacle(*cri.version())

    def _serve(self, link: socket.socket, session: NriSession) -> None:
        link.sendall(session.registration())
        deadline = time.monotonic() + _SYNCHRONIZE_WITHIN_S
        while not self._stopping.is_set() and not is_disabled(self._node.paths):
            if not session.synchronized and time.monotonic() > deadline:
                raise WireError("the runtime never synchronised us")
            try:
                data = link.recv(1 << 16)
            except socket.timeout:
                continue
            if not data:
                raise WireError("the runtime closed the connection")
            with right_of_way():
                for call in session.receive(data):
                    self._answer(link, call, min(session.request_timeout_s / 2, 1))
            if session.synchronized and self.state != "connected":
                self._become("connected")
                self._request_pass()
        self._become("off")

    def _answer(self, link: socket.socket, call: Call, wait_s: float) -> None:
        is_answered = False

        def let_runtime_go_on() -> None:
            nonlocal is_answered
            link.sendall(call.reply)
            is_answered = True

        if event := call.event:
            try:
                self._handler.handle(event, wait_s, let_runtime_go_on)
            except Exception as error:  # Whatever went wrong, the container must go ahead.
                log.warning("%s/%s: left to the next pass: %s", event.pod.namespace, event.pod.name, error)
                self._request_pass()
        if not is_answered:
            let_runtime_go_on()

    def _become(self, state: str, cause: str = "") -> None:
        if state != self.state:
            log.info("NRI: %s%s", state, cause and f" ({cause})")
        self.state = state
