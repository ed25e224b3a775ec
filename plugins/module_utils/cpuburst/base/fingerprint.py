"""Tells that a file has changed without reading it."""

from __future__ import annotations

import os


def fingerprint(path: str) -> tuple[int, int, int] | None:
    """Differs after the file, or the folder's list of entries, has changed."""
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_ino, status.st_ctime_ns, status.st_size
