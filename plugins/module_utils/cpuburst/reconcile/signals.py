"""What every writer must look at before and after it writes: the off switch, and resizes.

None of these needs the lock to be set or read.
"""

from __future__ import annotations

import contextlib
import os
from collections.abc import Mapping
from typing import Callable, NamedTuple

from ..files import list_dir, remove
from ..host.allocation import Allocation, AllocationFile
from ..paths import NodePaths
from .record import PodRecord

RESIZE_SECONDS = 10.0


class PodSignals(NamedTuple):
    disabled: bool
    allocation: Allocation | None
    # By container id: the quota that NRI said is about to be set.
    announced_us: Mapping[str, int]


class Signals(NamedTuple):
    disabled: bool
    allocations: Mapping[str, Allocation]
    announced_us: Mapping[str, int]

    def of(self, uid: str, pod: PodRecord) -> PodSignals:
        announced = {key: quota for key, quota in self.announced_us.items() if key in pod["grants"]}
        return PodSignals(self.disabled, self.allocations.get(uid), announced)


def is_disabled(paths: NodePaths) -> bool:
    return os.access(paths.disabled_flag, os.F_OK) or os.access(paths.disabled_until_reboot_flag, os.F_OK)


class SignalBoard:
    """An announcement is a symbolic link to "<quota> <expiry>": atomic, and possible on a full /run."""

    def __init__(self, paths: NodePaths, allocation_file: AllocationFile, clock: Callable[[], float]) -> None:
        self._paths = paths
        self._allocation_file = allocation_file
        self._clock = clock
        self._switched_off = False

    def read(self) -> Signals:
        now = self._clock()
        announced = {name: quota for name, (quota, expiry) in self._announcements().items() if now < expiry}
        disabled = self._switched_off or is_disabled(self._paths)
        return Signals(disabled, self._allocation_file.read() or {}, announced)

    def switch_off(self) -> None:
        """For this process, even if no flag file could be written."""
        self._switched_off = True

    def announce(self, container_id: str, quota_us: int) -> None:
        now = self._clock()
        for name, (_quota, expiry) in self._announcements().items():
            if expiry <= now:
                remove(f"{self._paths.resizes}/{name}")
        os.makedirs(self._paths.resizes, exist_ok=True)
        draft = self._paths.resizes + ".new"
        remove(draft)
        os.symlink(f"{quota_us} {now + RESIZE_SECONDS}", draft)
        os.replace(draft, f"{self._paths.resizes}/{os.path.basename(container_id)}")

    def _announcements(self) -> dict[str, tuple[int, float]]:
        found = {}
        for name in list_dir(self._paths.resizes):
            with contextlib.suppress(OSError, ValueError):
                quota, expiry = os.readlink(f"{self._paths.resizes}/{name}").split()
                found[name] = int(quota), float(expiry)
        return found
