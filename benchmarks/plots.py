"""SVG plots of a part's results. The same results give the same bytes."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

Result = Mapping[str, Any]

# Label and colour. The colours stay apart for colour-blind readers.
ARMS = {
    "no_limit": ("No limit", "#999999"),
    "no_limit_again": ("No limit, again (noise)", "#cccccc"),
    "without_us": ("Without cpuburst", "#999999"),
    "without_us_again": ("Without, again (noise)", "#cccccc"),
    "limit_only": ("Limit alone", "#d55e00"),
    "home_made": ("Home-made 5 s loop", "#e69f00"),
    "koordinator_warm_up": ("Model of Koordinator, warm-up", "#e69f00"),
    "koordinator_steady": ("Model of Koordinator, steady", "#cc79a7"),
    "burst": ("cpuburst: burst", "#56b4e9"),
    "raise": ("cpuburst: lending by raise", "#0072b2"),
    "top_up": ("cpuburst: lending by top-up", "#009e73"),
    "nri": ("cpuburst: NRI", "#0072b2"),
    "path_unit": ("cpuburst: path unit", "#56b4e9"),
}
RUNTIMES = {"go_1.24": "Go 1.24", "go_1.25": "Go 1.25", "jvm": "JVM"}
STYLE: dict[Any, Any] = {
    "svg.hashsalt": "cpuburst",
    "svg.fonttype": "none",
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
}


def _figure(title: str, height: float) -> Figure:
    figure = Figure(figsize=(10, height), layout="constrained")
    figure.suptitle(title, fontweight="bold")
    return figure


def _bars(axes: Axes, arms: Result, percentile: str, title: str = "") -> None:
    """A bar for each arm, with its interval, its value and any ratio to the baseline."""
    for row, (arm, summary) in enumerate(arms.items()):
        estimate, ratio = summary[f"{percentile}_ms"], summary.get(f"{percentile}_ratio")
        axes.barh(row, estimate["value"], color=ARMS[arm][1])
        axes.plot([estimate["low"], estimate["high"]], [row, row], "|-", color="black", linewidth=1)
        label = f"{estimate['value']:,.{1 if 0 < estimate['value'] < 100 else 0}f}"
        if ratio:
            label += f" ({ratio['value']:.2f}\N{MULTIPLICATION SIGN})"
        axes.annotate(label, (estimate["high"], row), xytext=(4, 0), textcoords="offset points", va="center")
    axes.set_yticks(range(len(arms)), [ARMS[arm][0] for arm in arms])
    axes.set_ylim(len(arms) - 0.4, -0.6)
    axes.set_xlim(0, 1.8 * max(each[f"{percentile}_ms"]["high"] for each in arms.values()) or 1)
    axes.set_title(title or percentile, loc="left")


def _grid(title: str, columns: Mapping[str, Result]) -> Figure:
    """A column for each set of arms, with p50 above p99."""
    figure = _figure(title, 1.6 + 0.5 * max(map(len, columns.values())))
    grid = figure.subplots(2, len(columns), sharey=True, squeeze=False)
    for column, (name, arms) in enumerate(columns.items()):
        for row, percentile in enumerate(("p50", "p99")):
            _bars(grid[row][column], arms, percentile, f"{name}, {percentile}")
        grid[-1][column].set_xlabel("ms, with 95% interval")
    return figure


def _spikes(title: str, result: Result) -> Figure:
    return _grid(title, {RUNTIMES[runtime]: each["arms"] for runtime, each in result["runtimes"].items()})


def _neighbours(result: Result) -> Figure:
    loads = {f"{arms['without_us']['node_load_percent']}% load": arms for arms in result["loads"].values()}
    return _grid("A neighbour's latency, by what the spiky pod gets", loads)


def _starts(result: Result) -> Figure:
    figure = _figure("From a container's first command until it has burst", 2.2)
    arms = result["arms"]
    for axes, percentile in zip(figure.subplots(1, 2, sharey=True), ("p50", "p99")):
        _bars(axes, arms, percentile)
        axes.set_xlabel("ms, with 95% interval")
    axes.set_yticks(
        range(len(arms)), [f"{ARMS[arm][0]} ({each['samples']} starts)" for arm, each in arms.items()]
    )
    return figure


PLOTS: dict[str, Callable[[Result], Figure]] = {
    "short_spikes": partial(_spikes, "Spikes that fit quota + burst"),
    "long_spikes": partial(_spikes, "First spikes of twice the limit, lasting 1 s"),
    "neighbours": _neighbours,
    "starts": _starts,
}


def draw(part: str, result: Result, folder: Path) -> None:
    """Does nothing for a part that has no plot."""
    if part in PLOTS:
        with matplotlib.rc_context(STYLE):
            file = folder / f"{part.replace('_', '-')}.svg"
            PLOTS[part](result).savefig(file, metadata={"Date": None, "Creator": None})
