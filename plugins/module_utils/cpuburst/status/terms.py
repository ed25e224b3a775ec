"""The terms on which the policy lends to a container, as JSON fields and in the policy's own words."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from ..policy.decide import Decision


def lending_terms(decision: Decision) -> dict[str, Any]:
    """A key that has no effect on this container is None."""
    scales, boosts = decision.max_quota_us, decision.startup_quota_us
    return {
        "max_quota_us": scales,
        "lend_by": decision.lending.lend_by if scales else None,
        "quota_budget_seconds": decision.lending.budget_s if scales else None,
        "startup_quota_us": boosts,
        "startup_time_seconds": decision.lending.startup_s if boosts else None,
        "priority": decision.lending.priority if scales or boosts else None,
    }


def lending_words(row: Mapping[str, Any]) -> Iterator[str]:
    def quota(key: str) -> str:
        percent, millicores = 100 * row[key] / row["limit_us"], 1000 * row[key] / row["period_us"]
        return f"{round(percent)}% ({round(millicores)}m)"

    if row["max_quota_us"]:
        yield f"max_quota {quota('max_quota_us')}"
    if row["lend_by"]:
        yield f"lend_by {row['lend_by']}"
    if row["quota_budget_seconds"]:
        yield f"quota_budget {row['quota_budget_seconds']:.12g}s"
    if row["startup_quota_us"]:
        yield f"startup_quota {quota('startup_quota_us')}"
        yield f"startup_time {row['startup_time_seconds']:g}s"
    if row["priority"] not in (None, "normal"):
        yield f"priority {row['priority']}"
