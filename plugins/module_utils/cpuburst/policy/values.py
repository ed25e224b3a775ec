"""Shares and times as people write them: `50%`, `40 ms`, `2m`."""

from __future__ import annotations

import math
import re
from typing import NamedTuple

from ..base.errors import BadInput
from ..base.text import quoted

MAX_QUOTA_PERCENT = 10_000

_MICROSECONDS = {"us": 1, "\u03bcs": 1, "ms": 10**3, "s": 10**6, "m": 60 * 10**6, "h": 3600 * 10**6}


class Burst(NamedTuple):
    """The smaller of a share of the limit and a time, so that one value can also cap another."""

    percent: float = 100
    time_us: int | None = None

    @property
    def is_zero(self) -> bool:
        return self.percent == 0 or self.time_us == 0

    def asked_us(self, limit_us: int) -> int:
        """What a value as written asks for, before the limit or any cap."""
        return share(limit_us, self.percent) if self.time_us is None else self.time_us

    def of(self, limit_us: int) -> int:
        return min(limit_us, share(limit_us, self.percent), self.asked_us(limit_us))

    def capped(self, cap: Burst) -> Burst:
        times = [time for time in (self.time_us, cap.time_us) if time is not None]
        return Burst(min(self.percent, cap.percent), min(times, default=None))


NO_BURST = Burst(0)


def share(amount: int, percent: float) -> int:
    # In whole numbers, as 29% of 100000 is 28999 in floating point.
    return amount * round(percent * 10_000) // 1_000_000


def _split(value: object, place: str, example: str) -> tuple[float, str]:
    is_text_or_number = isinstance(value, (str, int, float)) and not isinstance(value, bool)
    text = str(value).strip().casefold() if is_text_or_number else ""
    found = re.fullmatch(r"([0-9]{1,12}(?:\.[0-9]{1,9})?|\.[0-9]{1,9})\s*(%|[a-z\u03bc]{0,12})", text[:64])
    if not found or len(text) > 64:
        raise BadInput(place, f"{quoted(value)} is not a value like {example}")
    number, unit = float(found[1]), found[2]
    if number and not unit:
        raise BadInput(place, f"{quoted(value)} needs a unit, as in {example}")
    return number, unit


def parse_burst(value: object, place: str, *, most_percent: float = 100) -> Burst:
    number, unit = _split(value, place, "50% or 40ms")
    if unit in ("%", ""):
        if number > most_percent:
            raise BadInput(
                place,
                f"{quoted(value)} is over 100%, which the kernel refuses; max_quota is for longer spikes",
            )
        return Burst(percent=number)
    if unit == "m":
        raise BadInput(place, f"{quoted(value)} reads as millicores; write a share (50%) or a time (40ms)")
    if unit not in _MICROSECONDS or unit == "h":
        raise BadInput(place, f"{quoted(value)} has an unknown unit; use %, us, ms or s")
    return Burst(time_us=round(number * _MICROSECONDS[unit]))


def parse_percent(value: object, place: str, least: float, most: float, example: str) -> float:
    number, unit = _split(value, place, example)
    if unit != "%":
        raise BadInput(place, f"{quoted(value)} is not a percentage like {example}")
    if not least <= number <= most:
        allowed = f"at least {least:g}%" if most == math.inf else f"between {least:g}% and {most:g}%"
        raise BadInput(place, f"{quoted(value)} is not {allowed}")
    return number


def parse_budget(value: object, place: str) -> float | None:
    """Seconds; None is unlimited."""
    if isinstance(value, str) and value.strip().lower() == "unlimited":
        return None
    number, unit = _split(value, place, "60s or 5m")
    if not number:
        raise BadInput(place, "a budget of 0 never scales; leave it out for an unlimited one")
    if unit not in _MICROSECONDS:
        raise BadInput(place, f"{quoted(value)} has an unknown unit; use ms, s, m or h")
    return number * _MICROSECONDS[unit] / 10**6
