"""What a resize, announced or under way, means for one pod."""

from __future__ import annotations

import json
from typing import NamedTuple

from ..base.units import holds_limit, quota_us
from .observation import Allocation, PodSignals
from .state import Grant, Phase, PodState


class QuotaBounds(NamedTuple):
    """Kubelet's file does not mark init containers, so it only brackets the pod's quota."""

    least_us: int = 0
    most_us: int | None = None

    def allow(self, quota: int, period_us: int) -> bool:
        too_high = self.most_us is not None and quota > self.most_us
        return quota >= self.least_us and (not too_high or holds_limit(quota, self.most_us or 0, period_us))


def allocated_us(allocation: Allocation | None, name: str, period_us: int) -> int | None:
    if allocation is None or name not in allocation.containers:
        return None
    milli = allocation.containers[name] or allocation.pod_level
    return quota_us(milli, period_us) if milli else None


def container_ceiling(container_id: str, grant: Grant, signals: PodSignals) -> int:
    """The lowest limit that the container has or is about to have."""
    allocated = allocated_us(signals.allocation, grant.name, grant.period_us)
    limits = (grant.limit_us, allocated, signals.announced_us.get(container_id))
    return min(limit for limit in limits if limit)


def pod_ceiling(allocation: Allocation | None, period_us: int) -> int | None:
    """The most that the pod's containers add to its quota once kubelet is done."""
    if allocation is None:
        return None
    if allocation.pod_level:
        return quota_us(allocation.pod_level, period_us)
    limits = [milli for milli in allocation.containers.values() if milli]
    return quota_us(sum(limits), period_us) if limits and len(limits) == len(allocation.containers) else None


def pod_bounds(pod: PodState, allocation: Allocation | None, period_us: int) -> QuotaBounds:
    ceiling = pod_ceiling(allocation, period_us)
    if allocation is None or ceiling is None:
        return QuotaBounds()
    running = allocation.pod_level or sum(allocation.containers.get(name) or 0 for name in pod.running)
    return QuotaBounds(quota_us(running, period_us), None if pod.may_have_overhead else ceiling)


def containers_resized(pod: PodState, allocation: Allocation | None) -> bool:
    """Whether the runtime has every limit that kubelet has allocated."""
    for grant in pod.grants.values():
        allocated = allocated_us(allocation, grant.name, grant.period_us)
        if allocated and not holds_limit(grant.limit_us, allocated, grant.period_us):
            return False
    return True


def kubelet_had_its_turn(pod: PodState, allocation: Allocation | None, pod_quota: int) -> bool:
    """Whether kubelet has read the pod's quota for the latest resize, which it does before any container."""
    if pod.phase is Phase.STEADY:
        return True
    has_grown = pod_quota < sum(grant.limit_us for grant in pod.grants.values())
    return has_grown and not (allocation and allocation.pod_level) and containers_resized(pod, allocation)


def allocation_text(allocation: Allocation) -> str:
    return json.dumps([dict(sorted(allocation.containers.items())), allocation.pod_level])


def is_reallocated(pod: PodState, allocation: Allocation | None) -> bool:
    """Whether kubelet wants something else for the pod than it did, or than the runtime has."""
    is_new = allocation is not None and pod.allocation not in ("", allocation_text(allocation))
    return is_new or not containers_resized(pod, allocation)


def may_await_container(pod: PodState, allocation: Allocation | None) -> bool:
    """Whether a container may be away for a resize that restarts it."""
    if pod.phase is Phase.STEADY:
        return False
    granted = {grant.name for grant in pod.grants.values()}
    return allocation is None or not granted >= allocation.containers.keys()
