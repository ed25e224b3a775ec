"""Percentiles, means and their ratios, with 95% confidence intervals.

Requests in one spike wait for each other, so the bootstrap draws whole groups of them. Arms get the same
schedule, so a ratio draws the same groups from both.
"""

from __future__ import annotations

import math
import random
import statistics
from collections.abc import Iterator, Sequence
from typing import Any, TypedDict

Groups = Sequence[Sequence[float]]

RESAMPLES = 2000
PERCENTS = (50, 90, 99)
METHOD = f"nearest-rank percentiles; 95% intervals from {RESAMPLES} seeded bootstrap draws of whole groups"
GEOMETRIC_MEAN = "geometric means, with 95% intervals from Student's t"
# The 97.5th percentiles of Student's t, from one degree of freedom. For more, the last errs on the wide side.
_T = (12.706, 4.303, 3.182, 2.776, 2.571, 2.447, 2.365, 2.306, 2.262, 2.228, 2.201, 2.179, 2.160, 2.145)


class Estimate(TypedDict):
    value: float
    low: float
    high: float


def percentile(ordered: Sequence[float], percent: float) -> float:
    return ordered[math.ceil(len(ordered) * percent / 100) - 1]


def geometric_mean(values: Sequence[float], digits: int = 2) -> Estimate:
    """For a few independent rounds, where a bootstrap's interval would be too narrow."""
    logs = [math.log(value) for value in values]
    middle = statistics.mean(logs)
    margin = _T[: len(logs) - 1][-1] * statistics.stdev(logs) / math.sqrt(len(logs))
    value, low, high = (round(math.exp(middle + side * margin), digits) for side in (0, -1, 1))
    return Estimate(value=value, low=low, high=high)


def describe(groups: Groups, baseline: Groups | None = None) -> dict[str, Any]:
    """`samples`, `groups`, and `p50_ms` and so on; with a baseline also `p50_ratio` and so on."""
    own = list(_percentiles(groups))
    summary: dict[str, Any] = {"samples": sum(map(len, groups)), "groups": len(groups)}
    for percent in PERCENTS:
        summary[f"p{percent}_ms"] = _estimate([draw[percent] for draw in own], digits=1)
    if baseline is not None:
        if len(baseline) != len(groups):
            raise ValueError(f"{len(groups)} groups cannot be paired with {len(baseline)}")
        pairs = list(zip(own, _percentiles(baseline)))
        for percent in PERCENTS:
            ratios = [ours[percent] / theirs[percent] for ours, theirs in pairs]
            summary[f"p{percent}_ratio"] = _estimate(ratios, digits=3)
    return summary


def _percentiles(groups: Groups) -> Iterator[dict[int, float]]:
    """Of the sample itself, and then of each draw. The fixed seed is what pairs the draws of two arms."""
    chance = random.Random(0)
    drawn = groups
    for _draw in range(RESAMPLES + 1):
        ordered = sorted(value for group in drawn for value in group)
        yield {percent: percentile(ordered, percent) for percent in PERCENTS}
        drawn = chance.choices(groups, k=len(groups))


def _estimate(values: Sequence[float], digits: int) -> Estimate:
    draws = sorted(values[1:])
    return Estimate(
        value=round(values[0], digits),
        low=round(percentile(draws, 2.5), digits),
        high=round(percentile(draws, 97.5), digits),
    )
