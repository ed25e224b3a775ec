"""File locks. They exclude other threads as well as other processes, and end with their holder."""

from __future__ import annotations

import fcntl
import os
import time

from ..base.errors import LockBusy
from ..base.files import create


def take_lock(path: str, wait_s: float) -> int:
    """A descriptor that holds the lock until it is closed."""
    descriptor = create(path, os.O_RDWR, 0o600)
    deadline = time.monotonic() + wait_s
    while not _try_lock(descriptor, fcntl.LOCK_EX):
        if time.monotonic() >= deadline:
            os.close(descriptor)
            raise LockBusy(f"another cpuburst process held {path} for over {wait_s:g} s")
        time.sleep(0.002)
    return descriptor


def is_locked(path: str) -> bool:
    try:
        with open(path, "rb") as file:
            return not _try_lock(file.fileno(), fcntl.LOCK_SH)
    except FileNotFoundError:
        return False


def _try_lock(descriptor: int, kind: int) -> bool:
    try:
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
