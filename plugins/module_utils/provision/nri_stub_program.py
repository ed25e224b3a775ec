"""Written by the Ansible role cpuburst.node.burst: gets an NRI connection for cpuburst-agent.service.

The runtime starts this with a connection as descriptor 3, before it serves anything, so registering holds up
no container. We answer every call with "no change" until the agent comes for the connection, and then exit.
The runtime's start waits for our first answers, so this depends on nothing else, and loads next to nothing.
"""

from __future__ import annotations

# This is a program of its own.
# pylint: disable=ansible-bad-function
import _socket
import os
import select
import sys
import time

_RUNTIME = 3
_PLUGIN_CONNECTION, _RUNTIME_CONNECTION = 1, 2
_REQUEST, _RESPONSE = 1, 2
# These two are what the agent's NriSession sends.
_REGISTRATION = b"\n\x1cnri.pkg.api.v1alpha1.Runtime\x12\x0eRegisterPlugin\x1a\x0e\n\x08cpuburst\x12\x0290"
_EVENTS = b"\x10\xa0\x07"
_MORE = b"\x10\x01"
_PATIENCE_S = 600


def _read(size: int) -> bytes:
    data = bytearray()
    while len(data) < size:
        if not (chunk := os.read(_RUNTIME, size - len(data))):
            sys.exit()
        data += chunk
    return bytes(data)


def _number(data: bytes | bytearray) -> int:
    return int.from_bytes(data, "big")


def _send(connection: int, stream: int, kind: int, body: bytes) -> None:
    numbers = (connection, 10 + len(body), len(body), stream)
    os.write(_RUNTIME, b"".join(each.to_bytes(4, "big") for each in numbers) + bytes((kind, 0)) + body)


def _varint(data: bytes, at: int) -> tuple[int, int]:
    value = shift = 0
    while True:
        value |= (data[at] & 0x7F) << shift
        at, shift = at + 1, shift + 7
        if data[at - 1] < 0x80:
            return value, at


def _fields(message: bytes) -> tuple[dict[int, int], dict[int, bytes]]:
    """The messages that we look into hold only numbers and strings of bytes."""
    numbers, strings, at = {}, {}, 0
    while at < len(message):
        tag, at = _varint(message, at)
        numbers[tag >> 3], at = _varint(message, at)
        if tag & 7:
            strings[tag >> 3] = message[at : at + numbers[tag >> 3]]
            at += numbers[tag >> 3]
    return numbers, strings


def _answer() -> int | None:
    """Reads up to the end of a message, and no further. After Configure, gives the runtime's timeout."""
    call = bytearray()
    while len(call) < 10 + _number(call[:4]):
        header = _read(8)
        frame = _read(_number(header[4:]))
        if _number(header[:4]) == _PLUGIN_CONNECTION:
            call += frame
        elif not call:
            return None  # The reply to our registration, which is one frame.
    request = _fields(bytes(call[10:]))[1]
    payload, timeout_ms = b"", None
    if request[2] == b"Configure":
        payload, timeout_ms = _EVENTS, _fields(request.get(3, b""))[0].get(5, 2000)
    elif request[2] == b"Synchronize" and _fields(request.get(3, b""))[0].get(3):
        payload = _MORE
    _send(_PLUGIN_CONNECTION, _number(call[4:8]), _RESPONSE, b"\n\x00\x12" + bytes((len(payload),)) + payload)
    return timeout_ms


def _hand_over(listener: _socket.socket, name: bytes) -> bool:
    agent = _socket.socket(fileno=listener._accept()[0])  # type: ignore[attr-defined]
    try:
        agent.sendmsg([name], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, _RUNTIME.to_bytes(4, sys.byteorder))])
    except OSError:
        return False
    finally:
        agent.close()
    return True


def main(folder: str) -> None:
    _send(_RUNTIME_CONNECTION, 1, _REQUEST, _REGISTRATION)
    timeout_ms = None
    while timeout_ms is None:
        timeout_ms = _answer()
    # Later calls carry containers' environments.
    with open("/proc/self/coredump_filter", "wb", buffering=0) as dumped:
        dumped.write(b"0")

    path, listener = f"{folder}/{os.getppid()}", _socket.socket(_socket.AF_UNIX)
    os.umask(0o022)
    os.makedirs(folder, 0o700, exist_ok=True)
    if os.path.exists(path):
        os.unlink(path)
    listener.bind(path)
    try:
        listener.listen()
        give_up_at = time.monotonic() + _PATIENCE_S
        while time.monotonic() < give_up_at and os.path.exists(sys.argv[0]) and os.path.exists(path):
            ready = select.select([_RUNTIME, listener.fileno()], [], [], 1)[0]
            if _RUNTIME in ready:
                _answer()
            elif ready and _hand_over(listener, b"nri-%d" % timeout_ms):
                return
    finally:
        os.unlink(path)
