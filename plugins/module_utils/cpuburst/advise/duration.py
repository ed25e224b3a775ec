"""How long to sample, as people write it."""

from __future__ import annotations

import re

from ..util.errors import BadInput
from ..util.text import quoted

SHORTEST_S, LONGEST_S = 5, 30 * 60

_SECONDS = {"": 1, "s": 1, "sec": 1, "m": 60, "min": 60, "h": 3600}


def parse_duration(value: object, place: str) -> int:
    found = re.fullmatch(r"([0-9]{1,9}(?:\.[0-9]{1,9})?)\s*([a-z]*)", str(value).strip().lower())
    if not found or found[2] not in _SECONDS:
        raise BadInput(place, f"{quoted(value)} is not a time like 60s or 5m")
    seconds = round(float(found[1]) * _SECONDS[found[2]])
    if not SHORTEST_S <= seconds <= LONGEST_S:
        raise BadInput(place, f"{quoted(value)} is not between {SHORTEST_S}s and {LONGEST_S // 60}m")
    return seconds
