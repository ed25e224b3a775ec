"""The HTML report: one file, with no script and nothing to fetch."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jinja2

from ...module_utils.cpuburst.advise import wording
from ...module_utils.cpuburst.advise.duration import duration_text
from ...module_utils.cpuburst.advise.verdict import VERDICTS
from ...module_utils.cpuburst.util.text import printable
from .headlines import VERDICT_NAMES, headlines, what_was_seen
from .run import Run
from .workloads import Workload

MOST_CARDS, MOST_ROWS = 100, 1000
_MOST_BARS = 25

_LEFT, _WIDTH, _TOP, _HEIGHT = 52, 440, 8, 96


def render_page(run: Run) -> str:
    environment = jinja2.Environment(
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        # Escaping stops markup; this also spells out control and direction characters.
        finalize=lambda value: printable(value) if isinstance(value, str) else value,
    )
    template = environment.from_string(Path(__file__).with_name("report.html.j2").read_text(encoding="utf-8"))
    workloads = run["workloads"]
    notable = [workload for workload in workloads if _is_notable(workload)]
    lower = [workload for workload in workloads if workload["can_lower_limit"]]
    lower.sort(key=lambda workload: -(workload["freed_millicores"] or 0))
    rest = notable[MOST_CARDS:] + [
        each for each in workloads if not (_is_notable(each) or each["can_lower_limit"])
    ]
    counts = Counter(workload["verdict"] for workload in workloads)
    widest = max((_highest_share(workload) for workload in notable[:_MOST_BARS]), default=0) or 1
    cards = [_card(workload, widest) for workload in notable[:MOST_CARDS]]
    return template.render(
        run=run,
        baseline=run.get("baseline"),
        headlines=headlines(run),
        seen=what_was_seen(run),
        duration=duration_text,
        lower=[_described(workload) for workload in lower[:MOST_ROWS]],
        lower_left_out=len(lower[MOST_ROWS:]),
        tiles=[(verdict, counts[verdict]) for verdict in VERDICTS],
        names=VERDICT_NAMES,
        ranking=cards[:_MOST_BARS],
        cards=cards,
        rest=[_described(workload) for workload in rest[:MOST_ROWS]],
        left_out=len(rest[MOST_ROWS:]),
        policy_lines=run["policy_yaml"].splitlines(),
    )


def _is_notable(workload: Workload) -> bool:
    before = workload.get("before") or workload
    return {workload["verdict"], before["verdict"]} != {"fine"}


def _highest_share(workload: Workload) -> float:
    return float(max(workload["throttled_share"], (workload.get("before") or workload)["throttled_share"]))


def _described(workload: Workload) -> dict[str, Any]:
    return {
        **workload,
        "action": wording.action(workload),
        "why": wording.why(workload),
        "share": f"{workload['throttled_share']:.1%}",
        "limit": _millicores(workload["limit_millicores"]),
        "request": _millicores(workload["request_millicores"]),
        "freed": "-" if workload["freed_millicores"] is None else wording.cpus(workload["freed_millicores"]),
        "mean": _millicores(workload["mean_millicores"]),
    }


def _card(workload: Workload, widest: float) -> dict[str, Any]:
    before = workload.get("before")
    runs = [("Before", before), ("After", workload)] if before else [("", workload)]
    figures = wording.figures(workload)
    return _described(workload) | {
        "before": before,
        "figures": figures[:1].upper() + figures[1:],
        "charts": timeline_charts(runs),
        "bars": [
            {
                "caption": caption,
                "verdict": run["verdict"],
                "width": round(max(100 * run["throttled_share"] / widest, 0.4), 1),
                "share": f"{run['throttled_share']:.1%}",
            }
            for caption, run in runs
        ],
    }


def _millicores(value: int | None) -> str:
    return "-" if value is None else f"{value}m"


class Chart(NamedTuple):
    caption: str
    use_path: str
    throttled_path: str
    limit_y: float
    limit: str
    top: str
    duration: str


def timeline_charts(captioned: Sequence[tuple[str, Mapping[str, Any]]]) -> list[Chart]:
    """One chart for each run that has a timeline, all on one scale."""
    runs = [(caption, run) for caption, run in captioned if run["timeline"] and run["limit_millicores"]]
    heights = [
        max(*run["timeline"]["peak_millicores"], run["limit_millicores"] * 1.4) for _caption, run in runs
    ]
    top = math.ceil(max(heights, default=0) / 100) * 100
    return [_chart(caption, run, top) for caption, run in runs]


def _chart(caption: str, run: Mapping[str, Any], top: int) -> Chart:
    timeline = run["timeline"]
    return Chart(
        caption,
        _bars([peak / top for peak in timeline["peak_millicores"]], _TOP + _HEIGHT, _HEIGHT),
        _bars([percent / 100 for percent in timeline["throttled_percent"]], _TOP + _HEIGHT + 24, 18),
        round(_TOP + _HEIGHT * (1 - run["limit_millicores"] / top), 1),
        f"{run['limit_millicores']}m",
        f"{top}m",
        duration_text(timeline.get("seconds", run["seconds"])),
    )


def _bars(shares: list[float], bottom: int, height: int) -> str:
    step = _WIDTH / len(shares)
    return "".join(
        f"M{_LEFT + index * step:.1f} {bottom}v-{max(share * height, 1):.1f}h{step * 0.85:.1f}V{bottom}z"
        for index, share in enumerate(shares)
        if share
    )
