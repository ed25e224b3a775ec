"""A plot for each part that compares arms, whose title states its result."""

# ruff: noqa: RUF001
from __future__ import annotations

from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure

from benchmarks.estimates import Row
from benchmarks.plan import ARMS, lends
from benchmarks.report import number, unit_of

_AGAINST = {"no_limit": "without limits", "limit": "with limits"}


def panels(part: dict[str, Any]) -> dict[str, dict[str, Row]]:
    """By case and arm, where we can be compared with limits or with none."""
    cases: dict[str, dict[str, Row]] = {}
    for row in part["rows"]:
        cases.setdefault(row["case"], {})[row["arm"]] = row
    return {case: rows for case, rows in cases.items() if "us" in rows and rows.keys() & _AGAINST}


def result(case: str, rows: dict[str, Row]) -> str:
    def figure(arm: str) -> str:
        return number(rows[arm]["figure"]["value"]) + unit_of(rows[arm])

    others = " and ".join(f"{figure(arm)} {words}" for arm, words in _AGAINST.items() if arm in rows)
    return f"{case}: {rows['us']['statistic']} of {figure('us')} with cpuburst, against {others}"


def draw(part: dict[str, Any], file: Path) -> str:
    """Returns the title."""
    cases = panels(part)
    heights = [len(rows) + 1 for rows in cases.values()]
    figure = Figure(figsize=(9, 0.7 + 0.32 * sum(heights) + 0.3 * len(heights)), layout="constrained")
    grid = figure.subplots(len(cases), squeeze=False, height_ratios=heights)
    for (axes,), (case, rows) in zip(grid, cases.items()):
        values = [row["figure"]["value"] for row in rows.values()]
        for place, (arm, row) in enumerate(rows.items()):
            axes.barh(ARMS[arm], values[place], color="#1f77b4" if lends(arm) else "#aaaaaa")
            axes.hlines(place, row["figure"]["low"], row["figure"]["high"], color="black")
            label = f" {number(values[place])}{unit_of(row)}"
            axes.text(max(row["figure"]["high"], values[place]), place, label, va="center")
        axes.set_title(result(case, rows), loc="left", fontsize=9.5)
        axes.invert_yaxis()
        axes.margins(x=0.15)
        axes.spines[["top", "right"]].set_visible(False)
    title = f"{part['title']}: {_summary(cases)}"
    figure.suptitle(title, fontweight="bold", fontsize=11, wrap=True)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "cpuburst"}):
        figure.savefig(file, metadata={"Date": None})
    return title


def _summary(cases: dict[str, dict[str, Row]]) -> str:
    """The first arm of a case is the one that the others are measured against."""
    ratios = [f"{number(rows['us']['ratio']['value'])}× ({case})" for case, rows in cases.items()]
    base = next(iter(next(iter(cases.values()))))
    listed = ", ".join(ratios).replace("(The ", "(the ")
    return f"cpuburst gives {listed} of the figure {_AGAINST[base]}"
