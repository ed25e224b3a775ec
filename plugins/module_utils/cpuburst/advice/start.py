"""Tells a container's start from the rest of its life. Pure. docs/advice.md explains the evidence."""

from __future__ import annotations

import re
from typing import NamedTuple

from .trace import Trace

# No start is taken to last longer.
YOUNG_S = 300
# A shorter wait is not worth a rule.
_LEAST_THROTTLED_S = 5
# A start has ended once the container has stayed within its limit for this long.
_CALM_S = 5
# In a start, at least this share of the periods is throttled. Spikes have gaps.
_DENSE = 0.5


class Start(NamedTuple):
    # From the container's first instruction. None where its counters cannot tell when it was throttled.
    length_s: float | None
    throttled_s: float
    cpus_wanted: float
    # The slots of the trace that belong to it.
    slots: int


def find_start(trace: Trace, limit_us: int, age_s: float | None, has_ended: bool) -> Start | None:
    """A throttled start that is over. `age_s` is the container's age when the trace began."""
    if age_s is None:
        return None
    slot_s = trace.slot_us / 1e6
    calm = re.search(b"\0{%d}" % max(round(_CALM_S / slot_s), 1), trace.held)
    if not calm and not has_ended:
        return None
    slots = calm.start() if calm else len(trace.held)
    rest = trace.after(slots)
    periods, waited_us = trace.lost_periods - rest.lost_periods, trace.waited_us - rest.waited_us
    # A throttled period uses a whole quota. If they did not, the limit was lower then.
    if trace.earlier.used_us >= 0.9 * trace.earlier.periods * limit_us:
        periods, waited_us = periods + trace.earlier.periods, waited_us + trace.earlier.waited_us
    throttled_s, end_s = periods * trace.period_us / 1e6, age_s + slots * slot_s
    if not _LEAST_THROTTLED_S <= throttled_s <= YOUNG_S:
        return None
    cpus = (limit_us + waited_us / periods) / trace.period_us
    if end_s <= YOUNG_S and throttled_s >= _DENSE * end_s:
        return Start(end_s, throttled_s, cpus, slots)
    # Counters that stand still now. Had they moved, the same load could explain the past.
    return None if trace.lost_periods else Start(None, throttled_s, cpus, 0)
