"""A policy, once it has been checked."""

from __future__ import annotations

import fnmatch
import re
from collections.abc import Sequence
from typing import NamedTuple

from .pods import Pod
from .selector import Requirement
from .values import Burst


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


class Rule(NamedTuple):
    name: str
    match: Match
    burst: Burst
    max_quota_percent: float
    budget_s: float | None


class AnnotationScope(NamedTuple):
    namespaces: Globs
    max_burst: Burst
    max_quota_percent: float


class Policy(NamedTuple):
    rules: tuple[Rule, ...]
    exclude_namespaces: Globs
    annotations: AnnotationScope | None
    node_threshold_percent: float
    warnings: tuple[str, ...]

    def _offers(self) -> list[tuple[Burst, float]]:
        offers = [(rule.burst, rule.max_quota_percent) for rule in self.rules]
        if self.annotations:
            offers.append((self.annotations.max_burst, self.annotations.max_quota_percent))
        return offers

    @property
    def scales(self) -> bool:
        return any(percent > 100 for _burst, percent in self._offers())

    @property
    def bursts(self) -> bool:
        return any(not burst.is_zero for burst, _percent in self._offers())

    @property
    def depends_on_burst(self) -> bool:
        """Whether some part of it would do nothing at all on a kernel without burst."""
        return any(not burst.is_zero and percent == 100 for burst, percent in self._offers())


class PolicyInForce(NamedTuple):
    policy: Policy
    path: str
    data: bytes
    # What is wrong with the node's file, if this is the last good policy instead.
    error: str | None = None
