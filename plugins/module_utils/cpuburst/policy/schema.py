"""A policy, once it has been checked."""

# No postponed annotations here, as the record's format reads the types of LendingPolicy, also on Python 3.9.
import functools
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple, Optional

from .matching import Globs, Match
from .pods import Pod
from .values import MAX_STARTUP_S, PRIORITIES, THE_LIMIT, Burst, Quota

DEFAULT_NODE_CEILING_PERCENT, DEFAULT_SUSTAINED_CEILING_PERCENT = 90, 50


@dataclass(frozen=True)
class LendingPolicy:
    """How much a container may borrow, and how. The record stores the fields under these names."""

    max_quota_percent: float = 100
    budget_s: Optional[float] = None
    lend_by: str = "auto"
    priority: str = "normal"
    startup_quota_percent: float = 100
    startup_s: float = 60

    @property
    def lends(self) -> bool:
        return self.max_quota_percent > 100 or self.startup_quota_percent > 100


class Terms(NamedTuple):
    """What a rule gives, or the most that annotations can get."""

    burst: Burst = Burst()
    max_quota: Quota = THE_LIMIT
    startup_quota: Quota = THE_LIMIT
    # Without its two percentages, which `decide` works out from the quotas and a container's limit.
    lending: LendingPolicy = LendingPolicy()

    @property
    def lends(self) -> bool:
        return self.max_quota.lends or self.startup_quota.lends


class Rule(NamedTuple):
    name: str
    match: Match
    terms: Terms


class Rules(tuple[Rule, ...]):
    def __init__(self, _rules: Iterable[Rule] = ()) -> None:
        # Namespace and exact labels rule out most rules, at a fraction of the cost of the whole test.
        labelled = [(rule.match.exact_labels, rule) for rule in self]
        self._for_namespace = functools.lru_cache(maxsize=1024)(
            lambda name: [each for each in labelled if each[1].match.selects_namespace(name)]
        )

    def matching(self, pod: Pod) -> list[list[Rule]]:
        """For each of the pod's containers, the rules that match it, in order."""
        labels, possible = set(pod.labels.items()), self._for_namespace(pod.namespace)
        rules = [rule for exact, rule in possible if exact <= labels and rule.match.selects_pod(pod)]
        return [[rule for rule in rules if rule.match.selects_container(c.name)] for c in pod.containers]


class AnnotationGrant(NamedTuple):
    """Bounds the terms of a loan that annotations in these namespaces have asked for."""

    namespaces: Globs
    priority: str = PRIORITIES[-1]
    startup_s: float = MAX_STARTUP_S


class AnnotationScope(NamedTuple):
    namespaces: Globs
    caps: Terms
    grants: tuple[AnnotationGrant, ...] = ()


class NamespaceCap(NamedTuple):
    namespaces: Globs
    cpus: float


class Policy(NamedTuple):
    rules: Rules
    exclude_namespaces: Globs
    annotations: Optional[AnnotationScope]
    # Shares of the node: above which nothing is lent, and to which any loan and a sustained one may take it.
    node_threshold_percent: Optional[float]
    node_ceiling_percent: float
    sustained_ceiling_percent: float
    namespace_caps: tuple[NamespaceCap, ...]
    warnings: tuple[str, ...] = ()

    def namespace_cap(self, namespace: str) -> Optional[float]:
        """The CPUs that the namespace may have on loan on one node."""
        return next((cap.cpus for cap in self.namespace_caps if namespace in cap.namespaces), None)

    @property
    def holds_back_sustained_loans(self) -> bool:
        """Where a threshold alone guards the node, all loans are alike."""
        return not self.node_threshold_percent or self.sustained_ceiling_percent < self.node_ceiling_percent

    def _offers(self) -> list[Terms]:
        return [rule.terms for rule in self.rules] + ([self.annotations.caps] if self.annotations else [])

    @property
    def scales(self) -> bool:
        """Whether it lends CPU in any way, which takes the agent."""
        return any(terms.lends for terms in self._offers())

    @property
    def bursts(self) -> bool:
        return any(not terms.burst.is_zero for terms in self._offers())

    @property
    def depends_on_burst(self) -> bool:
        """Whether some part of it would do nothing on a kernel without burst, which top-ups need too."""
        return any(
            not terms.max_quota.lends and (terms.startup_quota.lends or not terms.burst.is_zero)
            for terms in self._offers()
        )


class PolicyInForce(NamedTuple):
    policy: Policy
    path: str
    data: bytes
    # What is wrong with the node's file, if this is the last good policy instead.
    error: Optional[str] = None
