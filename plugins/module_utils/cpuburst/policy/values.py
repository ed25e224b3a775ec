"""Shares, times and CPUs as people write them: `50%`, `40 ms`, `2000m`."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from typing import NamedTuple

from ..util.errors import BadInput
from ..util.text import quoted

MAX_QUOTA_PERCENT = 10_000
MAX_CPUS = 10_000
# `unlimited`, as a number that JSON can hold: it takes even a limit of 1m to MAX_CPUS.
UNLIMITED_PERCENT = 100 * 1000 * MAX_CPUS
MAX_STARTUP_S = 3600

LEND_BY = ("auto", "raise", "top-up")
# Lowest first, so that `PRIORITIES.index` orders them.
PRIORITIES = ("low", "normal", "high")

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


class Quota(NamedTuple):
    """The smaller of a share of the limit and a number of CPUs, so that one value can also cap another."""

    percent: float = 100
    millicores: int | None = None

    def __str__(self) -> str:
        if self.millicores is not None:
            return f"{self.millicores}m"
        return "unlimited" if self.percent >= UNLIMITED_PERCENT else f"{self.percent:g}%"

    @property
    def lends(self) -> bool:
        """Whether it is more than the limit, for some limit."""
        return self.percent > 100

    def percent_of(self, limit_us: int, period_us: int) -> float:
        """Never below 100: a quota does not lower a limit."""
        if self.millicores is None:
            return self.percent
        # Rounded up to what `share` resolves, so that it gives these CPUs back whole.
        percent = (self.millicores * period_us * 1000 + limit_us - 1) // limit_us / 10_000
        return max(100, min(self.percent, percent))

    def capped(self, cap: Quota) -> Quota:
        amounts = [milli for milli in (self.millicores, cap.millicores) if milli is not None]
        return Quota(min(self.percent, cap.percent), min(amounts, default=None))

    def is_within(self, cap: Quota) -> bool:
        """Whatever the limit. So 200% is not within 4 CPUs, and 500m is not within 300%."""
        return not self.lends or self.capped(cap) == self


THE_LIMIT, UNLIMITED = Quota(), Quota(UNLIMITED_PERCENT)


def share(amount: int, percent: float) -> int:
    # In whole numbers, as 29% of 100000 is 28999 in floating point.
    return amount * round(percent * 10_000) // 1_000_000


def _number_and_unit(value: object, place: str, example: str) -> tuple[float, str]:
    is_text_or_number = isinstance(value, (str, int, float)) and not isinstance(value, bool)
    text = str(value).strip().casefold() if is_text_or_number else ""
    found = re.fullmatch(r"([0-9]{1,12}(?:\.[0-9]{1,9})?|\.[0-9]{1,9})\s*(%|[a-z\u03bc]{0,12})", text[:64])
    if not found or len(text) > 64:
        raise BadInput(place, f"{quoted(value)} is not a value like {example}")
    return float(found[1]), found[2]


def _split(value: object, place: str, example: str) -> tuple[float, str]:
    number, unit = _number_and_unit(value, place, example)
    if number and not unit:
        raise BadInput(place, f"{quoted(value)} needs a unit, as in {example}")
    return number, unit


def _says_unlimited(value: object) -> bool:
    return isinstance(value, str) and value.strip().lower() == "unlimited"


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


def parse_node_share(value: object, place: str) -> float:
    return parse_percent(value, place, 1, 100, "50%")


def parse_quota(value: object, place: str, *, most_percent: float = MAX_QUOTA_PERCENT) -> Quota:
    """A share of the limit (`300%`), CPUs as a limit is written (`2000m`, `2`), or `unlimited`."""
    if _says_unlimited(value):
        return UNLIMITED
    number, unit = _number_and_unit(value, place, "300%, 2000m or unlimited")
    if unit == "%":
        return Quota(parse_percent(value, place, 100, most_percent, "300%"))
    if unit not in ("", "m"):
        raise BadInput(place, f"{quoted(value)} is not a percentage like 300%, or CPUs like 2 or 2000m")
    if not unit and number >= 100:
        raise BadInput(
            place,
            f"{quoted(value)} needs a unit: write {number:.0f}% for a share of the limit, "
            f"{number:.0f}m for millicores, or {number:.0f}000m if you mean so many CPUs",
        )
    if not (milli := parse_millicores(value, place)):
        raise BadInput(place, f"{quoted(value)} is below any limit; write 100% to lend nothing")
    return Quota(MAX_QUOTA_PERCENT, milli)


def parse_millicores(value: object, place: str) -> int:
    number, unit = _number_and_unit(value, place, "2 or 500m")
    if unit not in ("", "m"):
        raise BadInput(place, f"{quoted(value)} is not a number of CPUs like 2 or 500m")
    milli = math.ceil(round(number if unit else number * 1000, 6))
    if milli > MAX_CPUS * 1000:
        raise BadInput(place, f"{quoted(value)} is over the limit of {MAX_CPUS:,} CPUs")
    return milli


def _seconds(value: object, place: str) -> float:
    number, unit = _split(value, place, "60s or 5m")
    if number and unit not in _MICROSECONDS:
        raise BadInput(place, f"{quoted(value)} has an unknown unit; use ms, s, m or h")
    return number and number * _MICROSECONDS[unit] / 10**6


def parse_budget(value: object, place: str) -> float | None:
    """Seconds; None is unlimited."""
    if _says_unlimited(value):
        return None
    if not (seconds := _seconds(value, place)):
        raise BadInput(place, "a budget of 0 never scales; leave it out for an unlimited one")
    return seconds


def parse_startup_time(value: object, place: str) -> float:
    if not 1 <= (seconds := _seconds(value, place)) <= MAX_STARTUP_S:
        raise BadInput(place, f"{quoted(value)} is not between 1s and 1h")
    return seconds


def parse_lend_by(value: object, place: str) -> str:
    return parse_word(value, place, LEND_BY, "a way to lend")


def parse_priority(value: object, place: str) -> str:
    return parse_word(value, place, PRIORITIES, "a priority")


def parse_word(value: object, place: str, known: Sequence[str], what: str) -> str:
    """One of the known words, in any letter case."""
    text = value.strip().lower() if isinstance(value, str) else ""
    for word in known:
        if word.lower() == text:
            return word
    raise BadInput(place, f"{quoted(value)} is not {what}; {suggestion(text, known)}")


def suggestion(word: str, known: Sequence[str]) -> str:
    import difflib  # Slow to import, and needed only for an error.

    spellings = {name.lower(): name for name in known}
    nearest = difflib.get_close_matches(word[:100].lower(), spellings, n=1)
    return f"did you mean '{spellings[nearest[0]]}'?" if nearest else f"expected one of {', '.join(known)}"
