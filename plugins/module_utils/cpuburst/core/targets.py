"""The quota and burst that each of a pod's cgroups should hold now."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ..base.units import holds_limit
from ..policy.values import Burst, share
from .observation import Bandwidth, PodSignals
from .resize import allocated_us, container_ceiling, kubelet_had_its_turn, pod_bounds, pod_ceiling
from .state import Claim, Grant, PodState

NO_CLAIM = Claim()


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


def is_our_burst(value: int, written: Sequence[int]) -> bool:
    """Whether a burst is ours, perhaps divided by 1000 once or more by a kernel with the reset bug."""
    return value == 0 or any(value in (ours, ours // 1000, ours // 1000**2) for ours in written)


def base_quota(pod: PodState | None, cgroup: str, live: Bandwidth) -> int | None:
    """Any quota that we did not write is the new base."""
    claim = pod.claims.get(cgroup, NO_CLAIM) if pod else NO_CLAIM
    return claim.base_quota if live.quota_us in claim.quotas else live.quota_us


def odd_at_most(quota: int) -> int:
    """Kubelet skips its write if the live quota equals its target, so ours is one it never produces."""
    return quota - 1 | 1


def looks_raised(live: Bandwidth) -> bool:
    """Whether its quota is odd, and no whole number of millicores."""
    return bool(live.quota_us and live.quota_us % 2 and live.quota_us * 1000 % live.period_us)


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
    for cgroup, claim in pod.claims.items():
        if cgroup in live and cgroup not in targets:
            base = base_quota(pod, cgroup, live[cgroup])
            targets[cgroup] = _target(cgroup, None, claim, live[cgroup], base, base, 0, base)
    return sorted(targets.values(), key=lambda target: (target.cgroup != pod.cgroup, target.cgroup))


def _container_target(
    pod: PodState, container_id: str, cgroup: str, live: Bandwidth, signals: PodSignals, may_raise: bool
) -> Target:
    grant, claim = pod.grants[container_id], pod.claims.get(cgroup, NO_CLAIM)
    limit, base = grant.limit_us, base_quota(pod, cgroup, live)
    if base is None or live.quota_us is None:
        return _target(cgroup, container_id, claim, live, None, None, 0, None)
    if base == claim.raced_quota and contradicts_limit(base, grant, signals):
        base = limit

    quota = base
    if holds_limit(base, limit, live.period_us) and (lent := pod.lent_us.get(container_id)):
        quota = odd_at_most(min(limit + lent, share(limit, grant.max_quota_percent)))
        quota = max(base, quota if may_raise else min(quota, live.quota_us))
    ceiling = min(base, container_ceiling(container_id, grant, signals))
    burst = Burst(grant.burst_percent, grant.burst_time_us).of(ceiling)
    return _target(cgroup, container_id, claim, live, base, quota, burst, ceiling)


def contradicts_limit(quota: int, grant: Grant, signals: PodSignals) -> bool:
    """Whether the runtime and kubelet agree on a limit, and this quota is not it."""
    limit, period = grant.limit_us, grant.period_us
    agreed = allocated_us(signals.allocation, grant.name, period) == limit
    return agreed and not holds_limit(quota, limit, period)


def _pod_target(
    pod: PodState, cgroup: str, live: Bandwidth, inside: list[Target], signals: PodSignals, may_raise: bool
) -> Target:
    claim = pod.claims.get(cgroup, NO_CLAIM)
    base = base_quota(pod, cgroup, live)
    if base is None or live.quota_us is None:
        return _target(cgroup, None, claim, live, None, None, 0, None)
    if base == claim.raced_quota and kubelet_had_its_turn(pod, signals.allocation, base):
        # Kubelet writes a pod's quota once and never checks it, so we finish a write that we spoiled.
        # Never before its turn is over: it would find nothing to do, and leave systemd with the old quota.
        bounds = pod_bounds(pod, signals.allocation, live.period_us)
        is_known = base < bounds.least_us or bounds.least_us == bounds.most_us
        if is_known and not bounds.allow(base, live.period_us):
            base = bounds.least_us

    # A container with two levels counts once.
    containers = {t.container_id or "": t for t in inside if t.base_us is not None}
    quota = base
    if extra := sum(target.raised_by_us for target in containers.values()):
        most = share(base, max(pod.grants[key].max_quota_percent for key in containers))
        quota = min(base + extra | 1, odd_at_most(most))
        quota = max(base, quota if may_raise else min(quota, live.quota_us))
    ceiling = min(base, pod_ceiling(signals.allocation, live.period_us) or base)
    burst = sum(target.burst_us or 0 for target in containers.values() if target.burst_is_ours)
    return _target(cgroup, None, claim, live, base, quota, min(burst, ceiling), ceiling)


def _target(
    cgroup: str,
    container_id: str | None,
    claim: Claim,
    live: Bandwidth,
    base: int | None,
    quota: int | None,
    burst: int,
    ceiling: int | None,
) -> Target:
    if burst and live.burst_us is not None:
        return Target(cgroup, container_id, live, base, quota, burst, burst_is_ours=True)
    without_us = live.burst_us
    if without_us is not None and claim.bursts and is_our_burst(without_us, claim.bursts):
        # Burst on an unlimited cgroup would block any later limit.
        without_us = min(claim.original_burst, ceiling or 0)
    return Target(cgroup, container_id, live, base, quota, without_us, burst_is_ours=False)
