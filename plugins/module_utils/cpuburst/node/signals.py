"""What every writer must look at before and after it writes: the off switch, and resizes.

None of these needs the lock to be set or read.
"""

from __future__ import annotations

import contextlib
import os

from ..base.errors import BadInput
from ..base.files import list_dir, remove, write_link
from ..core.lifecycle import SETTLE_S
from ..core.observation import Signals
from .observer import Observer
from .settings import load_settings

# By container id: quota, expiry and pod UID.
_Announcements = dict[str, tuple[int, float, str]]


class SignalBoard:
    """An announcement is a symbolic link to "<quota> <expiry> <pod UID>"."""

    def __init__(self, observer: Observer) -> None:
        self.observer = observer
        self._paths, self._clock = observer.paths, observer.clock
        self._switched_off = False
        # Only the agent announces, so once it has, it knows them all without a look.
        self._own: _Announcements | None = None

    def read(self) -> Signals:
        return Signals(self.is_off(), self.observer.allocation_file.read() or {}, self._announced())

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
        """Steps then do nothing but take back what an enforcing past has left."""
        return self._switched_off or self._paths.is_disabled() or self._only_reports()

    def _only_reports(self) -> bool:
        """From the file, as the mode may have changed since this process began."""
        try:
            return load_settings(self._paths).only_reports
        except BadInput:
            return self.observer.settings.only_reports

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
