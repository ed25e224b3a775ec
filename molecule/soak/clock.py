"""The guest's time without a round trip, which on a busy guest would delay the schedule."""

from __future__ import annotations

import time

from lab.node import Node

PRINT_TIME = "date +%s.%N"


class GuestClock:
    def __init__(self, node: Node) -> None:
        self._node = node
        self.synchronize()

    def synchronize(self) -> None:
        # The answer is always late, so the largest offset is the truest.
        self._offset = max(float(self._node.sh(PRINT_TIME)) - time.monotonic() for _ in range(3))

    def now(self) -> float:
        return time.monotonic() + self._offset
