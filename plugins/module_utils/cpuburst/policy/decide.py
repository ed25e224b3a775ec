"""What each container should get: a pure function of the policy and the pod."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from ..util.errors import BadInput
from ..util.units import DEFAULT_PERIOD_US
from .annotations import Request, container_requests, pod_requests
from .pods import Container, Pod
from .schema import AnnotationGrant, LendingPolicy, Policy, Terms
from .values import MAX_CPUS, NO_BURST, PRIORITIES, Burst, Quota, share

# Reasons of containers that get something; every other reason says why one does not.
GRANTED = ("matched", "annotation")
REASONS = (
    *GRANTED,
    "opted_out",
    "no_rule",
    "excluded",
    "no_limit",
    "limit_unknown",
    "sandboxed_runtime",
    "cgroup_not_found",
    "no_kernel_burst",
    "disabled",
)


class Decision(NamedTuple):
    container: Container
    reason: str
    rule: str | None = None
    annotation: str | None = None
    burst: Burst = NO_BURST
    lending: LendingPolicy = LendingPolicy()
    clamped: bool = False
    annotation_error: str | None = None

    @property
    def max_quota_percent(self) -> float:
        return self.lending.max_quota_percent

    @property
    def budget_s(self) -> float | None:
        return self.lending.budget_s

    @property
    def lend_by(self) -> str:
        return self.lending.lend_by

    @property
    def priority(self) -> str:
        return self.lending.priority

    @property
    def startup_quota_percent(self) -> float:
        return self.lending.startup_quota_percent

    @property
    def startup_s(self) -> float:
        return self.lending.startup_s

    @property
    def granted(self) -> bool:
        return self.reason in GRANTED

    @property
    def burst_us(self) -> int | None:
        if self.granted and self.container.limit_us:
            return self.burst.of(self.container.limit_us)
        return 0 if self.reason == "opted_out" else None

    @property
    def max_quota_us(self) -> int | None:
        return self._over_limit_us(self.lending.max_quota_percent)

    @property
    def startup_quota_us(self) -> int | None:
        return self._over_limit_us(self.lending.startup_quota_percent)

    def _over_limit_us(self, percent: float) -> int | None:
        """`unlimited` comes out as MAX_CPUS."""
        most_us = MAX_CPUS * (self.container.period_us or DEFAULT_PERIOD_US)
        quota_us = min(share(self.container.limit_us or 0, percent), most_us)
        return quota_us if self.granted and percent > 100 else None


_NOTHING = Terms(NO_BURST)


def decide(policy: Policy, pod: Pod) -> list[Decision]:
    if pod.namespace in policy.exclude_namespaces:
        return [Decision(container, "excluded") for container in pod.containers]
    scope = (
        policy.annotations if policy.annotations and pod.namespace in policy.annotations.namespaces else None
    )
    shared: list[Request] = []
    pod_error = None
    try:
        shared = pod_requests(pod.annotations) if scope else []
    except BadInput as error:
        pod_error = str(error)

    decisions = []
    for container, rules in zip(pod.containers, policy.rules.matching(pod)):
        rule = rules[0] if rules else None
        terms = rule.terms if rule else _NOTHING
        decision = Decision(
            container,
            "matched" if rule else "no_rule",
            rule.name if rule else None,
            annotation_error=pod_error,
        )
        is_final = rule is not None and terms.burst.is_zero
        if scope and not pod_error and not is_final:
            try:
                requests = container_requests(pod.annotations, container.name) + shared
                decision, asked = _by_annotations(decision, terms, requests, scope.caps)
                grants = [grant for grant in scope.grants if pod.namespace in grant.namespaces]
                terms = _within_grants(asked, terms, grants, container)
            except BadInput as error:
                decision = decision._replace(annotation_error=str(error))
        decisions.append(_as_far_as_possible(decision, terms))
    return decisions


def _by_annotations(
    decision: Decision, by_rule: Terms, requests: list[Request], caps: Terms
) -> tuple[Decision, Terms]:
    rule_bursts, rule_scales = not by_rule.burst.is_zero, by_rule.max_quota.lends
    for_burst = next((r for r in requests if r.burst is not None and (rule_bursts or not r.tunes_only)), None)
    about_scaling = [r for r in requests if rule_scales or not r.tunes_only]
    for_quota = next((r for r in about_scaling if r.max_quota), None)
    for_budget = next((r for r in about_scaling if r.budget_s), None)
    for_startup = next((r for r in requests if r.startup_quota), None)
    deciding = for_burst or for_quota or for_budget or for_startup
    if deciding is None:
        return decision, by_rule

    container, terms, clamped = decision.container, by_rule, False
    if for_burst and for_burst.burst is not None:
        terms = terms._replace(burst=for_burst.burst.capped(caps.burst))
        limit = container.limit_us or 0
        clamped = terms.burst.of(limit) < for_burst.burst.asked_us(limit)
    if for_quota and for_quota.max_quota:
        terms = terms._replace(max_quota=for_quota.max_quota.capped(caps.max_quota))
        clamped |= _is_less(terms.max_quota, for_quota.max_quota, container)
    if for_startup and for_startup.startup_quota:
        terms = terms._replace(startup_quota=for_startup.startup_quota.capped(caps.startup_quota))
        clamped |= _is_less(terms.startup_quota, for_startup.startup_quota, container)
    if for_budget and for_budget.budget_s:
        # A pod may shorten the budget of its rule, but not escape it.
        budget_s = min(for_budget.budget_s, by_rule.lending.budget_s or math.inf)
        terms = terms._replace(lending=replace(terms.lending, budget_s=budget_s))
    return decision._replace(reason="annotation", annotation=deciding.source, clamped=clamped), terms


def _within_grants(
    asked: Terms, by_rule: Terms, grants: list[AnnotationGrant], container: Container
) -> Terms:
    """A rule's priority and start-up time were meant for what that rule lends, and not for more."""
    boosts_more = _is_less(by_rule.startup_quota, asked.startup_quota, container)
    if not grants or not (boosts_more or _is_less(by_rule.max_quota, asked.max_quota, container)):
        return asked
    priority = min(asked.lending.priority, *(grant.priority for grant in grants), key=PRIORITIES.index)
    startup_s = min([asked.lending.startup_s, *(grant.startup_s for grant in grants if boosts_more)])
    return asked._replace(lending=replace(asked.lending, priority=priority, startup_s=startup_s))


def _is_less(given: Quota, asked: Quota, container: Container) -> bool:
    if not container.limit_us:
        return given.percent < asked.percent
    limit = container.limit_us, container.period_us or DEFAULT_PERIOD_US
    return given.percent_of(*limit) < asked.percent_of(*limit)


def _percent(quota: Quota, container: Container) -> float:
    if not container.limit_us or not container.limit_from_runtime:
        return 100
    return quota.percent_of(container.limit_us, container.period_us or DEFAULT_PERIOD_US)


def _as_far_as_possible(decision: Decision, terms: Terms) -> Decision:
    container = decision.container
    if not decision.granted:
        return decision
    lending = terms.lending
    if terms.lends:
        lending = replace(
            lending,
            max_quota_percent=_percent(terms.max_quota, container),
            startup_quota_percent=_percent(terms.startup_quota, container),
        )
    decision = decision._replace(burst=terms.burst, lending=lending)
    if terms.burst.is_zero and not terms.lends:
        return decision._replace(reason="opted_out")
    if container.obstacle or not container.limit_us:
        return decision._replace(reason=container.obstacle or "no_limit", clamped=False)
    if terms.burst.is_zero and not lending.lends:
        # With a known limit, the CPUs that it was given are no more than that limit.
        return decision._replace(reason="opted_out" if container.limit_from_runtime else "limit_unknown")
    over_limit = terms.burst.asked_us(container.limit_us) > container.limit_us and not decision.annotation
    return decision._replace(clamped=decision.clamped or over_limit)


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
