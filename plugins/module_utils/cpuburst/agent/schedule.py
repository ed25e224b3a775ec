"""When the agent's periodic work is due."""

from __future__ import annotations

import math


class Every:
    """Due at the multiples of a period, so that parts with related periods share their wake-ups."""

    def __init__(self) -> None:
        self._done_at: float | None = None

    def is_due(self, now: float, period_s: float) -> bool:
        """True once for each multiple. The period may change between calls."""
        if now < self.next_at(period_s):
            return False
        self._done_at = now
        return True

    def next_at(self, period_s: float) -> float:
        return -math.inf if self._done_at is None else (self._done_at // period_s + 1) * period_s
