"""What every writer must look at before and after it writes: the off switch, and resizes.

None of these needs the lock to be set or read.
"""

from __future__ import annotations

import contextlib
import os
from collections.abc import Mapping
from typing import Callable, NamedTuple

from ..base.files import list_dir, remove
from ..base.paths import NodePaths
from ..node.kubelet.allocation import Allocation, AllocationFile

RESIZE_SECONDS = 10.0

# By container id: quota, expiry and pod UID.
_Announcements = dict[str, tuple[int, float, str]]


class PodSignals(NamedTuple):
    disabled: bool
    allocation: Allocation | None
    # By container id: the quota that NRI said is about to be set.
    announced_us: Mapping[str, int]


class Signals(NamedTuple):
    disabled: bool
    allocations: Mapping[str, Allocation]
    announced_us: Mapping[str, Mapping[str, int]]  # By pod UID.

    def of(self, uid: str) -> PodSignals:
        return PodSignals(self.disabled, self.allocations.get(uid), self.announced_us.get(uid, {}))


def is_disabled(paths: NodePaths) -> bool:
    return os.access(paths.disabled_flag, os.F_OK) or os.access(paths.disabled_until_reboot_flag, os.F_OK)


class SignalBoard:
    """An announcement is a symbolic link to "<quota> <expiry> <pod UID>": atomic, and fits a full /run."""

    def __init__(self, paths: NodePaths, allocation_file: AllocationFile, clock: Callable[[], float]) -> None:
        self._paths = paths
        self._allocation_file = allocation_file
        self._clock = clock
        self._switched_off = False
        # Only the agent announces, so once it has, it knows them all without a look.
        self._own: _Announcements | None = None

    def read(self) -> Signals:
        return Signals(self._is_off(), self._allocation_file.read() or {}, self._announced())

    def of(self, uid: str) -> PodSignals:
        return PodSignals(self._is_off(), self._allocation_file.of(uid), self._announced().get(uid, {}))

    def switch_off(self) -> None:
        """For this process, even if no flag file could be written."""
        self._switched_off = True

    def announce(self, uid: str, container_id: str, quota_us: int) -> None:
        now = self._clock()
        known, name = self._announcements(), os.path.basename(container_id)
        current = {key: each for key, each in known.items() if now < each[1]}
        self._own = current | {name: (quota_us, now + RESIZE_SECONDS, uid)}
        for expired in known.keys() - current.keys():
            remove(f"{self._paths.resizes}/{expired}")
        os.makedirs(self._paths.resizes, exist_ok=True)
        draft = self._paths.resizes + ".new"
        remove(draft)
        os.symlink(f"{quota_us} {now + RESIZE_SECONDS} {uid}", draft)
        os.replace(draft, f"{self._paths.resizes}/{name}")

    def _is_off(self) -> bool:
        return self._switched_off or is_disabled(self._paths)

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
