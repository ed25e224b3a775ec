"""As much of the protobuf wire format as CRI and NRI need."""

from __future__ import annotations

from ...util.errors import WireError

_VARINT, _FIXED64, _BYTES, _FIXED32 = 0, 1, 2, 5
_KEY_TAG, _VALUE_TAG = 1 << 3 | _BYTES, 2 << 3 | _BYTES


def encode(*fields: tuple[int, int | str | bytes]) -> bytes:
    encoded = bytearray()
    for number, value in fields:
        if isinstance(value, int):
            encoded += _encode_varint(number << 3 | _VARINT) + _encode_varint(value)
        else:
            data = value.encode() if isinstance(value, str) else value
            encoded += _encode_varint(number << 3 | _BYTES) + _encode_varint(len(data)) + data
    return bytes(encoded)


def _encode_varint(value: int) -> bytes:
    value &= (1 << 64) - 1
    encoded = bytearray()
    while value > 0x7F:
        encoded.append(value & 0x7F | 0x80)
        value >>= 7
    encoded.append(value)
    return bytes(encoded)


def _decode_varint(data: bytes, at: int) -> tuple[int, int]:
    value = 0
    for shift in range(0, 70, 7):
        byte = data[at]
        at += 1
        value |= (byte & 0x7F) << shift
        if byte < 0x80:
            return value & (1 << 64) - 1, at
    raise WireError("a protobuf number is longer than 64 bits")


class Message:
    """One level of a message. Absent fields read as their defaults, and nested ones are decoded on demand."""

    __slots__ = ("_chunks", "_numbers")

    def __init__(self, data: bytes) -> None:
        self._numbers: dict[int, int] = {}
        self._chunks: dict[int, list[bytes]] = {}
        at, end = 0, len(data)
        try:
            while at < end:
                # Most tags and lengths are one byte, and this loop is the hottest of a pass.
                tag, at = (data[at], at + 1) if data[at] < 0x80 else _decode_varint(data, at)
                kind = tag & 7
                if kind == _BYTES:
                    size, at = (data[at], at + 1) if data[at] < 0x80 else _decode_varint(data, at)
                    self._chunks.setdefault(tag >> 3, []).append(data[at : at + size])
                    at += size
                elif kind == _VARINT:
                    self._numbers[tag >> 3], at = _decode_varint(data, at)
                elif kind in (_FIXED64, _FIXED32):
                    at += 8 if kind == _FIXED64 else 4
                else:
                    raise WireError(f"a protobuf field has the unknown wire type {kind}")
        except IndexError:
            at = end + 1
        if at > end:
            raise WireError("a protobuf message ends in the middle of a field")

    def integer(self, number: int) -> int:
        value = self._numbers.get(number, 0)
        return value - (1 << 64) if value >> 63 else value

    def data(self, number: int) -> bytes:
        return self._chunks[number][-1] if number in self._chunks else b""

    def text(self, number: int) -> str:
        return self.data(number).decode(errors="replace")

    def child(self, *numbers: int) -> Message:
        message = self
        for number in numbers:
            message = Message(message.data(number))
        return message

    def repeated(self, number: int) -> list[bytes]:
        return self._chunks.get(number, [])

    def children(self, number: int) -> list[Message]:
        return [Message(chunk) for chunk in self.repeated(number)]

    def text_map(self, number: int, key_prefixes: tuple[str, ...] = ("",)) -> dict[str, str]:
        """A tenant can give a pod many thousand entries, so the usual one is read without a Message."""
        found = {}
        for chunk in self.repeated(number):
            size = len(chunk)
            at = 2 + chunk[1] if size > 3 and chunk[0] == _KEY_TAG and chunk[1] < 0x80 else size
            if at + 2 <= size and chunk[at] == _VALUE_TAG and chunk[at + 1] == size - at - 2 < 0x80:
                key, value = chunk[2:at], chunk[at + 2 :]
            else:
                entry = Message(chunk)
                key, value = entry.data(1), entry.data(2)
            if (name := key.decode(errors="replace")).startswith(key_prefixes):
                found[name] = value.decode(errors="replace")
        return found
