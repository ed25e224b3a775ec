"""Lets a restart and its rollback finish when the SSH connection drops, and makes the next run wait."""

from __future__ import annotations

import contextlib
import fcntl
import json
import os
import time
from collections.abc import Callable, Iterator
from typing import Any

from .refusal import Refusal

LOCK = "/run/cpuburst-containerd-restart.lock"

_LOCK_WAIT_SECONDS = 600


def run_detached(work: Callable[[], object]) -> Any:
    """Returns the result of `work`, which runs in a session of its own with no tie to our terminal."""
    read_end, write_end = os.pipe()
    child = os.fork()
    if child == 0:
        try:
            os.setsid()
            os.close(read_end)
            nowhere = os.open(os.devnull, os.O_RDWR)
            for standard_stream in (0, 1, 2):
                os.dup2(nowhere, standard_stream)
            try:
                outcome = {"result": work()}
            except Exception as error:
                outcome = {"crash": repr(error)}
            with open(write_end, "w", encoding="ascii") as pipe:
                json.dump(outcome, pipe)
        finally:
            os._exit(0)
    os.close(write_end)
    with open(read_end, encoding="ascii") as pipe:
        outcome = json.loads(pipe.read() or '{"crash": "it was killed"}')
    os.waitpid(child, 0)
    if "crash" in outcome:
        raise Refusal("interrupted", f"the restart broke off ({outcome['crash']}). Check the runtime.")
    return outcome["result"]


@contextlib.contextmanager
def restart_lock() -> Iterator[None]:
    descriptor = os.open(LOCK, os.O_CREAT | os.O_RDWR, 0o600)
    try:
        if not _try_lock(descriptor, fcntl.LOCK_EX):
            raise _busy()
        try:
            yield
        finally:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(LOCK)
    finally:
        os.close(descriptor)


def wait_for_restart() -> None:
    """Halfway through a restart, a node would look as if it had no runtime."""
    deadline = time.monotonic() + _LOCK_WAIT_SECONDS
    with contextlib.suppress(FileNotFoundError), open(LOCK, "rb") as lock:
        while not _try_lock(lock.fileno(), fcntl.LOCK_SH):
            if time.monotonic() >= deadline:
                raise _busy()
            time.sleep(1)


def _try_lock(descriptor: int, mode: int) -> bool:
    try:
        fcntl.flock(descriptor, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _busy() -> Refusal:
    return Refusal("busy", "another run is restarting the runtime. Run again when it has finished.")
