"""What the lender remembers between two steps, and what a step is told.

CPU is counted in CPUs, and over time in CPU seconds. A container's loan is held in its account.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping
from typing import NamedTuple

from ..policy.schema import Policy
from ..policy.values import MAX_CPUS
from ..reconcile.model import Grant, State
from ..reconcile.observation import Bandwidth
from .accounts import Account, AccountKey, Ledger

# A loan outlasts the gaps in a train of spikes.
QUIET_S = 10.0
# Using this much of what it may have counts as wanting more: Go 1.25 caps itself.
NEAR_LIMIT = 0.9
ROUND_S = 0.1
# A container saves what it leaves unused of its limit, up to this much of it.
SAVINGS_S = 10.0
# In CPUs. Less is a rounding error.
LEAST = 1e-4


class Terms(NamedTuple):
    limit: float
    most: float  # Its limit and its loan together.
    budget_s: float | None = None
    namespace: str = ""
    namespace_cap: float = math.inf
    priority: str = "normal"
    lend_by: str = "raise"  # How loans are delivered now, so never `auto`.
    # A start-up boost draws on no budget and no savings, and goes on above the node's threshold.
    starting: bool = False
    period_s: float = 0.1
    burst_s: float = 0
    # Without savings to run out of, no loan counts as sustained.
    saves: bool = True

    @property
    def largest_loan(self) -> float:
        return self.most - self.limit

    @property
    def budget(self) -> float:
        return math.inf if self.budget_s is None else self.budget_s * self.largest_loan

    @property
    def savings(self) -> float:
        return SAVINGS_S * self.limit

    @property
    def quota_s(self) -> float:
        return self.limit * self.period_s

    @property
    def reserve_s(self) -> float:
        """The most CPU time that the kernel holds ready for it."""
        return self.quota_s + self.burst_s


class Borrower(NamedTuple):
    """A container that may borrow."""

    uid: str
    pod_cgroup: str | None
    grant: Grant
    terms: Terms

    @property
    def account_key(self) -> AccountKey:
        return self.uid, self.grant.name

    @property
    def levels(self) -> tuple[str, ...]:
        """The cgroups that a top-up writes."""
        return tuple(filter(None, (self.pod_cgroup, *self.grant.cgroups)))


class Demand(NamedTuple):
    """What a borrower's recent use says."""

    # The loan that it calls for, and since when it has called for less.
    need: float = 0
    need_age_s: float = 0
    wants_more: bool = False
    near_limit_s: float = 0
    quiet_s: float = QUIET_S
    unused: float = 0  # CPU seconds of its limit, carried over from the last round.
    overdrawn: float = 0  # CPU seconds that it has used beyond a share of a full node.
    share: float = 0  # The loan that the last round decided. A raise can lag behind it.

    @property
    def is_active(self) -> bool:
        return self.quiet_s < QUIET_S

    @property
    def is_in_need(self) -> bool:
        return self.is_active and self.need > 0


class Inspection(NamedTuple):
    """What a borrower's cgroups allow."""

    holds_until: float
    has_its_limit: bool
    shares_a_limit: bool
    has_burst: bool
    sizes_itself: bool  # Whether it runs the JVM or the like, which goes on reading its quota.


class Trial(NamedTuple):
    """The refill is a side effect that no kernel promises, so we keep checking it."""

    seconds: float = 0
    used: float = 0
    throttled_periods: int = 0
    top_ups: int = 0


class Meter(NamedTuple):
    """Of a loan by top-ups."""

    credit: float = 0  # CPU seconds that it might have used, and has not.
    # A new loan's first top-up is due at once.
    since_top_up: float = math.inf  # CPU seconds.
    is_draining: bool = True
    trial: Trial = Trial()
    has_failed: bool = False
    turn: int = 0  # When writes are short, whoever was served longest ago comes first.


class Usage(NamedTuple):
    """Of one container, since the last look."""

    seconds: float
    used: float
    throttled: bool


class CpuUse(NamedTuple):
    """Some CPUs, and the CPU seconds used on them."""

    cpus: int
    used: float


class NodeUsage(NamedTuple):
    seconds: float
    whole: CpuUse
    shared: CpuUse  # The CPUs that kubelet has not given to a container for itself.


# Where there is no earlier reading to compare with.
UNKNOWN_USAGE = NodeUsage(0, CpuUse(0, 0), CpuUse(0, 0))


class NodeLoad(NamedTuple):
    window: tuple[NodeUsage, ...] = ()  # What was borrowed is left out.
    pool: float = 0  # The CPUs that may be on loan.
    sustained_pool: float = 0  # Sustained loans get only what others leave of this part of it.
    open: bool = False  # Whether the node is under its threshold.
    busy_s: float = 0  # Grows above the threshold and shrinks below it. At its ends, `open` changes.
    closing_s: float = 0  # Until a closed node has no loans.
    kept: float = 0  # The share of its loans that a closed node keeps in this round.


class Logged(NamedTuple):
    """The last loan of an account that the journal was told of."""

    at: float
    borrowed_before_s: float | None  # None once the loan's end is logged too.
    loans_since: int = 0


class Lending(NamedTuple):
    """Never changed in place. Borrowers go by container id, and only the first map lists them all."""

    ledger: Ledger
    policy: Policy | None = None
    cpus: int = MAX_CPUS  # The node's, from its first sample on.
    load: NodeLoad = NodeLoad()

    borrowers: Mapping[str, Borrower] = {}
    demands: Mapping[str, Demand] = {}
    inspections: Mapping[str, Inspection] = {}
    logged: Mapping[AccountKey, Logged] = {}
    # The state that the borrowers come from, and when their terms end even if it stays the same.
    state: State = State({})
    terms_end_at: float = -math.inf

    retry_raise_at: Mapping[str, float] = {}
    adjust_raises_at: float = 0

    meters: Mapping[str, Meter] = {}
    writes_left: float = 0
    # Those that have gone without a top-up since the last round, as the node had no writes left.
    short_of_writes: frozenset[str] = frozenset()

    stepped_at: float = 0
    interval_s: float = math.inf  # From that step to the next.
    round_at: float = 0  # The last regular one.

    spiked_at: Mapping[str, float] = {}
    # The borrowers that get a glance between two rounds, and how often.
    watched: Mapping[str, Borrower] = {}
    glance_every_s: float = math.inf

    def account(self, key: str) -> Account:
        return self.ledger.accounts[self.borrowers[key].account_key]

    def is_sustained(self, key: str) -> bool:
        return self.account(key).sustained and not self.borrowers[key].terms.starting


class RoundSamples(NamedTuple):
    # Borrowers that are calm and have no demand may be left out.
    usage: Mapping[str, Usage] = {}
    node: NodeUsage | None = None
    # The CPUs in use by those borrowers whose spike a glance has just seen begin.
    spiking: Mapping[str, float] = {}
    # By borrower whose inspection has run out, then by cgroup.
    bandwidths: Mapping[str, Mapping[str, Bandwidth]] = {}
    sizing_themselves: Collection[str] = ()
    is_disabled: bool = False
    has_own_cpus: Collection[AccountKey] = ()
    # Borrowers whose raise was just refused, and whether the record could not be saved then.
    refused_raises: frozenset[str] = frozenset()
    record_is_unsaved: bool = False


class Samples(NamedTuple):
    round: RoundSamples | None = None  # None between two rounds.
    metered: Mapping[str, Usage] = {}  # Of the borrowers that have a meter, since the last step.
    # The last step's top-ups, unless another writer had the lock.
    topped_up: Mapping[str, tuple[str, ...]] = {}
