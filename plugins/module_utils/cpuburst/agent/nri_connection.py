"""One connection to the runtime's NRI, which can pass from one process to the next.

It can do so only between two calls. So a call stays in the socket until we have answered it,
and if we die before that, the next agent finds it whole.
"""

from __future__ import annotations

import contextlib
import select
import socket
import time
from typing import Callable

from ..node.runtime.nri import Event, NriSession
from ..util.errors import WireError
from . import systemd

_PEEK_BYTES = 1 << 16
# The runtime sends a call in several writes.
_REST_COMES_WITHIN_S = 0.002
# The runtime drops us when its timeout is up. A call that we find waiting has used up an unknown part of it.
_SHARE_OF_TIMEOUT, _SHARE_IF_WAITING = 0.9, 0.2
_STUB_ANSWERS_WITHIN_S = 5


class Connection:
    def __init__(self, link: socket.socket, name: str = "nri-2000") -> None:
        """The name holds the runtime's timeout in ms, which it tells only the process that registers."""
        link.settimeout(1)
        self._link = link
        self.session = NriSession(int(name.removeprefix("nri-")))
        self._stored_as: str | None = None
        self._readable = select.poll()
        self._readable.register(link, select.POLLIN)
        self._share = _SHARE_IF_WAITING if self._readable.poll(0) else _SHARE_OF_TIMEOUT

    @classmethod
    def from_earlier_agent(cls) -> Connection | None:
        if not (inherited := systemd.inherited()):
            return None
        connection = cls(inherited[1], inherited[0])
        connection._stored_as = inherited[0]
        return connection

    @classmethod
    def from_stub(cls, socket_path: str) -> Connection | None:
        """None if no stub waits there. The other side is provision/nri_stub_program.py."""
        with socket.socket(socket.AF_UNIX) as stub:
            stub.settimeout(_STUB_ANSWERS_WITHIN_S)
            try:
                stub.connect(socket_path)
                name, descriptors, _flags, _address = socket.recv_fds(stub, 64, 1)
            except (FileNotFoundError, ConnectionError):
                return None
        return cls(socket.socket(fileno=descriptors[0]), name.decode()) if descriptors else None

    @classmethod
    def to(cls, socket_path: str) -> Connection:
        with socket.socket(socket.AF_UNIX) as link:
            link.settimeout(1)
            link.connect(socket_path)
            return cls(link.dup())

    def register(self) -> None:
        self._link.sendall(self.session.registration())

    def store(self) -> None:
        if self.session.is_between_calls and not self._stored_as:
            self._stored_as = f"nri-{self.session.timeout_ms}"
            systemd.store(self._stored_as, self._link)

    def wait(self) -> bool:
        """Whether the runtime has sent something, within a second."""
        return bool(self._readable.poll(1000))

    def answer(self, on_event: Callable[[Event, float], None]) -> None:
        data = self._link.recv(_PEEK_BYTES, socket.MSG_PEEK)
        if not data:
            raise WireError("the runtime closed the connection")
        calls = list(self.session.receive(data))
        if self._stored_as and not self.session.is_between_calls:
            time.sleep(_REST_COMES_WITHIN_S)
            rest = self._link.recv(_PEEK_BYTES, socket.MSG_PEEK)[len(data) :]
            calls += self.session.receive(rest)
            data += rest
        if not self.session.is_between_calls:
            # We must read to make room for the rest, and nobody could go on from the middle of a call.
            self._remove_from_store()
        for call in calls:
            if call.event:
                on_event(call.event, self._share * self.session.timeout_ms / 1000)
            self._link.sendall(call.reply)
        # If we die just here, the call is answered twice, and the runtime ignores the second answer.
        self._link.recv(len(data))
        self._share = _SHARE_OF_TIMEOUT

    def leave(self) -> None:
        """To the next agent, if systemd has it."""
        self._link.close()

    def hang_up(self) -> None:
        self._remove_from_store()
        with contextlib.suppress(OSError):
            self._link.shutdown(socket.SHUT_RDWR)
        self._link.close()

    def _remove_from_store(self) -> None:
        if self._stored_as:
            systemd.remove_from_store(self._stored_as)
        self._stored_as = None
