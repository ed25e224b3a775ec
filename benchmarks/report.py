"""Results as text: for the terminal, and as the tables of the manual."""

# ruff: noqa: RUF001
from __future__ import annotations

import itertools
from typing import Any

from benchmarks.estimates import VERDICTS, Estimate, Row, judged_figure, verdict
from benchmarks.plan import ARMS

Results = dict[str, dict[str, Any]]

_PREFACE = (
    "`make bench` generates this page from `results.json`. [Performance](../performance.md) has a summary, "
    "and [The benchmark](../development/benchmark.md) explains the method."
)


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 20 else f"{value:.1f}" if value >= 3 else f"{value:.2f}"


def interval(estimate: Estimate, unit: str) -> str:
    return f"{number(estimate['value'])}{unit} ({number(estimate['low'])}–{number(estimate['high'])})"


def unit_of(row: Row) -> str:
    return str(row["unit"] if row["unit"].startswith("%") else " " + row["unit"])


def terminal(name: str, part: dict[str, Any]) -> str:
    table = [[row["case"], row["arm"], *_cells(row)] for row in part["rows"]]
    widths = [max(map(len, column)) for column in zip(*table)]
    lines = ["  ".join(["", *map(str.ljust, cells, widths)]).rstrip() for cells in table]
    head = f"{name}: {part['title']} ({part['seconds']} s; other work took {part['other_work_percent']}%)"
    return "\n".join([head, *lines, *(f"  Unfit to publish: {why}" for why in part["unfit"])])


def markdown(results: Results, plots: dict[str, str]) -> str:
    """`plots` has the title of each part that has one."""
    lines = ["# Results", "", _PREFACE]
    for name, part in results.items():
        other = part["other_work_percent"]
        run = f"The part `{name}` took {part['seconds']} s, with other work at {other}%."
        lines += ["", f"## {part['title']}", "", f"{run} {setting(part)}", ""]
        lines += [f"![{plots[name]}]({name}.svg)", ""] if name in plots else []
        rows = [[row["case"], ARMS[row["arm"]], *_cells(row)] for row in part["rows"]]
        lines += _table(["Measured", "Arm", "Figure", "Ratio", "Aim", "Notes"], rows)
    return "\n".join([*lines, ""])


def aims(results: Results) -> list[str]:
    """A line for each aim. Of the runtimes and arms that share one, it shows the worst."""
    lines = []
    for part in results.values():
        by_aim: dict[str, list[Row]] = {}
        for row in part["rows"]:
            if "aim" in row:
                by_aim.setdefault(str(row["aim"]), []).append(row)
        for rows in by_aim.values():
            worst = max(rows, key=lambda row: (VERDICTS.index(verdict(row)), judged_figure(row)["value"]))
            result = interval(judged_figure(worst), "×" if "ratio" in worst else unit_of(worst))
            measured = worst["case"] + (", first spike" if worst["arm"] == "us_first" else "")
            lines.append([part["title"], measured, result, _aim(worst)])
    return _table(["Experiment", "Measured", "cpuburst", "Aim"], lines)


def setting(part: dict[str, Any]) -> str:
    return (
        "It ran the helper of {helper} on {cpus} CPUs ({cpu}), with Linux {kernel}, cgroup {cgroups} "
        "and Python {python}.".format(**part["setting"])
    )


def _cells(row: Row) -> list[str]:
    return [
        f"{row['statistic']} {interval(row['figure'], unit_of(row))}",
        interval(row["ratio"], "×") if "ratio" in row else "",
        _aim(row),
        ", ".join(f"{key}: {value}" for key, value in row["notes"].items()),
    ]


def _aim(row: Row) -> str:
    if "aim" not in row:
        return ""
    least, most = row["aim"]
    unit = "×" if "ratio" in row else unit_of(row)
    bounds = f"≥ {least}" if most is None else f"{least} to {most}" if least else f"≤ {most}"
    return f"{bounds}{unit}: {verdict(row)}"


def _table(head: list[str], rows: list[list[str]]) -> list[str]:
    return [f"| {' | '.join(cells)} |" for cells in itertools.chain([head, ["---"] * len(head)], rows)]
