"""ttrpc messages inside NRI's multiplexer frames. Bytes in, values out."""

from __future__ import annotations

import struct
from typing import NamedTuple

from ...util.errors import WireError
from ...util.files import MIB

REQUEST, RESPONSE = 1, 2
MAX_MESSAGE = 4 * MIB

_FRAME = struct.Struct(">II")  # connection, length
_HEADER = struct.Struct(">IIBB")  # length, stream, type, flags
_OLD_PEERS_FRAME_LIMIT = 4096


class Packet(NamedTuple):
    connection: int
    stream: int
    kind: int
    body: bytes


def encode_packet(packet: Packet) -> bytes:
    data = _HEADER.pack(len(packet.body), packet.stream, packet.kind, 0) + packet.body
    chunks = (data[at : at + _OLD_PEERS_FRAME_LIMIT] for at in range(0, len(data), _OLD_PEERS_FRAME_LIMIT))
    return b"".join(_FRAME.pack(packet.connection, len(chunk)) + chunk for chunk in chunks)


class Decoder:
    """A frame is no message boundary: each connection is a byte stream of its own."""

    def __init__(self, connections: tuple[int, ...]) -> None:
        self._frames = bytearray()
        self._streams = {connection: bytearray() for connection in connections}

    @property
    def is_empty(self) -> bool:
        return not self._frames and not any(self._streams.values())

    def receive(self, data: bytes) -> list[Packet]:
        self._frames += data
        packets = []
        while len(self._frames) >= _FRAME.size:
            connection, size = _FRAME.unpack_from(self._frames)
            if size > _HEADER.size + MAX_MESSAGE:
                raise WireError(f"an NRI frame is larger than the limit of {MAX_MESSAGE // MIB} MiB")
            end = _FRAME.size + size
            if len(self._frames) < end:
                break
            if connection in self._streams:
                self._streams[connection] += self._frames[_FRAME.size : end]
                packets += self._whole_packets(connection)
            del self._frames[:end]
        return packets

    def _whole_packets(self, connection: int) -> list[Packet]:
        buffer, packets = self._streams[connection], []
        while len(buffer) >= _HEADER.size:
            size, stream, kind, _flags = _HEADER.unpack_from(buffer)
            if size > MAX_MESSAGE:
                raise WireError(f"an NRI message is larger than the limit of {MAX_MESSAGE // MIB} MiB")
            end = _HEADER.size + size
            if len(buffer) < end:
                break
            packets.append(Packet(connection, stream, kind, bytes(buffer[_HEADER.size : end])))
            del buffer[:end]
        return packets
