"""An NRI plugin's side of one connection, without the socket.

Messages carry containers' environments, so nothing here may log or quote one.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import NamedTuple

from ...policy.pods import ANNOTATION_PREFIXES, Pod
from ...util.errors import WireError
from .cri import pod_labels
from .protobuf import Message, encode
from .ttrpc import REQUEST, RESPONSE, Decoder, Packet, encode_packet

START, UPDATE, POST_UPDATE, STOP = 6, 8, 9, 10
# The states of an agent that should be connected and is not.
NRI_MISSING = frozenset(("connecting", "paused", "disconnected", "deferred", "pending"))

_PLUGIN_CONNECTION, _RUNTIME_CONNECTION = 1, 2
_METHODS = {
    "StartContainer": START,
    "UpdateContainer": UPDATE,
    "PostUpdateContainer": POST_UPDATE,
    "StopContainer": STOP,
}
_EVENT_MASK = sum(1 << (event - 1) for event in _METHODS.values())
# Plugins run in the order of their index, and we want to see the limit after others have changed it.
_NAME, _INDEX = "cpuburst", "90"


class Event(NamedTuple):
    kind: int
    pod: Pod
    container_id: str
    container_name: str
    # For UPDATE the quota to come, otherwise the present one. None: no limit, or no change.
    quota_us: int | None


class Call(NamedTuple):
    """The runtime waits for the reply, so the event can be acted on before the runtime goes on."""

    event: Event | None
    reply: bytes


class NriSession:
    def __init__(self, timeout_ms: int = 2000) -> None:
        self._decoder = Decoder((_PLUGIN_CONNECTION, _RUNTIME_CONNECTION))
        self.configured = self.synchronized = False
        self.timeout_ms = timeout_ms

    @property
    def is_between_calls(self) -> bool:
        return self._decoder.is_empty

    def registration(self) -> bytes:
        request = encode(
            (1, "nri.pkg.api.v1alpha1.Runtime"), (2, "RegisterPlugin"), (3, encode((1, _NAME), (2, _INDEX)))
        )
        return encode_packet(Packet(_RUNTIME_CONNECTION, 1, REQUEST, request))

    def receive(self, data: bytes) -> Iterator[Call]:
        for packet in self._decoder.receive(data):
            if packet.connection == _RUNTIME_CONNECTION and packet.kind == RESPONSE:
                status = Message(packet.body).child(1)
                if status.integer(1):
                    raise WireError(f"the runtime refused our registration: {status.text(2)[:200]}")
            elif packet.connection == _PLUGIN_CONNECTION and packet.kind == REQUEST:
                # An error reply would fail the container's operation, so even garbage gets a success.
                event, payload = None, b""
                with contextlib.suppress(WireError):
                    request = Message(packet.body)
                    event, payload = self._answer(request.text(2), request.child(3))
                body = encode((1, b""), (2, payload))
                yield Call(event, encode_packet(Packet(_PLUGIN_CONNECTION, packet.stream, RESPONSE, body)))

    def _answer(self, method: str, request: Message) -> tuple[Event | None, bytes]:
        if method == "Configure":
            self.configured = True
            if request.integer(5) > 0:
                self.timeout_ms = request.integer(5)
            return None, encode((2, _EVENT_MASK))
        if method == "Synchronize":
            # Its pods are not read: a pass over CRI follows, the one way that we observe a whole node.
            more = request.integer(3)
            self.synchronized = not more
            return None, encode((2, 1)) if more else b""
        if method == "StateChange" and request.integer(1) in (START, POST_UPDATE, STOP):
            return _event(request.integer(1), request.child(2), request.child(3), None), b""
        if method in _METHODS:
            update = request.child(3) if _METHODS[method] == UPDATE else None
            return _event(_METHODS[method], request.child(1), request.child(2), update), b""
        return None, b""


def _event(kind: int, sandbox: Message, container: Message, update: Message | None) -> Event:
    pod = Pod(
        uid=sandbox.text(3),
        namespace=sandbox.text(4),
        name=sandbox.text(2),
        # They can be huge, and only a start is decided on.
        labels=pod_labels(sandbox) if kind == START else {},
        annotations=sandbox.text_map(6, ANNOTATION_PREFIXES) if kind == START else {},
        runtime_handler=sandbox.text(7),
    )
    quota = (update or container.child(11, 3)).child(2, 2).integer(1)
    return Event(kind, pod, container.text(1), container.text(3), quota if quota > 0 else None)
