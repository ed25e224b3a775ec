"""Figures and their ratios, with 95% intervals.

Requests in one spike wait for each other, so the bootstrap draws whole groups of them. Arms get the same
schedule, so a ratio draws the same groups from both.
"""

from __future__ import annotations

import math
import random
import statistics
from collections.abc import Callable, Sequence
from typing import Any, TypedDict

Groups = Sequence[Sequence[float]]
Statistic = Callable[[list[float]], float]
Row = dict[str, Any]

RESAMPLES = 1000
# The best first.
VERDICTS = ("met", "too close to call", "too few rounds", "missed")


class Estimate(TypedDict):
    value: float
    low: float
    high: float


def percentile(values: Sequence[float], percent: float) -> float:
    return sorted(values)[math.ceil(len(values) * percent / 100) - 1]


STATISTICS: dict[str, Statistic] = {
    "p99": lambda values: percentile(values, 99),
    "median": lambda values: percentile(values, 50),
    "mean": statistics.fmean,
}


def row(case: str, arm: str, statistic: str, unit: str, groups: Groups, base: Groups | None = None) -> Row:
    """One line of the results."""
    own = _draws(groups, STATISTICS[statistic])
    made: Row = {"case": case, "arm": arm, "statistic": statistic, "unit": unit, "figure": _estimate(own)}
    if base is not None and base is not groups:
        theirs = _draws(base, STATISTICS[statistic])
        made["ratio"] = _estimate([ours / other for ours, other in zip(own, theirs)])
    return made | {"samples": sum(map(len, groups)), "groups": len(groups), "notes": {}}


def judged_figure(made: Row) -> Estimate:
    estimate: Estimate = made["ratio" if "ratio" in made else "figure"]
    return estimate


def verdict(made: Row) -> str:
    """An aim is a range for the ratio, or else for the figure. Only a whole interval meets or misses it."""
    if "aim" not in made:
        return ""
    (least, most), judged = made["aim"], judged_figure(made)
    most = math.inf if most is None else most
    if made["groups"] < 3:
        return "too few rounds"
    if least <= judged["low"] and judged["high"] <= most:
        return "met"
    return "missed" if judged["low"] > most or judged["high"] < least else "too close to call"


def _draws(groups: Groups, statistic: Statistic) -> list[float]:
    """Of the sample itself, and then of each draw. The fixed seed is what pairs the draws of two arms."""
    chance = random.Random(0)
    draws = [groups, *(chance.choices(groups, k=len(groups)) for _ in range(RESAMPLES))]
    return [statistic([value for group in drawn for value in group]) for drawn in draws]


def _estimate(values: list[float]) -> Estimate:
    value, low, high = values[0], percentile(values[1:], 2.5), percentile(values[1:], 97.5)
    return Estimate(value=round(value, 3), low=round(low, 3), high=round(high, 3))
