"""What a rule or a container gets, in the words of the policy."""

from __future__ import annotations

from dataclasses import replace

from ...module_utils.cpuburst.policy.decide import Decision
from ...module_utils.cpuburst.policy.schema import Terms
from ...module_utils.cpuburst.policy.values import NO_BURST, THE_LIMIT, Quota


def offer(terms: Terms) -> dict[str, str]:
    """By the keys of a rule. Those that have no effect are left out."""
    burst, lending = terms.burst, terms.lending
    words = {
        "burst": f"{burst.percent:g}%" if burst.time_us is None else f"{burst.time_us / 1000:g}ms",
        "max_quota": str(terms.max_quota),
        "startup_quota": str(terms.startup_quota),
    }
    if terms.max_quota.lends:
        words["quota_budget"] = f"{lending.budget_s:g}s" if lending.budget_s else "unlimited"
        words["lend_by"] = lending.lend_by
    if terms.startup_quota.lends:
        words["startup_time"] = f"{lending.startup_s:g}s"
    if terms.lends:
        words["priority"] = lending.priority
    return words


def summary(terms: Terms) -> str:
    """The burst, and whatever else differs from a rule's defaults."""
    usual = offer(Terms(max_quota=Quota(200), startup_quota=Quota(200))) | offer(Terms()) | {"burst": ""}
    return ", ".join(f"{key} {word}" for key, word in offer(terms).items() if word != usual[key])


def terms_of(decision: Decision, by_rule: Terms | None) -> Terms:
    """A rule's quota stays as it is written, so that `2000m` is one value for containers of all limits."""
    if not decision.granted:
        return Terms(NO_BURST)
    if by_rule is None or decision.annotation:
        quotas = Quota(decision.lending.max_quota_percent), Quota(decision.lending.startup_quota_percent)
    else:
        quotas = (
            by_rule.max_quota if decision.max_quota_us else THE_LIMIT,
            by_rule.startup_quota if decision.startup_quota_us else THE_LIMIT,
        )
    lending = replace(decision.lending, max_quota_percent=100, startup_quota_percent=100)
    return Terms(decision.burst, *quotas, lending)


def extra_cpus(decision: Decision) -> float:
    """The most that the container may have on loan."""
    container = decision.container
    highest = max(decision.max_quota_us or 0, decision.startup_quota_us or 0)
    return (
        (highest - container.limit_us) / container.period_us
        if highest and container.limit_us and container.period_us
        else 0
    )
