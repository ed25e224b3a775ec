"""SVG plots of a part's results. The same results give the same bytes."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

Result = Mapping[str, Any]

# Label and colour. The colours stay apart for colour-blind readers.
ARMS = {
    "no_limit": ("No limit (floor)", "#999999"),
    "limit_only": ("Limit only", "#d55e00"),
    "home_made": ("Home-made 5 s loop", "#e69f00"),
    "koordinator_model": ("Koordinator (a model)", "#cc79a7"),
    "without_us": ("Without cpuburst", "#999999"),
    "burst_values": ("Burst, our units stopped", "#009e73"),
    "limit_removed": ("Limit removed", "#d55e00"),
    "burst": ("cpuburst: burst", "#56b4e9"),
    "scaling": ("cpuburst: burst + scaling", "#0072b2"),
    "nri": ("cpuburst: NRI", "#0072b2"),
    "path_unit": ("cpuburst: path unit", "#56b4e9"),
}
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
    figure = Figure(figsize=(9, height), layout="constrained")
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
    axes.set_xlim(0, 1.6 * max(each[f"{percentile}_ms"]["high"] for each in arms.values()) or 1)
    axes.set_title(title or percentile, loc="left")


def _short_spikes(result: Result) -> Figure:
    figure = _figure("Spikes that fit quota + burst", 3)
    p50, p99, throttled = figure.subplots(1, 3, sharey=True)
    arms = result["arms"]
    for axes, percentile in ((p50, "p50"), (p99, "p99")):
        _bars(axes, arms, percentile)
        axes.set_xlabel("ms, with 95% interval")
    for offset, level, colour in ((-0.2, "container", "#444444"), (0.2, "pod", "#bbbbbb")):
        counts = [each["throttled_periods"][level] for each in arms.values()]
        rows = [row + offset for row in range(len(arms))]
        throttled.bar_label(throttled.barh(rows, counts, 0.4, color=colour, label=level), padding=3, size=8)
    throttled.margins(x=0.15)
    throttled.set_title("Throttled periods", loc="left")
    throttled.legend(loc="lower right")
    return figure


def _long_spikes(result: Result) -> Figure:
    figure = _figure("Spikes of twice the limit, lasting 1 s", 6)
    rows = figure.add_gridspec(2, 1)
    top, bottom = figure.add_subfigure(rows[0]), figure.add_subfigure(rows[1])
    panels = {"arms": "p99, all spikes", "first_spikes": "First after quiet", "later_spikes": "Later ones"}
    longest = max(each["p99_ms"]["high"] for key in panels for each in result[key].values())
    for axes, (key, title) in zip(top.subplots(1, 3, sharey=True), panels.items()):
        _bars(axes, result[key], "p99", title)
        axes.set_xlim(0, 1.75 * longest)
        axes.set_xlabel("ms, with 95% interval")
    timeline = bottom.subplots()
    for arm, summary in result["arms"].items():
        slowest = summary["slowest_of_each_spike_ms"]
        timeline.plot(range(1, len(slowest) + 1), slowest, "o-", color=ARMS[arm][1], label=ARMS[arm][0])
    for first in range(1, len(slowest) + 1, result["method"]["spikes_per_block"]):
        timeline.axvspan(first - 0.3, first + 0.3, color="#eeeeee", zorder=0)
    timeline.set_yscale("log")
    timeline.yaxis.set_major_formatter("{x:,.0f}")
    timeline.xaxis.set_major_locator(MaxNLocator(12, integer=True))
    timeline.set(xlabel="Spike (shaded: the first after a quiet spell)", ylabel="ms, log scale")
    timeline.set_title("The slowest request of each spike", loc="left")
    timeline.legend(loc="center left", bbox_to_anchor=(1, 0.5))
    return figure


def _neighbours(result: Result) -> Figure:
    figure = _figure("A neighbour's latency, by what the spiky pod gets", 4.8)
    grid = figure.subplots(2, len(result["loads"]), sharey=True, squeeze=False)
    for column, arms in enumerate(result["loads"].values()):
        load = arms["without_us"]["node_load_percent"]
        for row, percentile in enumerate(("p50", "p99")):
            _bars(grid[row][column], arms, percentile, f"{percentile} at {load}% node load")
        grid[-1][column].set_xlabel("ms, with 95% interval")
    return figure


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
    "short_spikes": _short_spikes,
    "long_spikes": _long_spikes,
    "neighbours": _neighbours,
    "starts": _starts,
}


def draw(part: str, result: Result, folder: Path) -> None:
    """Does nothing for a part that has no plot."""
    if part in PLOTS:
        with matplotlib.rc_context(STYLE):
            file = folder / f"{part.replace('_', '-')}.svg"
            PLOTS[part](result).savefig(file, metadata={"Date": None, "Creator": None})
