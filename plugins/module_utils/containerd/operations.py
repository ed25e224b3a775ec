"""The operations that the controller can ask of a node."""

from __future__ import annotations

import os
import syslog
from collections.abc import Callable
from typing import Any

from ..cpuburst.node.platforms import GENERIC, Platform, find_platform
from ..cpuburst.node.runtime.discovery import find_runtime, listener_pid
from ..cpuburst.node.runtime.versions import nri_obstacle
from ..cpuburst.util.errors import BadInput, RuntimeUnavailable
from ..cpuburst.util.paths import NodePaths
from . import binary
from .daemon import describe_daemon
from .files import take_snapshot, write_change
from .messages import (
    DEFAULT_CONFIG,
    Change,
    Daemon,
    Hazard,
    Inspection,
    NriRefusal,
    Owner,
    RestartOrder,
    reply_from,
    result_of,
)
from .restart import restart, restart_lock, run_detached, wait_for_restart, write_checked
from .unit import restartable_unit


def inspect(endpoint: str | None, want_nri: bool, nri_socket: str, plugin_folder: str) -> Inspection:
    """Everything that the role needs to know about a node, gathered in one go and changing nothing."""
    if os.geteuid() != 0:
        raise NriRefusal("not-root", "only root can ask the runtime. Set `become: true`.")
    wait_for_restart()
    platform = find_platform(NodePaths())
    daemon, problem, listens, unit, hazard = None, "", False, None, None
    try:
        cri = find_runtime(NodePaths(), endpoint)
        # k3s, RKE2 and k0s can also use a runtime that the operator installed.
        is_the_platforms = _same_file(cri.socket_path, platform.sockets[0])
        daemon = describe_daemon(cri, platform if is_the_platforms else GENERIC)
    except BadInput as error:
        raise NriRefusal("bad-endpoint", str(error)) from None
    except RuntimeUnavailable as error:
        problem = str(error)
    except NriRefusal as refusal:
        problem = refusal.detail
    # Versions that can deadlock are not even connected to.
    if daemon and not nri_obstacle(daemon["name"], daemon["version"]):
        listens = listener_pid(nri_socket) == daemon["pid"]
        if daemon["config_path"] and listens != want_nri:
            unit, hazard = _unit_or_hazard(daemon)
    return {
        "daemon": daemon,
        "runtime_problem": problem,
        "owner": _owner(platform, daemon),
        "nri_listens": listens,
        "nri_plugins": _executables_in(plugin_folder),
        "unit": unit,
        "restart_hazard": hazard,
        "snapshot": take_snapshot((daemon["config_path"] if daemon else None) or DEFAULT_CONFIG),
    }


def _owner(platform: Platform, daemon: Daemon | None) -> Owner | None:
    if not platform.config_owner or (
        daemon and not _same_file(daemon["config_path"] or "", platform.runtime_config)
    ):
        return None
    return {"platform": platform.name, "config": platform.runtime_config, "source": platform.config_source}


def _unit_or_hazard(daemon: Daemon) -> tuple[str | None, Hazard | None]:
    try:
        return restartable_unit(daemon).name, None
    except NriRefusal as refusal:
        return None, {"cause": refusal.cause, "detail": refusal.detail}


def _same_file(one: str, other: str) -> bool:
    return os.path.realpath(one) == os.path.realpath(other)


def _executables_in(folder: str) -> list[str]:
    if not os.path.isdir(folder):
        return []
    return sorted(
        entry.name
        for entry in os.scandir(folder)
        if not entry.is_dir(follow_symlinks=False) and entry.stat(follow_symlinks=False).st_mode & 0o111
    )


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
