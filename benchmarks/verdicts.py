"""A target, judged."""

from __future__ import annotations

from typing import Any

from benchmarks.estimates import Estimate

Verdict = dict[str, Any]


def verdict(target: str, met: bool, figure: float | None, limit: float, **details: object) -> Verdict:
    return {
        "target": target,
        "verdict": "met" if met else "missed",
        "figure": figure,
        "limit": limit,
        **details,
    }


def interval_at_most(target: str, figure: Estimate, limit: float) -> Verdict:
    return _by_interval(target, figure, limit, [figure["low"] <= limit, figure["high"] <= limit])


def interval_at_least(target: str, figure: Estimate, limit: float) -> Verdict:
    return _by_interval(target, figure, limit, [figure["low"] >= limit, figure["high"] >= limit])


def _by_interval(target: str, figure: Estimate, limit: float, ends_meet: list[bool]) -> Verdict:
    """Met or missed only if the whole interval is."""
    judged = verdict(target, all(ends_meet), figure["value"], limit, interval=[figure["low"], figure["high"]])
    return judged | {"verdict": "not shown"} if len(set(ends_meet)) > 1 else judged


def narrow_enough(judged: Verdict, share: float) -> Verdict:
    """Not met while an end of the interval is further than this share from the figure."""
    is_wide = any(abs(end / judged["figure"] - 1) > share for end in judged["interval"])
    return judged | {"verdict": "not shown"} if is_wide and judged["verdict"] == "met" else judged


def down_by(target: str, before: int, after: int, percent: float) -> Verdict:
    """Missed if there was nothing to lower, as the run then shows nothing."""
    fall = 100 * (before - after) / before if before else None
    figure = None if fall is None else round(fall, 1)
    return verdict(target, fall is not None and fall >= percent, figure, percent, before=before, after=after)
