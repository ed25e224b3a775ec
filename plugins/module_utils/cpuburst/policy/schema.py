"""A policy, once it has been checked."""

from __future__ import annotations

import fnmatch
import re
from collections.abc import Sequence
from typing import NamedTuple

from .pods import Pod
from .selector import Requirement
from .values import THE_LIMIT, Burst, Quota


class Globs:
    """Compiles only real patterns, and only when asked: a policy can hold thousands of names."""

    def __init__(self, patterns: Sequence[str]) -> None:
        self._names = frozenset(patterns)
        self._wild = [pattern for pattern in patterns if "*" in pattern or "?" in pattern or "[" in pattern]
        self._regex: re.Pattern[str] | None = None

    def __contains__(self, name: str) -> bool:
        if self._wild and self._regex is None:
            self._regex = re.compile("|".join(map(fnmatch.translate, self._wild)))
        return name in self._names or bool(self._regex and self._regex.match(name))


class Match(NamedTuple):
    """A key that is None, or empty, matches everything."""

    namespaces: Globs | None = None
    pods: Globs | None = None
    containers: Globs | None = None
    labels: tuple[Requirement, ...] = ()
    qos: tuple[str, ...] = ()

    def selects_pod(self, pod: Pod) -> bool:
        return (
            (self.namespaces is None or pod.namespace in self.namespaces)
            and (self.pods is None or pod.name in self.pods)
            # The class comes from the cgroup. Without one we match, and report the missing cgroup.
            and (not self.qos or pod.qos is None or pod.qos in self.qos)
            and all(requirement.holds(pod.labels) for requirement in self.labels)
        )

    def selects_container(self, name: str) -> bool:
        return self.containers is None or name in self.containers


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


class AnnotationScope(NamedTuple):
    namespaces: Globs
    caps: Terms


class NamespaceCap(NamedTuple):
    namespaces: Globs
    cpus: float


class Policy(NamedTuple):
    rules: tuple[Rule, ...]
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
