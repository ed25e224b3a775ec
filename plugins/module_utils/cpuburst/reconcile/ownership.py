"""Which values are ours. A value is recorded before it is written, and let go once it is seen to be gone."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from ..policy.values import share
from ..util.units import holds_limit, quota_us
from .model import Owned, Phase, PodState
from .observation import Bandwidth, PodSignals
from .resize import pod_bounds, pod_ceiling
from .targets import NOTHING_OWNED, Target, is_our_burst, looks_raised


def own_targets(pod: PodState, targets: list[Target], signals: PodSignals, lost: bool) -> PodState:
    claims = dict(pod.claims)
    for target in targets:
        old = claims.pop(target.cgroup, NOTHING_OWNED)
        original_burst, bursts = _bursts(old, target, lost)
        quotas = _quotas(old, target)
        raced_quota = _raced_quota(pod, old, target, signals)
        if bursts or quotas or raced_quota:
            base = (target.base_us if target.raised_by_us else old.base_quota) if quotas else None
            name = pod.grants[target.container_id].name if target.container_id else old.container
            claims[target.cgroup] = Owned(name, original_burst, bursts, base, quotas, raced_quota)
    return pod if claims == pod.claims else replace(pod, claims=claims)


def _bursts(old: Owned, target: Target, lost: bool) -> tuple[int, tuple[int, ...]]:
    """The burst to put back in the end, and those that count as ours."""
    live, wanted = target.live.burst_us or 0, target.burst_us or 0
    if not target.burst_is_ours:
        return (old.original_burst, old.bursts) if target.differs else (0, ())
    original = old.original_burst if old.bursts else 0 if lost or is_our_burst(live, [wanted]) else live
    kept = [ours for ours in old.bursts if target.differs and live and is_our_burst(live, [ours])]
    return original, (*(ours for ours in kept if ours != wanted), wanted)


def _quotas(old: Owned, target: Target) -> tuple[int, ...]:
    kept = [ours for ours in old.quotas if ours == target.live.quota_us != target.quota_us]
    return (*kept, target.quota_us) if target.raised_by_us and target.quota_us else tuple(kept)


def _raced_quota(pod: PodState, old: Owned, target: Target, signals: PodSignals) -> int | None:
    live, raced = target.live, old.raced_quota
    is_pod, was_raised = target.cgroup == pod.cgroup, live.quota_us in old.quotas
    allocation, period = signals.allocation, live.period_us
    if was_raised and not target.raised_by_us:
        # Our write can land on top of a resize that began since we read the quota.
        # With no resize, a pod's quota that was wrong before our raise is someone else's.
        is_foreign = is_pod and not pod_bounds(pod, allocation, period).allow(target.base_us or 0, period)
        if pod.phase is not Phase.STEADY or not is_foreign:
            raced = target.base_us
    elif is_pod and not was_raised and live.burst_us and (old.bursts or target.burst_is_ours):
        new_quota = pod_bounds(pod, allocation, period).exact_us or pod_ceiling(allocation, period)
        if new_quota and live.burst_us > new_quota:
            # Our burst may have cost kubelet its one write of the pod's quota.
            raced = live.quota_us
    if target.differs or raced is None:
        return raced
    if raced != target.base_us or signals.disabled:
        return None
    # A container that restarts for its resize can be away for long, and the right quota needs it back.
    is_wrong = is_pod and not pod_bounds(pod, allocation, period).allow(raced, period)
    return raced if is_wrong or pod.phase is not Phase.STEADY else None


def own_raised_quotas(pod: PodState, known: PodState | None, live: Mapping[str, Bandwidth]) -> PodState:
    """For a lost record: a quota that looks raised, up to our maximum, in a container that is new to us."""
    odd = {key: live[key].quota_us or 0 for key in pod.cgroups if key in live and looks_raised(live[key])}
    claims, extras = dict(pod.claims), {}
    for container_id, grant in pod.grants.items():
        if known and container_id in known.grants:
            continue
        limit = grant.limit_us
        for cgroup in odd.keys() & grant.cgroups:
            quota = odd[cgroup]
            is_within = limit < quota <= share(limit, grant.max_quota_percent)
            if is_within and not holds_limit(quota, limit, grant.period_us) and cgroup not in claims:
                claims[cgroup] = Owned(grant.name, base_quota=limit, quotas=(quota,))
                extras[container_id] = quota - limit
    if extras and pod.cgroup in odd and not (owned := claims.get(pod.cgroup, NOTHING_OWNED)).quotas:
        quota, period = odd[pod.cgroup], live[pod.cgroup].period_us
        base = quota_us(round((quota - sum(extras.values())) * 1000 / period), period)
        largest = max(grant.limit_us for grant in pod.grants.values())
        claims[pod.cgroup] = replace(owned, base_quota=max(base, largest), quotas=(quota,))
    return replace(pod, claims=claims)


def lowering_only(pod: PodState, targets: list[Target]) -> list[Target]:
    """What may be written while nothing can be recorded: undoing, and a burst of 0, which counts as ours."""
    allowed = []
    # No value in between can be recorded, and the pod cannot go to its base without all of its containers.
    to_base = any(target.quota_change < 0 for target in targets)
    for target in targets:
        safe = target
        if target.burst_is_ours and target.burst_us != target.live.burst_us:
            is_original = pod.claims[target.cgroup].original_burst == target.live.burst_us
            safe = safe._replace(
                burst_us=0 if target.lowers_burst and not is_original else target.live.burst_us
            )
        if target.raised_by_us:
            safe = safe._replace(quota_us=target.base_us if to_base else target.live.quota_us)
        allowed.append(safe)
    return allowed
