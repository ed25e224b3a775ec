"""What a resize, announced or under way, means for one pod.

The kernel refuses a quota below the burst, and kubelet skips a write when it finds its value there.
So from the first sign of a resize until kubelet is surely done, a pod has no loan, and we leave
its quota to kubelet. A pod of which no sign would reach us gets nothing that could be in the way.

    UNMANAGED  It has no grant and no value of ours, and is not in the state.
    STEADY     It has its burst, and may borrow.
    RESIZING   Kubelet has allocated limits that the runtime does not have yet, however long that takes.
    SETTLING   The containers are done, or NRI has announced an update. Kubelet writes the pod's own
               quota last and tells nobody, so it gets SETTLE_S for that.

Kubelet writes the pod's quota only once. To finish a write that our burst has spoiled, we need its sum:
the overhead of the pod's RuntimeClass, plus the containers' limits or an init container's, if that is more.
"""

from __future__ import annotations

import json
from dataclasses import replace
from typing import NamedTuple

from ..util.units import holds_limit, quota_us
from .model import Grant, Phase, PodState
from .observation import Allocation, Bandwidth, BlindSpot, PodSignals

SETTLE_S, STUCK_AFTER_S = 10.0, 120.0


def advance(pod: PodState, live: Bandwidth | None, signals: PodSignals, now: float) -> PodState:
    """Moves the pod to its next phase. `live` is its own cgroup."""
    allocation, settles_at, since = signals.allocation, 0.0, None
    if not (pod.grants or pod.claims):
        phase = Phase.UNMANAGED
    elif not containers_resized(pod, allocation):
        phase, since = Phase.RESIZING, now if pod.resizing_since is None else pod.resizing_since
    elif is_reallocated(pod, allocation) or _is_found_in_mid_downsize(pod, live, allocation):
        phase, settles_at = Phase.SETTLING, now + SETTLE_S
    elif pod.phase is Phase.SETTLING and now < pod.settles_at:
        phase, settles_at = Phase.SETTLING, pod.settles_at
    elif pod.phase is Phase.RESIZING or signals.announced_us:
        phase, settles_at = Phase.SETTLING, now + SETTLE_S
    else:
        phase = Phase.STEADY
    text = _allocation_text(allocation) if allocation else pod.allocation
    if phase is pod.phase is Phase.STEADY and text == pod.allocation:
        return pod
    loans = pod.lent_us if phase is Phase.STEADY else {}
    return replace(
        pod, phase=phase, settles_at=settles_at, resizing_since=since, lent_us=loans, allocation=text
    )


def _is_found_in_mid_downsize(pod: PodState, live: Bandwidth | None, allocation: Allocation | None) -> bool:
    if pod.phase is not Phase.UNMANAGED or not (live and live.quota_us):
        return False
    most = pod_bounds(pod, allocation, live.period_us).most_us
    return not QuotaBounds(0, most).allow(live.quota_us, live.period_us)


def withhold(uid: str, pod: PodState, blind_spot: BlindSpot) -> PodState:
    """Takes from a pod what would block a resize that we do not see coming."""
    withheld: tuple[str, ...] = ()
    if blind_spot.covers(uid):
        grants = pod.grants.values()
        if not blind_spot.on_nri and any(each.burst_percent or each.burst_time_us for each in grants):
            withheld += ("burst",)
        # Cgroup v1 refuses a pod's quota below a container's, and kubelet may write it before NRI speaks.
        if blind_spot.cgroup_v1 and any(each.max_quota_percent > 100 for each in grants):
            withheld += ("raises",)
    if not (withheld or pod.withheld):
        return pod
    return replace(pod, withheld=withheld, lent_us={} if "raises" in withheld else pod.lent_us)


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


class QuotaBounds(NamedTuple):
    """The quota that kubelet gives a pod. Its file says nothing of overhead or the order of containers."""

    least_us: int = 0
    most_us: int | None = None
    exact_us: int | None = None

    def allow(self, quota: int, period_us: int) -> bool:
        too_high = self.most_us is not None and quota > self.most_us
        return quota >= self.least_us and (not too_high or holds_limit(quota, self.most_us or 0, period_us))


def pod_bounds(pod: PodState, allocation: Allocation | None, period_us: int) -> QuotaBounds:
    ceiling = pod_ceiling(allocation, period_us)
    if allocation is None or ceiling is None:
        return QuotaBounds()
    least, most = ceiling, ceiling
    if not allocation.pod_level:
        limits, init = [milli or 0 for milli in allocation.containers.values()], pod.init_limit_us or 0
        running = sum(allocation.containers.get(name) or 0 for name in pod.running)
        least = max(quota_us(running, period_us), init)
        # An init container runs beside the sidecars before it, and all but one container may be such.
        most = max(ceiling, init + (sum(limits) - min(limits)) * period_us // 1000)
    if pod.overhead_us is not None and set(pod.idle).isdisjoint(pod.running):
        exact = _without_overhead(pod, allocation, pod.idle, period_us) + pod.overhead_us
        return QuotaBounds(least, most + pod.overhead_us, exact)
    if pod.may_have_overhead or not _knows_init_containers(pod, allocation):
        return QuotaBounds(least)
    return QuotaBounds(least, most, least if least == most else None)


def note_overhead(pod: PodState, allocation: Allocation | None, quota: int, period_us: int) -> PodState:
    """Learns, from a quota that kubelet has written, what it adds to the limits."""
    if not (allocation and pod.running and pod_ceiling(allocation, period_us)):
        return pod
    idle = tuple(sorted(allocation.containers.keys() - pod.running))
    # A container that ran when we last took note is only away, and still counts.
    is_one_away = pod.overhead_us is not None and set(idle) > set(pod.idle)
    if is_one_away or not _knows_init_containers(pod, allocation):
        return pod
    limits = _without_overhead(pod, allocation, idle, period_us)
    overhead = 0 if holds_limit(quota, limits, period_us) else None
    if pod.may_have_overhead and quota >= limits:
        overhead = quota - limits
    return (
        pod
        if (overhead, idle) == (pod.overhead_us, pod.idle)
        else replace(pod, overhead_us=overhead, idle=idle)
    )


def _without_overhead(pod: PodState, allocation: Allocation, idle: tuple[str, ...], period_us: int) -> int:
    """If the idle containers are init containers."""
    limits = {name: milli or 0 for name, milli in allocation.containers.items()}
    alone = [limits.pop(name, 0) for name in idle]
    if allocation.pod_level:
        return quota_us(allocation.pod_level, period_us)
    return max(quota_us(max([sum(limits.values()), *alone]), period_us), pod.init_limit_us or 0)


def _knows_init_containers(pod: PodState, allocation: Allocation) -> bool:
    return bool(allocation.pod_level) or pod.init_limit_us is not None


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


def _allocation_text(allocation: Allocation) -> str:
    return json.dumps([dict(sorted(allocation.containers.items())), allocation.pod_level])


def is_reallocated(pod: PodState, allocation: Allocation | None) -> bool:
    """Whether kubelet wants something else for the pod than it did, or than the runtime has."""
    is_new = allocation is not None and pod.allocation not in ("", _allocation_text(allocation))
    return is_new or not containers_resized(pod, allocation)


def may_await_container(pod: PodState, allocation: Allocation | None) -> bool:
    """Whether a container may be away for a resize that restarts it."""
    if pod.phase is Phase.STEADY:
        return False
    granted = {grant.name for grant in pod.grants.values()}
    return allocation is None or not granted >= allocation.containers.keys()
