"""Progress and results of `cpuburst advise` for people."""

# The helper is a program of its own.
# pylint: disable=ansible-bad-function
from __future__ import annotations

from collections import Counter
from typing import Any, TextIO

from ..util.text import printable, table
from . import wording
from .duration import DAY_S, SHORT_S, duration_text, seconds_in
from .workloads import Row


class Progress:
    """One line that is rewritten on a terminal; elsewhere a line for each tenth."""

    def __init__(self, seconds: int, stream: TextIO) -> None:
        self._seconds = seconds
        self._stream = stream
        self._steps = seconds if stream.isatty() else min(seconds, 10)
        self._shown = -1

    def __call__(self, elapsed: float) -> None:
        step = int(elapsed * self._steps / self._seconds + 1e-6)
        if step > self._shown:
            self._shown = step
            end = "\r" if self._stream.isatty() and step < self._steps else "\n"
            print(
                f"cpuburst: sampled {elapsed:.0f} of {self._seconds} s",
                end=end,
                file=self._stream,
                flush=True,
            )


def advice_text(report: dict[str, Any]) -> str:
    rows = [row for row in report["containers"] if _has_advice(row) or row["reason"] == "helped"]
    sections = [f"Warning: {warning}" for warning in report["warnings"]]
    if any(report["too_busy_for"] in wording.missed_loans(row) for row in rows):
        sections.append(f"Warning: this node was {wording.TOO_BUSY[report['too_busy_for']]}")
    if report["seconds"] > SHORT_S:
        seen_s = seconds_in(report["seen"])
        sections.append(
            f"Seen for {duration_text(seen_s)}. Each row stands for a workload's replicas on this node alone."
            + " A lower limit is advised only from a day or more." * (seen_s < DAY_S)
        )
    if rows:
        header = ["NAMESPACE", "POD", "CONTAINER", "LIMIT", "MEAN", "THROTTLED", "POD THROTTLED", "ADVICE"]
        sections.append(table(header, [_cells(row) for row in rows]))
    sections += [
        printable(f"{row['namespace']}/{row['pod']}/{row['container']}: {wording.why(row)}")
        + "".join(f"\n  {part}" for part in wording.figures(row).split("; ") if part)
        for row in rows
        if _has_advice(row)
    ]
    fine = Counter(row["reason"].replace("_", " ") for row in report["containers"] if not _has_advice(row))
    if fine:
        sections.append("Nothing to do: " + ", ".join(f"{count} {why}" for why, count in fine.most_common()))
    return "\n\n".join(sections) or (
        f"No container of {report['filter']} ran on this node." if report["filter"] else "No containers."
    )


def _has_advice(row: Row) -> bool:
    return bool(row["verdict"] != "fine" or row["can_lower_limit"])


def _cells(row: Row) -> list[object]:
    return [
        row["namespace"],
        row["pod"],
        row["container"],
        f"{row['limit_millicores']}m",
        f"{row['mean_millicores']}m",
        f"{row['throttled_periods']}/{row['periods']}",
        f"{row['pod_throttled_periods']}/{row['periods']}",
        wording.action(row),
    ]
