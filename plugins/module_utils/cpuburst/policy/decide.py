"""What each container should get: a pure function of the policy and the pod."""

from __future__ import annotations

import math
from typing import NamedTuple

from ..base.errors import BadInput
from .annotations import Request, container_requests, pod_requests
from .pods import Container, Pod
from .schema import AnnotationScope, Policy, Rule
from .values import NO_BURST, Burst, share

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
    max_quota_percent: float = 100
    budget_s: float | None = None
    clamped: bool = False
    annotation_error: str | None = None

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
        scales = self.granted and self.max_quota_percent > 100
        return share(self.container.limit_us or 0, self.max_quota_percent) if scales else None


def decide(policy: Policy, pod: Pod) -> list[Decision]:
    if pod.namespace in policy.exclude_namespaces:
        return [Decision(container, "excluded") for container in pod.containers]
    rules = [rule for rule in policy.rules if rule.match.selects_pod(pod)]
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
    for container in pod.containers:
        rule = next((rule for rule in rules if rule.match.selects_container(container.name)), None)
        decision = _by_rule(container, rule)._replace(annotation_error=pod_error)
        is_final = rule is not None and rule.burst.is_zero
        if scope and not pod_error and not is_final:
            try:
                decision = _by_annotations(
                    decision, container_requests(pod.annotations, container.name) + shared, scope
                )
            except BadInput as error:
                decision = decision._replace(annotation_error=str(error))
        decisions.append(_as_far_as_possible(decision))
    return decisions


def _by_rule(container: Container, rule: Rule | None) -> Decision:
    if rule is None:
        return Decision(container, "no_rule")
    return Decision(container, "matched", rule.name, None, rule.burst, rule.max_quota_percent, rule.budget_s)


def _by_annotations(by_rule: Decision, requests: list[Request], scope: AnnotationScope) -> Decision:
    rule_bursts, rule_scales = not by_rule.burst.is_zero, by_rule.max_quota_percent > 100
    for_burst = next((r for r in requests if r.burst is not None and (rule_bursts or not r.tunes_only)), None)
    about_scaling = [r for r in requests if rule_scales or not r.tunes_only]
    for_quota = next((r for r in about_scaling if r.max_quota_percent), None)
    for_budget = next((r for r in about_scaling if r.budget_s), None)
    deciding = for_burst or for_quota or for_budget
    if deciding is None:
        return by_rule

    decision = by_rule._replace(reason="annotation", annotation=deciding.source)
    if for_burst and for_burst.burst is not None:
        limit = by_rule.container.limit_us or 0
        burst = for_burst.burst.capped(scope.max_burst)
        decision = decision._replace(burst=burst, clamped=burst.of(limit) < for_burst.burst.asked_us(limit))
    if for_quota and for_quota.max_quota_percent:
        decision = decision._replace(
            max_quota_percent=min(for_quota.max_quota_percent, scope.max_quota_percent),
            clamped=decision.clamped or for_quota.max_quota_percent > scope.max_quota_percent,
        )
    if for_budget and for_budget.budget_s:
        # A pod may shorten the budget of its rule, but not escape it.
        decision = decision._replace(budget_s=min(for_budget.budget_s, by_rule.budget_s or math.inf))
    return decision


def _as_far_as_possible(decision: Decision) -> Decision:
    container = decision.container
    if not decision.granted:
        return decision
    if decision.burst.is_zero and decision.max_quota_percent == 100:
        return decision._replace(reason="opted_out")
    if container.obstacle or not container.limit_us:
        return decision._replace(reason=container.obstacle or "no_limit", clamped=False)
    if not container.limit_from_runtime:
        if decision.burst.is_zero:
            return decision._replace(reason="limit_unknown")
        decision = decision._replace(max_quota_percent=100)
    over_limit = decision.burst.asked_us(container.limit_us) > container.limit_us and not decision.annotation
    return decision._replace(clamped=decision.clamped or over_limit)
