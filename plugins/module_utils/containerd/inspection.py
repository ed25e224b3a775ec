"""Everything the role needs to know about a node, gathered in one go and changing nothing."""

from __future__ import annotations

import os

from ..cpuburst.base.errors import BadInput, RuntimeUnavailable
from ..cpuburst.base.paths import NodePaths
from ..cpuburst.node.platforms import GENERIC, Platform, find_platform
from ..cpuburst.node.runtime.discovery import find_runtime
from ..cpuburst.node.runtime.sockets import listener_pid
from ..cpuburst.node.runtime.versions import nri_obstacle
from .daemon import describe_daemon
from .detaching import wait_for_restart
from .messages import DEFAULT_CONFIG, Daemon, Hazard, Inspection, Owner
from .reading import take_snapshot
from .refusal import Refusal
from .unit import restartable_unit


def inspect(endpoint: str | None, want_nri: bool, nri_socket: str, plugin_folder: str) -> Inspection:
    if os.geteuid() != 0:
        raise Refusal("not-root", "only root can ask the runtime. Set `become: true`.")
    wait_for_restart()
    platform = find_platform(NodePaths())
    daemon, problem, listens, unit, hazard = None, "", False, None, None
    try:
        cri = find_runtime(NodePaths(), endpoint)
        # k3s, RKE2 and k0s can also use a runtime that the operator installed.
        is_the_platforms = _same_file(cri.socket_path, platform.sockets[0])
        daemon = describe_daemon(cri, platform if is_the_platforms else GENERIC)
    except BadInput as error:
        raise Refusal("bad-endpoint", str(error)) from None
    except RuntimeUnavailable as error:
        problem = str(error)
    except Refusal as refusal:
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
    except Refusal as refusal:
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
