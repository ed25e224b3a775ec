"""The geometry of the report's charts. Numbers only: the template draws them."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

_LEFT, _WIDTH, _TOP, _HEIGHT = 52, 440, 8, 96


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
        f"{run['seconds']:.0f} s",
    )


def _bars(shares: list[float], bottom: int, height: int) -> str:
    step = _WIDTH / len(shares)
    return "".join(
        f"M{_LEFT + index * step:.1f} {bottom}v-{max(share * height, 1):.1f}h{step * 0.85:.1f}V{bottom}z"
        for index, share in enumerate(shares)
        if share
    )
