"""The quota and burst that each of a pod's cgroups should hold now, and the writes that lead there."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ..policy.values import Burst, share
from ..util.units import holds_limit, quota_us
from .model import Grant, Owned, PodState
from .observation import Bandwidth, PodSignals
from .resize import allocated_us, container_ceiling, kubelet_had_its_turn, pod_bounds, pod_ceiling

NOTHING_OWNED = Owned()


class Target(NamedTuple):
    cgroup: str
    container_id: str | None  # None for the pod, and for a container that has lost its grant.
    live: Bandwidth
    base_us: int | None  # The quota without us.
    quota_us: int | None
    burst_us: int | None
    # False where burst_us is what was there before us, or is someone else's.
    burst_is_ours: bool

    @property
    def differs(self) -> bool:
        return self.quota_us != self.live.quota_us or self.burst_us != self.live.burst_us

    @property
    def raised_by_us(self) -> int:
        return (self.quota_us or 0) - (self.base_us or 0)

    @property
    def quota_change(self) -> int:
        return (self.quota_us or 0) - (self.live.quota_us or 0)

    @property
    def lowers_burst(self) -> bool:
        return (self.burst_us or 0) < (self.live.burst_us or 0)


class Write(NamedTuple):
    pod_uid: str
    cgroup: str
    owner: str  # For the journal.
    field: str  # "burst" or "quota"
    old_us: int
    new_us: int


def is_our_burst(value: int, written: Sequence[int]) -> bool:
    """Whether a burst is ours, perhaps divided by 1000 once or more by a kernel with the reset bug."""
    return value == 0 or any(value in (ours, ours // 1000, ours // 1000**2) for ours in written)


def is_repair(pod: PodState | None, write: Write) -> bool:
    """Whether a write replaces a burst that has changed since we set it."""
    ours = pod.claims.get(write.cgroup, NOTHING_OWNED).bursts if pod else ()
    return write.field == "burst" and bool(ours) and write.old_us not in ours


def base_quota(pod: PodState | None, cgroup: str, live: Bandwidth) -> int | None:
    """Any quota that we did not write is the new base."""
    owned = pod.claims.get(cgroup, NOTHING_OWNED) if pod else NOTHING_OWNED
    return owned.base_quota if live.quota_us in owned.quotas else live.quota_us


def looks_raised(live: Bandwidth) -> bool:
    """Whether its quota is odd, and none that kubelet makes of a limit. Every quota that we raise is."""
    quota, period_us = live.quota_us, live.period_us
    return bool(quota and quota % 2 and quota != quota_us(-(-quota * 1000 // period_us), period_us))


def _raised_quota(most: int, period_us: int) -> int:
    """Kubelet skips its write if it finds its value there, and we must not take its value for ours.

    0 if the period is so short that every quota is kubelet's.
    """
    odd = range(most - 1 | 1, max(most - 2000, 0), -2)
    return next((quota for quota in odd if looks_raised(Bandwidth(quota, period_us, None))), 0)


def pod_targets(
    pod: PodState, live: Mapping[str, Bandwidth], signals: PodSignals, may_raise: bool
) -> list[Target]:
    """Outermost cgroup first."""
    targets = {
        cgroup: _container_target(pod, container_id, cgroup, live[cgroup], signals, may_raise)
        for container_id, grant in pod.grants.items()
        for cgroup in grant.cgroups
        if cgroup in live
    }
    if pod.cgroup is not None and pod.cgroup in live:
        inside = [target for target in targets.values() if target.cgroup.startswith(pod.cgroup + "/")]
        targets[pod.cgroup] = _pod_target(pod, pod.cgroup, live[pod.cgroup], inside, signals, may_raise)
    for cgroup, owned in pod.claims.items():
        if cgroup in live and cgroup not in targets:
            base = base_quota(pod, cgroup, live[cgroup])
            targets[cgroup] = _target(cgroup, None, owned, live[cgroup], base, base, 0, base)
    return sorted(targets.values(), key=lambda target: (target.cgroup != pod.cgroup, target.cgroup))


def _container_target(
    pod: PodState, container_id: str, cgroup: str, live: Bandwidth, signals: PodSignals, may_raise: bool
) -> Target:
    grant, owned = pod.grants[container_id], pod.claims.get(cgroup, NOTHING_OWNED)
    limit, base = grant.limit_us, base_quota(pod, cgroup, live)
    if base is None or live.quota_us is None:
        return _target(cgroup, container_id, owned, live, None, None, 0, None)
    if base == owned.raced_quota and contradicts_limit(base, grant, signals):
        base = limit

    quota = base
    if holds_limit(base, limit, live.period_us) and (lent := pod.lent_us.get(container_id)):
        quota = _raised_quota(min(limit + lent, share(limit, grant.max_quota_percent)), live.period_us)
        quota = max(base, quota if may_raise else min(quota, live.quota_us))
    ceiling = min(base, container_ceiling(container_id, grant, signals))
    burst = 0 if "burst" in pod.withheld else Burst(grant.burst_percent, grant.burst_time_us).of(ceiling)
    return _target(cgroup, container_id, owned, live, base, quota, burst, ceiling)


def contradicts_limit(quota: int, grant: Grant, signals: PodSignals) -> bool:
    """Whether the runtime and kubelet agree on a limit, and this quota is not it."""
    limit, period = grant.limit_us, grant.period_us
    agreed = allocated_us(signals.allocation, grant.name, period) == limit
    return agreed and not holds_limit(quota, limit, period)


def _pod_target(
    pod: PodState, cgroup: str, live: Bandwidth, inside: list[Target], signals: PodSignals, may_raise: bool
) -> Target:
    owned = pod.claims.get(cgroup, NOTHING_OWNED)
    base = base_quota(pod, cgroup, live)
    if base is None or live.quota_us is None:
        return _target(cgroup, None, owned, live, None, None, 0, None)
    if base == owned.raced_quota and kubelet_had_its_turn(pod, signals.allocation, base):
        # Kubelet writes a pod's quota once and never checks it, so we finish a write that we spoiled.
        # Never before its turn is over: it would find nothing to do, and leave systemd with the old quota.
        bounds = pod_bounds(pod, signals.allocation, live.period_us)
        if bounds.exact_us and not holds_limit(base, bounds.exact_us, live.period_us):
            base = bounds.exact_us
        base = max(base, bounds.least_us)

    # A container with two levels counts once.
    containers = {t.container_id or "": t for t in inside if t.base_us is not None}
    quota = base
    if extra := sum(target.raised_by_us for target in containers.values()):
        most = share(base, max(pod.grants[key].max_quota_percent for key in containers))
        quota = _raised_quota(min(base + extra | 1, most), live.period_us)
        quota = max(base, quota if may_raise else min(quota, live.quota_us))
    ceiling = min(base, pod_ceiling(signals.allocation, live.period_us) or base)
    if signals.in_blind_spot and containers:
        # NRI is silent on a pod-level limit, which can shrink as far as the largest container's.
        ceiling = min(ceiling, max(container_ceiling(key, pod.grants[key], signals) for key in containers))
    burst = sum(target.burst_us or 0 for target in containers.values() if target.burst_is_ours)
    return _target(cgroup, None, owned, live, base, quota, min(burst, ceiling), ceiling)


def _target(
    cgroup: str,
    container_id: str | None,
    owned: Owned,
    live: Bandwidth,
    base: int | None,
    quota: int | None,
    burst: int,
    ceiling: int | None,
) -> Target:
    if burst and live.burst_us is not None:
        return Target(cgroup, container_id, live, base, quota, burst, burst_is_ours=True)
    without_us = live.burst_us
    if without_us is not None and owned.bursts and is_our_burst(without_us, owned.bursts):
        # Burst on an unlimited cgroup would block any later limit.
        without_us = min(owned.original_burst, ceiling or 0)
    return Target(cgroup, container_id, live, base, quota, without_us, burst_is_ours=False)


def ordered_writes(uid: str, pod: PodState, targets: list[Target]) -> list[Write]:
    """In the one order that the kernel and kubelet can bear."""

    def burst(target: Target) -> list[Write]:
        if target.live.burst_us is None or target.burst_us is None:
            return []
        return [Write(uid, target.cgroup, owner(target), "burst", target.live.burst_us, target.burst_us)]

    def quota(target: Target) -> list[Write]:
        old, new = target.live.quota_us or 0, target.quota_us or 0
        room = burst(target) if target.lowers_burst else []
        return [*room, Write(uid, target.cgroup, owner(target), "quota", old, new)]

    def owner(target: Target) -> str:
        if target.cgroup == pod.cgroup:
            return f"{pod.name} (pod)"
        container = pod.claims.get(target.cgroup, NOTHING_OWNED).container
        return f"{pod.name}/{container or target.cgroup.split('/')[-1]}"

    targets = [target for target in targets if target.differs]
    # Kubelet retries a container's resize but not the pod's, so the pod makes room first.
    steps = [burst(target) for target in targets if target.cgroup == pod.cgroup and target.lowers_burst]
    # Cgroup v1 keeps a child's quota within its parent's: down from the inside, up from the outside.
    steps += [quota(target) for target in reversed(targets) if target.quota_change < 0]
    steps += [quota(target) for target in targets if target.quota_change > 0]
    # Last, as some kernels shrink burst at every write of the quota.
    steps += [burst(target) for target in targets]
    return [write for writes in steps for write in writes]
