"""Which rules decide nothing for a given set of pods."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from .pods import Pod
from .schema import Policy


class IdleRule(NamedTuple):
    rule: str
    cause: str  # matches_nothing, excluded or shadowed
    shadowed_by: tuple[str, ...] = ()


def idle_rules(policy: Policy, pods: Sequence[Pod]) -> list[IdleRule]:
    # For each rule that matches anything: the rules that win its containers.
    winners: dict[str, set[str]] = {}
    for pod in pods:
        is_excluded = pod.namespace in policy.exclude_namespaces
        for rules in policy.rules.matching(pod):
            names = [rule.name for rule in rules]
            for name in names:
                winners.setdefault(name, set()).update([] if is_excluded else names[:1])

    idle = []
    for rule in policy.rules:
        if rule.name not in winners:
            idle.append(IdleRule(rule.name, "matches_nothing"))
        elif not winners[rule.name]:
            idle.append(IdleRule(rule.name, "excluded"))
        elif rule.name not in winners[rule.name]:
            idle.append(IdleRule(rule.name, "shadowed", tuple(sorted(winners[rule.name]))))
    return idle
