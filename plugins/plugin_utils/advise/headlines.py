"""A run in a sentence or two, with which the page and the terminal open."""

from __future__ import annotations

import datetime
from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

from ...module_utils.cpuburst.advise import wording
from ...module_utils.cpuburst.advise.duration import DAY_S, duration_text
from .run import Run
from .workloads import Workload

VERDICT_NAMES = {
    "limit": "needs a higher limit",
    "scaling": "needs lending",
    "burst": "burst will fix it",
    "startup": "needs a start-up boost",
    "fine": "fine",
}


class Headline(NamedTuple):
    text: str
    is_good: bool


def headlines(run: Run) -> list[Headline]:
    gain = [_gain(run["workloads"])] if "baseline" in run else []
    return gain + ([_freed(run)] if any(each["can_lower_limit"] for each in run["workloads"]) else [])


def _gain(workloads: Sequence[Workload]) -> Headline:
    compared = [each for each in workloads if each["before"]]
    needy = [each for each in compared if each["before"]["verdict"] != "fine"]
    others = sum(each["verdict"] != "fine" for each in workloads) - sum(
        each["verdict"] != "fine" for each in needy
    )
    rest = f"; {counted(others, 'other')} now {'needs' if others == 1 else 'need'} help." if others else "."
    if not compared:
        return Headline("No workload of the baseline was seen again, so there is nothing to compare.", False)
    if not needy:
        return Headline(f"No workload that was seen again needed help in the baseline{rest}", not others)
    fixed = sum(each["verdict"] == "fine" for each in needy)
    before = fmean(each["before"]["throttled_share"] for each in needy)
    after = fmean(each["throttled_share"] for each in needy)
    shares = f"{before:.1%}", f"{after:.1%}"
    verb = "fell" if after < before else "rose"
    change = f"stayed at {shares[0]}" if shares[0] == shares[1] else f"{verb} from {shares[0]} to {shares[1]}"
    return Headline(
        f"{fixed} of {counted(len(needy), 'throttled workload')} {'is' if fixed == 1 else 'are'} fixed, and "
        f"{'its' if len(needy) == 1 else 'their average'} share of throttled periods {change}{rest}",
        fixed > others or after < before / 2,
    )


def _freed(run: Run) -> Headline:
    lower = [each for each in run["workloads"] if each["can_lower_limit"]]
    text = f"{counted(len(lower), 'workload')} can have a lower limit"
    if run["freed_millicores"]:
        return Headline(
            f"{text}, which would free {wording.cpus(run['freed_millicores'])} of requests.", True
        )
    is_known = all(each["freed_millicores"] is not None for each in lower)
    why = "the requests are low already" if is_known else "the runtime does not tell the requests"
    return Headline(f"{text}. No CPU is counted as freed, as {why}.", True)


def what_was_seen(run: Run) -> str:
    seen = [node["seen_s"] for node in run["nodes"] if node["state"] == "sampled"]
    least, most = duration_text(min(seen, default=0)), duration_text(max(seen, default=0))
    text = f"{len(seen)} of {counted(len(run['nodes']), 'node')} sampled for "
    text += f"{most}." if least == most else f"{least} to {most}."
    if max(seen, default=0) < DAY_S:
        return f"{text} A lower limit is advised only from a day or more: set cpuburst_advise_duration=7d."
    brief = sum(
        bool(each["limit_millicores"] and not each["enough_limit_millicores"]) for each in run["workloads"]
    )
    return (
        f"{text} Not seen for long enough to size the limit: {counted(brief, 'workload')}." if brief else text
    )


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def utc(seconds: float) -> str:
    return datetime.datetime.fromtimestamp(seconds, datetime.timezone.utc).strftime("%Y-%m-%d %H:%M UTC")
