"""What is valid in a policy, but has no effect or not the one that was meant."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from .matching import Match
from .remarks import Remark
from .schema import Policy, Rule


def policy_warnings(policy: Policy, written: Mapping[str, Any]) -> Iterator[Remark]:
    for index, (rule, keys) in enumerate(zip(policy.rules, written.get("rules", []))):
        name = rule.name if "name" in keys else None
        for key, needed in _idle_keys(policy, rule):
            if key in keys:
                yield Remark(f"rules[{index}].{key}", f"has no effect without a {needed} over 100%", name)
    for index, rule in enumerate(policy.rules[:-1]):
        if rule.match == Match():
            name = rule.name if "name" in written["rules"][index] else None
            yield Remark(
                f"rules[{index}].match", "matches everything, so the rules after it never apply", name
            )
            break
    if "kube-system" not in policy.exclude_namespaces:
        yield Remark("exclude_namespaces", "replaces the default, so kube-system is no longer excluded")
    for key in ("node_ceiling", "namespace_caps"):
        if written.get(key) and not policy.scales:
            yield Remark(key, "has no effect without a max_quota or startup_quota over 100%")
    for index, cap in enumerate(policy.namespace_caps[:-1]):
        if "*" in cap.namespaces.patterns:
            yield Remark(
                f"namespace_caps[{index}]", "matches every namespace, so the caps after it never apply"
            )
    if "node_threshold" in written and policy.node_ceiling_percent < policy.node_threshold_percent:
        yield Remark("node_threshold", "has no effect, as node_ceiling is lower")


def _idle_keys(policy: Policy, rule: Rule) -> Iterator[tuple[str, str]]:
    """Each key that would do nothing in this rule, with what it needs."""
    offers = [rule.terms]
    # A rule's keys also govern what annotations switch on, unless it is final.
    if policy.annotations and not rule.terms.burst.is_zero:
        offers.append(policy.annotations.caps)
    if not any(terms.max_quota.lends for terms in offers):
        yield "lend_by", "max_quota"
        if rule.terms.budget_s:
            yield "quota_budget", "max_quota"
    if not any(terms.startup_quota.lends for terms in offers):
        yield "startup_time", "startup_quota"
    if not any(terms.lends for terms in offers):
        yield "priority", "max_quota or startup_quota"
