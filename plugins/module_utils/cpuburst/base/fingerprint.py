"""Tells that, or how lately, a file has changed without reading it."""

from __future__ import annotations

import os
import time


def fingerprint(path: str) -> tuple[int, int, int] | None:
    """Differs after the file, or the folder's list of entries, has changed."""
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_ino, status.st_ctime_ns, status.st_size


def changed_within(path: str, seconds: float) -> bool:
    try:
        return abs(time.time() - os.stat(path).st_mtime) < seconds
    except OSError:
        return False
