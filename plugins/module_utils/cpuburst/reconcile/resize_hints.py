"""The resizes that NRI has announced. Writers read them before and after a write, without the lock."""

from __future__ import annotations

import contextlib
import os
from typing import Callable

from ..util.files import list_dir, remove, write_link
from ..util.paths import NodePaths
from .resize import SETTLE_S

# By container id: quota, expiry and pod UID.
_Announcements = dict[str, tuple[int, float, str]]


class ResizeHints:
    """An announcement is a symbolic link to "<quota> <expiry> <pod UID>"."""

    def __init__(self, paths: NodePaths, clock: Callable[[], float]) -> None:
        self._paths, self._clock = paths, clock
        # Only the agent announces, so once it has, it knows them all without a look.
        self._own: _Announcements | None = None

    def announce(self, uid: str, container_id: str, quota_us: int) -> None:
        now = self._clock()
        known, name = self._announcements(), os.path.basename(container_id)
        current = {key: each for key, each in known.items() if now < each[1]}
        self._own = current | {name: (quota_us, now + SETTLE_S, uid)}
        for expired in known.keys() - current.keys():
            remove(f"{self._paths.resizes}/{expired}")
        write_link(f"{self._paths.resizes}/{name}", f"{quota_us} {now + SETTLE_S} {uid}")

    def announced(self) -> dict[str, dict[str, int]]:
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
