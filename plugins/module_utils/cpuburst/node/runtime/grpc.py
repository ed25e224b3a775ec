"""Unary gRPC calls, one after another, on one HTTP/2 connection. Bytes in, bytes out."""

from __future__ import annotations

import re
import struct

from ...util.errors import CallRefused, WireError
from ...util.files import MIB

MAX_REPLY = 64 * MIB

_DATA, _HEADERS, _RST_STREAM, _SETTINGS, _PING, _GOAWAY, _WINDOW_UPDATE = 0, 1, 3, 4, 6, 7, 8
_END_STREAM = _ACK = 0x1
_END_HEADERS, _PADDED = 0x4, 0x8
_HEADER_TABLE_SIZE, _INITIAL_WINDOW_SIZE = 1, 4
_DEFAULT_WINDOW, _LARGEST_WINDOW = 65_535, 2**31 - 1
_MAX_FRAME = 16_384
_FRAME_HEADER, _MESSAGE_HEADER = 9, 5
# `grpc-status: 8`, its name plain or in HPACK's Huffman code.
_RESOURCE_EXHAUSTED = re.compile(rb"(\x0bgrpc-status|\x88\x9a\xca\xc8\xb2\x12\x34\xda\x8f)\x018")


def _frame(kind: int, flags: int, stream: int, payload: bytes = b"") -> bytes:
    return len(payload).to_bytes(3, "big") + struct.pack(">BBI", kind, flags, stream) + payload


def _literal_headers(path: str) -> bytes:
    headers = (
        (":method", "POST"),
        (":scheme", "http"),
        (":path", path),
        (":authority", "localhost"),
        ("content-type", "application/grpc"),
        ("te", "trailers"),
    )
    return b"".join(b"\0%c%s%c%s" % (len(k), k.encode(), len(v), v.encode()) for k, v in headers)


class GrpcConnection:
    """Reply headers are not decoded: a failed call is one that ends without a message."""

    def __init__(self) -> None:
        # Windows this large make flow control within a reply unnecessary.
        # With no header table, the peer spells out the status of every call.
        settings = struct.pack(">HIHI", _HEADER_TABLE_SIZE, 0, _INITIAL_WINDOW_SIZE, _LARGEST_WINDOW)
        self._outgoing = (
            b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
            + _frame(_SETTINGS, 0, 0, settings)
            + _frame(_WINDOW_UPDATE, 0, 0, struct.pack(">I", _LARGEST_WINDOW - _DEFAULT_WINDOW))
        )
        self._incoming = bytearray()
        self._body = bytearray()
        self._stream = -1
        self._window_used = 0

    def start_call(self, path: str, request: bytes) -> None:
        self._stream += 2
        self._body = bytearray()
        if self._window_used:
            # The connection's window is shared by all calls, and would run out after 2 GiB.
            self._outgoing += _frame(_WINDOW_UPDATE, 0, 0, struct.pack(">I", self._window_used))
            self._window_used = 0
        self._outgoing += _frame(_HEADERS, _END_HEADERS, self._stream, _literal_headers(path))
        message = struct.pack(">BI", 0, len(request)) + request
        self._outgoing += _frame(_DATA, _END_STREAM, self._stream, message)

    def take_outgoing(self) -> bytes:
        outgoing, self._outgoing = self._outgoing, b""
        return outgoing

    def receive(self, data: bytes) -> bytes | None:
        """The reply, once it is whole."""
        self._incoming += data
        while len(self._incoming) >= _FRAME_HEADER:
            size = int.from_bytes(self._incoming[:3], "big")
            if size > _MAX_FRAME:
                raise WireError("the peer does not speak gRPC")
            if len(self._incoming) < _FRAME_HEADER + size:
                break
            kind, flags, stream = struct.unpack_from(">BBI", self._incoming, 3)
            payload = bytes(self._incoming[_FRAME_HEADER : _FRAME_HEADER + size])
            del self._incoming[: _FRAME_HEADER + size]
            if self._ends_call(kind, flags, stream, payload):
                return self._reply()
        return None

    def _ends_call(self, kind: int, flags: int, stream: int, payload: bytes) -> bool:
        if kind in (_SETTINGS, _PING) and not flags & _ACK:
            self._outgoing += _frame(kind, _ACK, 0, payload if kind == _PING else b"")
        elif kind == _GOAWAY:
            raise WireError("the peer is shutting the connection down")
        if stream != self._stream:
            return False
        if kind == _RST_STREAM:
            raise WireError("the peer aborted the call")
        if kind == _HEADERS and _RESOURCE_EXHAUSTED.search(payload):
            raise WireError(
                "its answer is larger than it may send (containerd's max_send_message_size, 16 MiB by"
                " default); look for piles of exited containers, or pods with huge annotations"
            )
        if kind == _DATA:
            self._window_used += len(payload)
            self._body += payload[1 : len(payload) - payload[0]] if flags & _PADDED and payload else payload
            if max(self._announced_size(), len(self._body) - _MESSAGE_HEADER) > MAX_REPLY:
                raise WireError(f"the reply is larger than the limit of {MAX_REPLY // MIB} MiB")
        return kind in (_DATA, _HEADERS) and bool(flags & _END_STREAM)

    def _announced_size(self) -> int:
        return int.from_bytes(self._body[1:_MESSAGE_HEADER], "big")

    def _reply(self) -> bytes:
        if not self._body:
            raise CallRefused("it answered with an error")
        if self._body[0] or len(self._body) != _MESSAGE_HEADER + self._announced_size():
            raise WireError("the reply is cut short or compressed")
        return bytes(memoryview(self._body)[_MESSAGE_HEADER:])
