"""A pod's life, as one table.

The kernel refuses a quota below the burst, and kubelet skips a write when it finds its value there.
So from the first sign of a resize until kubelet is surely done, a pod has no loan, and we leave
its quota to kubelet.

    UNMANAGED  It has no grant and no value of ours, and is not in the state.
    STEADY     It has its burst, and may borrow.
    RESIZING   Kubelet has allocated limits that the runtime does not have yet, however long that takes.
    SETTLING   The containers are done, or NRI has announced an update. Kubelet writes the pod's own
               quota last and tells nobody, so it gets SETTLE_S for that.
"""

from __future__ import annotations

from dataclasses import replace
from enum import Enum, auto

from .observation import Bandwidth, PodSignals
from .resize import QuotaBounds, allocation_text, containers_resized, is_reallocated, pod_bounds
from .state import Phase, PodState

SETTLE_S = 10.0


class Sign(Enum):
    """What a step sees of a pod. The first that applies counts."""

    NOTHING_LEFT = auto()  # No grant, and no value of ours.
    LIMITS_DIFFER = auto()  # Between kubelet's allocation and the runtime.
    NEW_ALLOCATION = auto()  # Or a pod that is new to us has more quota than its allocation.
    ANNOUNCED = auto()  # By NRI.
    TIME_IS_UP = auto()
    QUIET = auto()


_UNMANAGED, _STEADY, _RESIZING, _SETTLING = Phase
# The columns are the pod's present phase, in the order above.
NEXT_PHASE = {
    Sign.NOTHING_LEFT: (_UNMANAGED, _UNMANAGED, _UNMANAGED, _UNMANAGED),
    Sign.LIMITS_DIFFER: (_RESIZING, _RESIZING, _RESIZING, _RESIZING),
    Sign.NEW_ALLOCATION: (_SETTLING, _SETTLING, _SETTLING, _SETTLING),
    Sign.ANNOUNCED: (_SETTLING, _SETTLING, _SETTLING, _SETTLING),
    Sign.TIME_IS_UP: (_STEADY, _STEADY, _SETTLING, _STEADY),
    Sign.QUIET: (_STEADY, _STEADY, _SETTLING, _SETTLING),
}
_COLUMN = {phase: column for column, phase in enumerate(Phase)}


def advance(pod: PodState, live: Bandwidth | None, signals: PodSignals, now: float) -> PodState:
    """`live` is the pod's own cgroup."""
    sign = _sign(pod, live, signals, now)
    phase = NEXT_PHASE[sign][_COLUMN[pod.phase]]
    allocation = allocation_text(signals.allocation) if signals.allocation else pod.allocation
    if phase is pod.phase is Phase.STEADY and allocation == pod.allocation:
        return pod
    keeps_deadline = pod.phase is Phase.SETTLING and now < pod.settles_at and sign is not Sign.NEW_ALLOCATION
    settles_at = pod.settles_at if keeps_deadline else now + SETTLE_S
    return replace(
        pod,
        phase=phase,
        settles_at=settles_at if phase is Phase.SETTLING else 0,
        lent_us=pod.lent_us if phase is Phase.STEADY else {},
        allocation=allocation,
    )


def _sign(pod: PodState, live: Bandwidth | None, signals: PodSignals, now: float) -> Sign:
    if not (pod.grants or pod.claims):
        return Sign.NOTHING_LEFT
    if not containers_resized(pod, signals.allocation):
        return Sign.LIMITS_DIFFER
    if is_reallocated(pod, signals.allocation):
        return Sign.NEW_ALLOCATION
    if pod.phase is Phase.UNMANAGED and live and live.quota_us:
        most = pod_bounds(pod, signals.allocation, live.period_us).most_us
        if not QuotaBounds(0, most).allow(live.quota_us, live.period_us):
            return Sign.NEW_ALLOCATION
    if signals.announced_us:
        return Sign.ANNOUNCED
    return Sign.TIME_IS_UP if now >= pod.settles_at else Sign.QUIET
