"""How long to sample, as people write and read it, and which stretches of time were seen."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

from ..util.errors import BadInput
from ..util.text import quoted

DAY_S = 24 * 3600
# Up to `SHORT_S`, a sample is judged in one piece, and someone waits for it.
SHORTEST_S, SHORT_S, LONGEST_S = 5, 30 * 60, 7 * DAY_S

_SECONDS = {"": 1, "s": 1, "sec": 1, "m": 60, "min": 60, "h": 3600, "d": DAY_S, "day": DAY_S, "days": DAY_S}

Span = Sequence[int]  # From and until, in seconds since the epoch.


def parse_duration(value: object, place: str, longest_s: int = SHORT_S) -> int:
    found = re.fullmatch(r"([0-9]{1,9}(?:\.[0-9]{1,9})?)\s*([a-z]*)", str(value).strip().lower())
    if not found or found[2] not in _SECONDS:
        raise BadInput(place, f"{quoted(value)} is not a time like 60s or 5m")
    seconds = round(float(found[1]) * _SECONDS[found[2]])
    if not SHORTEST_S <= seconds <= longest_s:
        raise BadInput(place, f"{quoted(value)} is not between {SHORTEST_S}s and {duration_text(longest_s)}")
    return seconds


def duration_text(seconds: float) -> str:
    """In its two largest units, such as `6d 23h`."""
    seconds = round(seconds)
    parts = [
        (seconds // DAY_S, "d"),
        (seconds // 3600 % 24, "h"),
        (seconds // 60 % 60, "m"),
        (seconds % 60, "s"),
    ]
    first = next((index for index, (count, _unit) in enumerate(parts) if count), None)
    return "0s" if first is None else " ".join(f"{n}{unit}" for n, unit in parts[first : first + 2] if n)


def union(spans: Iterable[Span]) -> list[list[int]]:
    """In order, and without overlaps."""
    joined: list[list[int]] = []
    for start, end in sorted(map(tuple, spans)):
        # Both ends were rounded.
        if joined and start <= joined[-1][1] + 1:
            joined[-1][1] = max(joined[-1][1], end)
        else:
            joined.append([start, end])
    return joined


def seconds_in(spans: Iterable[Span]) -> int:
    return sum(end - start for start, end in union(spans))
