"""What every writer must look at before and after it writes: the off switch, and resizes.

None of these needs the lock to be set or read.
"""

from __future__ import annotations

import contextlib
import os
from typing import Callable

from ..base.files import list_dir, remove, write_link
from ..base.paths import NodePaths
from ..core.lifecycle import SETTLE_S
from ..core.observation import Signals
from .kubelet.allocation import AllocationFile

# By container id: quota, expiry and pod UID.
_Announcements = dict[str, tuple[int, float, str]]


class SignalBoard:
    """An announcement is a symbolic link to "<quota> <expiry> <pod UID>"."""

    def __init__(self, paths: NodePaths, allocation_file: AllocationFile, clock: Callable[[], float]) -> None:
        self._paths = paths
        self._allocation_file = allocation_file
        self._clock = clock
        self._switched_off = False
        # Only the agent announces, so once it has, it knows them all without a look.
        self._own: _Announcements | None = None

    def read(self) -> Signals:
        return Signals(self.is_off(), self._allocation_file.read() or {}, self._announced())

    def switch_off(self) -> None:
        """For this process, even if no flag file could be written."""
        self._switched_off = True

    def announce(self, uid: str, container_id: str, quota_us: int) -> None:
        now = self._clock()
        known, name = self._announcements(), os.path.basename(container_id)
        current = {key: each for key, each in known.items() if now < each[1]}
        self._own = current | {name: (quota_us, now + SETTLE_S, uid)}
        for expired in known.keys() - current.keys():
            remove(f"{self._paths.resizes}/{expired}")
        write_link(f"{self._paths.resizes}/{name}", f"{quota_us} {now + SETTLE_S} {uid}")

    def is_off(self) -> bool:
        return self._switched_off or self._paths.is_disabled()

    def _announced(self) -> dict[str, dict[str, int]]:
        now = self._clock()
        announced: dict[str, dict[str, int]] = {}
        for container_id, (quota, expiry, uid) in self._announcements().items():
            if now < expiry:
                announced.setdefault(uid, {})[container_id] = quota
        return announced

    def _announcements(self) -> _Announcements:
        if self._own is not None:
            return self._own
        found = {}
        for name in list_dir(self._paths.resizes):
            with contextlib.suppress(OSError, ValueError):
                quota, expiry, uid = os.readlink(f"{self._paths.resizes}/{name}").split()
                found[name] = int(quota), float(expiry), uid
        return found
