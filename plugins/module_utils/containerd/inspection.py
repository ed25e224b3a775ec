"""Everything the role needs to know about a node, gathered in one go and changing nothing."""

from __future__ import annotations

import os

from ..cpuburst.base.errors import BadInput, RuntimeUnavailable
from ..cpuburst.base.paths import NodePaths
from ..cpuburst.node.runtime.discovery import find_runtime
from ..cpuburst.node.runtime.versions import nri_obstacle
from .daemon import describe_daemon, listener_pid
from .detaching import wait_for_restart
from .messages import DEFAULT_CONFIG, Daemon, Hazard, Inspection
from .reading import take_snapshot
from .refusal import Refusal
from .unit import restartable_unit


def inspect(endpoint: str | None, want_nri: bool, nri_socket: str, plugin_folder: str) -> Inspection:
    if os.geteuid() != 0:
        raise Refusal("not-root", "only root can ask containerd. Set `become: true`.")
    wait_for_restart()
    daemon, problem, listens, hazard = None, "", False, None
    try:
        daemon = describe_daemon(find_runtime(NodePaths(), endpoint))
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
            hazard = _restart_hazard(daemon)
    return {
        "daemon": daemon,
        "runtime_problem": problem,
        "nri_listens": listens,
        "nri_plugins": _executables_in(plugin_folder),
        "restart_hazard": hazard,
        "snapshot": take_snapshot((daemon["config_path"] if daemon else None) or DEFAULT_CONFIG),
    }


def _restart_hazard(daemon: Daemon) -> Hazard | None:
    try:
        restartable_unit(daemon)
    except Refusal as refusal:
        return {"cause": refusal.cause, "detail": refusal.detail}
    return None


def _executables_in(folder: str) -> list[str]:
    if not os.path.isdir(folder):
        return []
    return sorted(
        entry.name
        for entry in os.scandir(folder)
        if not entry.is_dir(follow_symlinks=False) and entry.stat(follow_symlinks=False).st_mode & 0o111
    )
