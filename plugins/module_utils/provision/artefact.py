"""The helper as one executable zip file, so that an upgrade is one rename."""

from __future__ import annotations

import importlib.util
import io
import marshal
import os
import re
import sys
import zipfile
from collections.abc import Mapping

_MAIN = b"""\
import os, sys

# Through a descriptor, so that a late import still reads this file after an upgrade has replaced it.
sys.path[0] = f"/proc/self/fd/{os.open(sys.path[0], os.O_RDONLY)}"
from cpuburst.cli import run

run()
"""
_UNCHECKED_HASH = (1).to_bytes(4, "little")


def _zip(members: Mapping[str, bytes], compression: int, prefix: bytes = b"") -> bytes:
    buffer = io.BytesIO()
    buffer.write(prefix)
    with zipfile.ZipFile(buffer, "w") as archive:
        for name in sorted(members):
            archive.writestr(zipfile.ZipInfo(name), members[name], compression)
    return buffer.getvalue()


def _unzip(data: bytes) -> dict[str, bytes]:
    """A damaged archive has no members."""
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            return {name: archive.read(name) for name in archive.namelist()}
    except (zipfile.BadZipFile, ValueError, NotImplementedError, EOFError):
        return {}


def pack_sources(package_dir: str) -> bytes:
    """On the controller. The same sources always give the same bytes."""
    members = {"__main__.py": _MAIN}
    for folder, _folders, names in os.walk(package_dir):
        # A clone has a __main__.py and the tarball has none, yet both must install the same helper.
        sources = (name for name in names if name.endswith(".py") and name != "__main__.py")
        for path in (os.path.join(folder, name) for name in sources):
            with open(path, "rb") as file:
                members["cpuburst/" + os.path.relpath(path, package_dir)] = file.read()
    return _zip(members, zipfile.ZIP_DEFLATED)


def shebang() -> bytes:
    # The unversioned name outlives an upgrade of the distribution.
    generic = os.path.join(os.path.dirname(sys.executable), "python3")
    is_same = os.path.exists(generic) and os.path.samefile(generic, sys.executable)
    return b"#!%s -IS\n" % os.fsencode(generic if is_same else sys.executable)


def build(packed_sources: bytes) -> bytes:
    """On the node. Python caches nothing that it imports from a zip, so bytecode goes in too."""
    members = _unzip(packed_sources)
    for name, source in list(members.items()):
        code = marshal.dumps(compile(source, name, "exec", dont_inherit=True))
        members[name + "c"] = (
            importlib.util.MAGIC_NUMBER + _UNCHECKED_HASH + importlib.util.source_hash(source) + code
        )
    return _zip(members, zipfile.ZIP_STORED, shebang())


def is_built_from(installed: bytes, packed_sources: bytes) -> bool:
    """Bytecode is not reproducible, so it is judged by the Python that it was made for."""
    members, sources = _unzip(installed), _unzip(packed_sources)
    return (
        installed.startswith(shebang())
        and len(members) == 2 * len(sources)
        and all(members.get(name) == source for name, source in sources.items())
        and all(members.get(name + "c", b"").startswith(importlib.util.MAGIC_NUMBER) for name in sources)
    )


def release_of(installed: bytes) -> tuple[int, ...]:
    """Empty for a helper that is damaged, or older than 0.3.0."""
    found = re.search(rb'VERSION = "(\d+)\.(\d+)\.(\d+)', _unzip(installed).get("cpuburst/__init__.py", b""))
    return tuple(map(int, found.groups())) if found else ()
