"""Makes the unit that delivers the metrics run as the owner of their folder."""

from __future__ import annotations

import grp
import os
import pwd
from typing import Callable


def as_owner_of(folder: str, unit: str) -> str:
    """A folder that does not exist yet will be root's."""
    owner = os.stat(folder if os.path.exists(folder) else "/")
    uid, gid = owner.st_uid, owner.st_gid
    if _is_known(pwd.getpwuid, uid):
        return unit + f"User={uid}\n" + (f"Group={gid}\n" if _is_known(grp.getgrgid, gid) else "")
    # systemd refuses a UID without an account, such as that of a node_exporter in a container.
    # The two capabilities end with the change of user, before the folder is touched.
    switch = f"setpriv --reuid={uid} --regid={gid} --clear-groups "
    return (
        unit.replace("\nExecStart=", "\nExecStart=" + switch)
        + "CapabilityBoundingSet=CAP_SETUID CAP_SETGID\n"
    )


def _is_known(look_up: Callable[[int], object], number: int) -> bool:
    try:
        look_up(number)
    except KeyError:
        return False
    return True
