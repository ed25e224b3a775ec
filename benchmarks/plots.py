"""A plot for each part that compares arms, whose title states its result."""

# ruff: noqa: RUF001
from __future__ import annotations

import textwrap
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from benchmarks.estimates import Row
from benchmarks.plan import ARMS, lends
from benchmarks.report import number, unit_of

Panels = dict[str, dict[str, Row]]

_MEASURES = {"ms": "p99 latency", "s": "time", "CPUs": "CPU used"}
_AGAINST = {"no_limit": "without limits", "limit": "with limits"}


def panels(part: dict[str, Any]) -> Panels:
    """By case and arm, where we can be compared with limits or with none."""
    cases: Panels = {}
    for row in part["rows"]:
        cases.setdefault(row["case"], {})[row["arm"]] = row
    return {case: rows for case, rows in cases.items() if "us" in rows and rows.keys() & _AGAINST}


def result(cases: Panels) -> str:
    """Cases that differ only in runtime or load are told as one range."""
    ratios: dict[tuple[str, str, str], list[float]] = {}
    for case, rows in cases.items():
        ours, base = rows["us"], next(arm for arm, row in rows.items() if "ratio" not in row)
        if ours["unit"] != "CPUs":
            owner = f"{case.lower()}'s" if case.startswith("The ") else "the"
            ratios.setdefault((owner, _MEASURES[ours["unit"]], base), []).append(ours["ratio"]["value"])
    clauses = []
    for (owner, measure, base), values in ratios.items():
        span = " to ".join(dict.fromkeys(map(number, (min(values), max(values)))))
        clauses.append(f"{owner} {measure} is {span}× what it is {_AGAINST[base]}")
    return f"With cpuburst, {', and '.join(clauses)}"


def draw(part: dict[str, Any], file: Path) -> str:
    """Returns the title."""
    cases = panels(part)
    heights = [len(rows) for rows in cases.values()]
    figure = Figure(figsize=(8, 0.8 + 0.3 * sum(heights) + 0.45 * len(heights)), layout="constrained")
    grid = figure.subplots(len(cases), squeeze=False, height_ratios=heights)
    for (axes,), (case, rows) in zip(grid, cases.items()):
        _draw_bars(axes, rows)
        axes.set_title(f"{case}: {_MEASURES[rows['us']['unit']]}", loc="left", fontsize=10)
    title = result(cases)
    figure.suptitle(textwrap.fill(title, 80), fontweight="bold", fontsize=11.5)
    figure.supxlabel(f"{part['title']}. Lines are 95% intervals.", fontsize=9, color="#555555")
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "cpuburst"}):
        figure.savefig(file, metadata={"Date": None})
    return title


def _draw_bars(axes: Axes, rows: dict[str, Row]) -> None:
    for place, (arm, row) in enumerate(rows.items()):
        value, low, high = (row["figure"][key] for key in ("value", "low", "high"))
        axes.barh(ARMS[arm], value, color="#1f77b4" if lends(arm) else "#aaaaaa")
        axes.hlines(place, low, high, color="black", linewidth=1)
        axes.text(max(high, value), place, f"  {number(value)}{unit_of(row)}", va="center")
    axes.invert_yaxis()
    axes.margins(x=0.17)
    axes.set_xticks([])
    axes.spines[["top", "right", "bottom"]].set_visible(False)
