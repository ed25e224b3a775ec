"""The operations that the controller can ask of a node."""

from __future__ import annotations

import os
import syslog
from collections.abc import Callable
from typing import Any

from . import binary
from .detaching import restart_lock, run_detached
from .inspection import inspect
from .messages import Change, Daemon, RestartOrder
from .reading import take_snapshot
from .refusal import reply_from, result_of
from .restart import restart, write_checked
from .writing import write_change


def perform(operation: str, arguments: dict[str, Any]) -> dict[str, Any]:
    return reply_from(lambda: OPERATIONS[operation](**arguments))


def _open_config(path: str, find_version: bool) -> dict[str, object]:
    path = os.path.join(os.getcwd(), os.path.expanduser(path))
    version = binary.installed_version() if find_version else None
    return {"path": path, "version": version, "snapshot": take_snapshot(path)}


def _restart_detached(daemon: Daemon, change: Change | None, order: RestartOrder) -> Any:
    def restart_alone() -> str:
        with restart_lock():
            return restart(daemon, change, order)

    def restart_and_log() -> dict[str, Any]:
        reply = reply_from(restart_alone)
        # After a dropped connection this is the only trace of the outcome.
        syslog.openlog("cpuburst-containerd")
        syslog.syslog(": ".join(reply.values()))
        return reply

    return result_of(run_detached(restart_and_log))


OPERATIONS: dict[str, Callable[..., object]] = {
    "accepts": binary.accepts_config,
    "inspect": inspect,
    "open": _open_config,
    "read": take_snapshot,
    "write": write_change,
    "write_checked": write_checked,
    "restart": _restart_detached,
}
