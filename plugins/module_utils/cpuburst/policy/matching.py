"""Which rules match a container, without trying every rule on every pod."""

from __future__ import annotations

import functools
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Callable, NamedTuple

from .globs import Globs
from .pods import Pod
from .selector import Requirement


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


class MatchIndex:
    """Each key rules out most of the matches, and only the rest are tried.

    A set of matches is an integer, in which bit N stands for the Nth match.
    """

    def __init__(self, matches: Sequence[Match]) -> None:
        self._matches = matches
        self._for_namespace = _by_name([match.namespaces for match in matches])
        self._for_container = _by_name([match.containers for match in matches])
        # Pods' names do not repeat, so they are looked up by the text before a glob's first wildcard.
        self._by_prefix: dict[str, int] = defaultdict(int)
        # A match is filed under the rarest label that it requires; None is any value.
        self._by_label: dict[tuple[str, str | None], int] = defaultdict(int)
        self._needs_no_label = 0
        required = [list(filter(None, (each.needed_labels for each in match.labels))) for match in matches]
        uses = Counter(label for choices in required for labels in choices for label in labels)
        for position, (match, choices) in enumerate(zip(matches, required)):
            for pattern in match.pods.patterns if match.pods else ["*"]:
                self._by_prefix[re.split(r"[*?\[]", pattern)[0]] |= 1 << position
            for label in min(choices, key=lambda labels: sum(uses[each] for each in labels), default=()):
                self._by_label[label] |= 1 << position
            self._needs_no_label |= (not choices) << position
        self._prefix_lengths = {len(prefix) for prefix in self._by_prefix}

    def positions(self, pod: Pod) -> list[Iterator[int]]:
        """For each of the pod's containers, the positions of its matches, in order."""
        by_name, by_label = 0, self._needs_no_label
        for length in self._prefix_lengths:
            by_name |= self._by_prefix.get(pod.name[:length], 0)
        for key, value in pod.labels.items() if self._by_label else ():
            by_label |= self._by_label.get((key, value), 0) | self._by_label.get((key, None), 0)
        possible = self._for_namespace(pod.namespace) & by_name & by_label
        return [self._tried(possible & self._for_container(each.name), pod) for each in pod.containers]

    def _tried(self, possible: int, pod: Pod) -> Iterator[int]:
        while possible:
            position = (possible & -possible).bit_length() - 1
            possible ^= 1 << position
            if self._matches[position].selects_pod(pod):
                yield position


def _by_name(globs: Sequence[Globs | None]) -> Callable[[str], int]:
    any_name = sum(1 << position for position, each in enumerate(globs) if each is None)
    choosy = [(1 << position, each) for position, each in enumerate(globs) if each is not None]

    # Bounded, as the agent keeps a policy for months.
    @functools.lru_cache(maxsize=8192)
    def matches(name: str) -> int:
        return any_name | sum(bit for bit, each in choosy if name in each)

    return matches
