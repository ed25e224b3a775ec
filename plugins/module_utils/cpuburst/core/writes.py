"""From a pod's targets to single writes, in the one order that the kernel and kubelet can bear."""

from __future__ import annotations

from typing import NamedTuple

from .state import PodState
from .targets import NO_CLAIM, Target


class Write(NamedTuple):
    pod_uid: str
    cgroup: str
    owner: str  # For the journal.
    field: str  # "burst" or "quota"
    old_us: int
    new_us: int


def ordered_writes(uid: str, pod: PodState, targets: list[Target]) -> list[Write]:
    def burst(target: Target) -> list[Write]:
        if target.live.burst_us is None or target.burst_us is None:
            return []
        return [Write(uid, target.cgroup, owner(target), "burst", target.live.burst_us, target.burst_us)]

    def quota(target: Target) -> list[Write]:
        old, new = target.live.quota_us or 0, target.quota_us or 0
        room = burst(target) if _lowers_burst(target) else []
        return [*room, Write(uid, target.cgroup, owner(target), "quota", old, new)]

    def owner(target: Target) -> str:
        if target.cgroup == pod.cgroup:
            return f"{pod.name} (pod)"
        return (
            f"{pod.name}/{pod.claims.get(target.cgroup, NO_CLAIM).container or target.cgroup.split('/')[-1]}"
        )

    targets = [target for target in targets if target.differs]
    # Kubelet retries a container's resize but not the pod's, so the pod makes room first.
    steps = [burst(target) for target in targets if target.cgroup == pod.cgroup and _lowers_burst(target)]
    # Cgroup v1 keeps a child's quota within its parent's: down from the inside, up from the outside.
    steps += [quota(target) for target in reversed(targets) if _quota_change(target) < 0]
    steps += [quota(target) for target in targets if _quota_change(target) > 0]
    # Last, as some kernels shrink burst at every write of the quota.
    steps += [burst(target) for target in targets]
    return [write for writes in steps for write in writes]


def lowering_only(pod: PodState, targets: list[Target]) -> list[Target]:
    """What may be written while no claim can be saved: undoing, and a burst of 0, which counts as ours."""
    allowed = []
    # No value in between can be claimed, and the pod cannot go to its base without all of its containers.
    to_base = any(_quota_change(target) < 0 for target in targets)
    for target in targets:
        safe = target
        if target.burst_is_ours and target.burst_us != target.live.burst_us:
            is_original = pod.claims[target.cgroup].original_burst == target.live.burst_us
            safe = safe._replace(
                burst_us=0 if _lowers_burst(target) and not is_original else target.live.burst_us
            )
        if target.raised_by_us:
            safe = safe._replace(quota_us=target.base_us if to_base else target.live.quota_us)
        allowed.append(safe)
    return allowed


def _lowers_burst(target: Target) -> bool:
    return (target.burst_us or 0) < (target.live.burst_us or 0)


def _quota_change(target: Target) -> int:
    return (target.quota_us or 0) - (target.live.quota_us or 0)
