"""A policy, once it has been checked."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import NamedTuple

from .globs import Globs
from .matching import Match, MatchIndex
from .pods import Pod
from .values import THE_LIMIT, Burst, Quota


class Terms(NamedTuple):
    """What a rule gives, or the most that annotations can get."""

    burst: Burst = Burst()
    max_quota: Quota = THE_LIMIT
    startup_quota: Quota = THE_LIMIT
    budget_s: float | None = None
    startup_s: float = 60
    lend_by: str = "raise"
    priority: str = "normal"

    @property
    def lends(self) -> bool:
        return self.max_quota.lends or self.startup_quota.lends


class Rule(NamedTuple):
    name: str
    match: Match
    terms: Terms


class Rules(tuple[Rule, ...]):
    @functools.cached_property
    def _index(self) -> MatchIndex:
        return MatchIndex([rule.match for rule in self])

    def matching(self, pod: Pod) -> list[Iterator[Rule]]:
        """For each of the pod's containers, the rules that match it, in order."""
        return [map(self.__getitem__, positions) for positions in self._index.positions(pod)]


class AnnotationScope(NamedTuple):
    namespaces: Globs
    caps: Terms


class NamespaceCap(NamedTuple):
    namespaces: Globs
    cpus: float


class Policy(NamedTuple):
    rules: Rules
    exclude_namespaces: Globs
    annotations: AnnotationScope | None
    node_threshold_percent: float
    node_ceiling_percent: float
    namespace_caps: tuple[NamespaceCap, ...]
    warnings: tuple[str, ...] = ()

    def namespace_cap(self, namespace: str) -> float | None:
        """The CPUs that the namespace may have on loan on one node."""
        return next((cap.cpus for cap in self.namespace_caps if namespace in cap.namespaces), None)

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
    error: str | None = None
