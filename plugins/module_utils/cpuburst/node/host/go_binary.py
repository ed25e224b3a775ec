"""Reads how a Go program was built. The file is a tenant's, so every size in it is bounded."""

from __future__ import annotations

import os
import re
import struct

_ELF_64_LITTLE_ENDIAN = b"\x7fELF\x02\x01"
# Where the table of sections is, how many there are, and which of them holds their names.
_HEADER = struct.Struct("<40xQ12xHH")
# Where a section's name is, where the section is, and its size.
_SECTION = struct.Struct("<I20xQQ24x")
_MOST_SECTIONS, _MOST_BYTES = 256, 256 << 10


def go_language(descriptor: int) -> str | None:
    """By what sets its number of threads: `go-automaxprocs`, `go-1.25` for the quota, or `go` for neither."""
    info = _section(descriptor, b".go.buildinfo\0")
    if not info.startswith(b"\xff Go buildinf:"):
        return None
    if b"\ndep\tgo.uber.org/automaxprocs\t" in info:
        return "go-automaxprocs"
    # From Go 1.18 the version follows a header of 32 bytes. An older go.mod switches the new behaviour off.
    version = re.search(rb"go1\.([0-9]{1,3})", info[32:64])
    return "go-1.25" if version and int(version[1]) >= 25 and b"containermaxprocs=0" not in info else "go"


def _section(descriptor: int, name: bytes) -> bytes:
    def read(offset: int, size: int) -> bytes:
        return os.pread(descriptor, min(size, _MOST_BYTES), offset)

    header = read(0, _HEADER.size)
    if not header.startswith(_ELF_64_LITTLE_ENDIAN):
        return b""
    try:
        table, count, names_index = _HEADER.unpack(header)
        sections = list(_SECTION.iter_unpack(read(table, min(count, _MOST_SECTIONS) * _SECTION.size)))
        names = read(*sections[names_index][1:])
        return next((read(offset, size) for at, offset, size in sections if names.startswith(name, at)), b"")
    except (struct.error, IndexError, OverflowError, OSError):
        return b""
