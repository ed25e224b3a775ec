"""Room for the path unit's inotify instances.

On cgroup v2, containerd's shims take one of root's for each pod and container, and the kernel allows 128.
systemd opens the path unit's four anew after each run, and gives the unit up for good if it gets none.
"""

from __future__ import annotations

import contextlib
import glob
import os
from pathlib import Path

from ansible.module_utils.basic import AnsibleModule

from ..cpuburst.util.paths import NodePaths

KEY = "fs.inotify.max_user_instances"
KERNEL_DEFAULT = 128
# Not the usual 8192, so that it can be told from a value that someone else chose.
RAISED = 8190
# Read first at boot, so that any other file's value wins.
SYSCTL_FILE = "/etc/sysctl.d/00-cpuburst.conf"
SYSCTL_TEXT = f"# Written by the Ansible role cpuburst.node.burst.\n{KEY} = {RAISED}\n".encode()


def set_live_limit(module: AnsibleModule, paths: NodePaths, *, raised: bool) -> bool:
    """Moves only between the kernel's default and our value. Says whether it did."""
    file = Path(paths.at("/proc/sys/" + KEY.replace(".", "/")))
    old, new = (KERNEL_DEFAULT, RAISED) if raised else (RAISED, KERNEL_DEFAULT)
    try:
        if int(file.read_text()) != old:
            return False
        if not raised and (used := _instances_in_use(paths)) > new:
            # Over the limit, not even a restarting kubelet would get its own instances back.
            module.warn(f"{KEY} stays at {old} until the next boot, as {used} instances are in use")
            return False
        if not module.check_mode:
            file.write_text(str(new))
    except OSError as error:
        module.warn(f"{KEY} could not be set to {new}: {error}")
        return False
    return True


def _instances_in_use(paths: NodePaths) -> int:
    """Of all users, so never too few."""
    used = 0
    for link in glob.iglob(glob.escape(paths.at("/proc")) + "/[0-9]*/fd/*"):
        with contextlib.suppress(OSError):
            used += os.readlink(link) == "anon_inode:inotify"
    return used
