"""What we know between two events: what each pod was granted, and what we wrote to which cgroup.

It is enough to repair, make room for a resize or undo without the runtime or a policy.
These classes are also the file format: a new field needs a default, and any other change a migration.
"""

# No postponed annotations here, as the format reads the fields' types, also on Python 3.9.
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum
from typing import Optional


class Phase(str, Enum):
    """See resize.py."""

    UNMANAGED = "unmanaged"
    STEADY = "steady"
    RESIZING = "resizing"
    SETTLING = "settling"


@dataclass(frozen=True)
class Grant:
    """What the policy gives one running container."""

    name: str
    cgroups: tuple[str, ...]
    limit_us: int
    period_us: int
    burst_percent: float
    burst_time_us: Optional[int] = None
    max_quota_percent: float = 100
    budget_s: Optional[float] = None
    lend_by: str = "raise"
    priority: str = "normal"
    startup_quota_percent: float = 100
    startup_s: float = 0
    started_at: Optional[float] = None  # On the monotonic clock; kept only if it may borrow.


@dataclass(frozen=True)
class Owned:
    """Our values in one cgroup. They are listed before they are written, so mid-change there are two."""

    container: str = ""
    original_burst: int = 0
    bursts: tuple[int, ...] = ()
    base_quota: Optional[int] = None
    quotas: tuple[int, ...] = ()
    # A quota that may be there only because we got in the way of a resize.
    raced_quota: Optional[int] = None


@dataclass(frozen=True)
class PodState:
    name: str
    grants: Mapping[str, Grant]  # By container id.
    claims: Mapping[str, Owned]  # By cgroup. The name is part of the file format.
    cgroup: Optional[str] = None
    may_have_overhead: bool = False
    generation: int = 0  # The state's, when the grants last changed.
    running: tuple[str, ...] = ()  # Names of the containers that a pass last saw, granted or not.
    lent_us: Mapping[str, int] = field(default_factory=dict)  # By container id: quota on top of the limit.
    allocation: str = ""  # Kubelet's last, to notice a new one.
    phase: Phase = Phase.UNMANAGED
    settles_at: float = 0  # On the monotonic clock.
    resizing_since: Optional[float] = None  # On the monotonic clock.
    # The largest limit of the init containers that kubelet's allocation leaves out. None until all have run.
    init_limit_us: Optional[int] = None
    # What kubelet added to the limits when the pod was last steady, and the containers that did not run.
    overhead_us: Optional[int] = None
    idle: tuple[str, ...] = ()
    # What the policy gives and the pod must go without, as it could block a resize: "burst", "raises".
    withheld: tuple[str, ...] = ()
    failures: Mapping[str, str] = field(default_factory=dict)  # By cgroup.

    @property
    def cgroups(self) -> list[str]:
        granted = [cgroup for grant in self.grants.values() for cgroup in grant.cgroups]
        return list(dict.fromkeys([*filter(None, [self.cgroup]), *granted, *self.claims]))

    def is_resizing(self, now: float) -> bool:
        return self.phase is Phase.RESIZING or (self.phase is Phase.SETTLING and now < self.settles_at)


@dataclass(frozen=True)
class State:
    pods: Mapping[str, PodState]  # By pod UID.
    # Counts changes of grants, so that a list from before one can be told from a list after it.
    generation: int = 0
    # Stands in for the generation of every pod that is neither in `pods` nor in `dropped`.
    dropped_generation: int = 0
    # By container id, to save a runtime call each; 0 if the runtime does not tell.
    limits: Mapping[str, int] = field(default_factory=dict)
    logged: tuple[str, ...] = ()  # Keys of the warnings that the journal already has.
    # Cgroups may hold values of ours that are not recorded as ours.
    lost: bool = False
    # By pod UID: the generations of pods that have left the state, which a list under way may still name.
    dropped: Mapping[str, int] = field(default_factory=dict)
