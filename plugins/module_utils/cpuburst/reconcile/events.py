"""Everything that can happen to the state."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import NamedTuple, Union

from ..policy.decide import Decision
from ..policy.pods import Pod
from ..policy.schema import PolicyInForce
from .findings import Finding


class Listed(NamedTuple):
    """A pass has asked the runtime for its pods, and the policy has decided for them."""

    policy: PolicyInForce
    decisions: list[tuple[Pod, list[Decision]]]
    generation: int  # The state's, before the runtime was asked.
    exited: Collection[str]  # Container ids.
    limits: Mapping[str, int]
    pod_uids: Collection[str] | None  # Also of pods with no live container. None: no runtime, and no pods.
    findings: list[Finding]
    started_at: Mapping[str, float] = {}  # By container id.
    init_limits: Mapping[str, int] = {}  # By pod UID: see `PodState.init_limit_us`.


class Started(NamedTuple):
    """NRI: a container has its cgroup, and is about to run."""

    pod: Pod
    decisions: list[Decision]
    at: float = 0


class Resized(NamedTuple):
    """NRI: a container has the quota that was announced for it."""

    uid: str
    container_id: str


class Stopped(NamedTuple):
    """NRI. A resize that restarts the container sends no update, and lowers the pod's quota next."""

    uid: str
    container_id: str


class Check(NamedTuple):
    """The cgroups of these pods, or of all, may not be as they should: drift, a resize, the off switch."""

    uids: Collection[str] | None = None
    # Only the agent's tick knows that a loan in the state is still meant.
    may_raise: bool = False


class Lend(NamedTuple):
    loans_us: Mapping[str, Mapping[str, int]]  # By pod UID, then by container id.


class Release(NamedTuple):
    """Every loan ends."""


class Wrote(NamedTuple):
    """The writes of the last step were tried."""

    uids: Collection[str]
    errors: Mapping[str, str]  # By cgroup.
    may_raise: bool


class Recovered(NamedTuple):
    """After the record was lost, no cgroup holds a value that may be ours and is unaccounted for."""


Event = Union[Listed, Started, Resized, Stopped, Check, Lend, Release, Wrote, Recovered]


def may_raise(event: Event) -> bool:
    return event.may_raise if isinstance(event, (Check, Wrote)) else isinstance(event, Lend)
