"""The node as it is at the moment of a step."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import NamedTuple


class Bandwidth(NamedTuple):
    quota_us: int | None  # None: unlimited
    period_us: int
    burst_us: int | None  # None: the kernel has no burst


class Allocation(NamedTuple):
    """The CPU limits that kubelet is about to give to a pod, in millicores; None is no limit."""

    containers: dict[str, int | None]
    pod_level: int | None


class PodSignals(NamedTuple):
    disabled: bool
    allocation: Allocation | None
    # By container id: the quota that NRI said is about to be set.
    announced_us: Mapping[str, int]
    in_blind_spot: bool = False


class Signals(NamedTuple):
    """What can change while we hold the lock: the off switch, and resizes."""

    disabled: bool
    allocations: Mapping[str, Allocation]
    announced_us: Mapping[str, Mapping[str, int]]  # By pod UID.

    def of(self, uid: str) -> PodSignals:
        return PodSignals(self.disabled, self.allocations.get(uid), self.announced_us.get(uid, {}))


class BlindSpot(NamedTuple):
    """The pods that kubelet can resize without a word in its allocation file."""

    pod_uids: Collection[str] | None = ()  # None: every pod.
    on_nri: bool = False  # The agent is connected, and so hears of each container's update.
    cgroup_v1: bool = False

    def covers(self, uid: str) -> bool:
        return self.pod_uids is None or uid in self.pod_uids


class Observation(NamedTuple):
    # A cgroup that was looked for and is in neither map has vanished.
    cgroups: Mapping[str, Bandwidth]
    unreadable: Mapping[str, str]
    signals: Signals
    may_lend: bool  # The agent runs, and lending is not switched off.
    # Why the state cannot be saved, which rules out every write that would have to be remembered.
    unsaved: str | None = None
    blind_spot: BlindSpot = BlindSpot()
