"""A model of Koordinator's CPU burst loop with the policy `auto` and no time budget. It is not Koordinator.

Two choices favour it. Burst is 100% of the limit, as mainline kernels refuse its default of 1000%.
And it reads counters at the moment it decides, where koordlet reads what a collector stored earlier.
"""

from __future__ import annotations

from collections import deque
from pathlib import Path

from benchmarks.rivals.cgroup import read_quota, throttled_periods

INTERVAL_S = 1
CEILING = 3
STEP_UP, STEP_DOWN = 1.2, 0.8
NODE_THRESHOLD = 0.5
NODE_COOLING = 0.9 * NODE_THRESHOLD
NODE_WINDOW_TICKS = 5


def next_quota(quota: int, limit: int, throttled: bool, node_load: float) -> int:
    """Quiet alone never lowers the quota; only a busy node does."""
    if node_load >= NODE_THRESHOLD:
        return max(int(quota * STEP_DOWN), limit)
    if throttled and node_load < NODE_COOLING:
        return min(int(quota * STEP_UP), CEILING * limit)
    return quota


class KoordinatorModel:
    """Controls a pod that has one container."""

    def __init__(self, container: Path) -> None:
        self._container, self._pod = container, container.parent
        self._limit = read_quota(container)
        self._throttled = throttled_periods(container)
        self._node_times: deque[tuple[int, int]] = deque(maxlen=NODE_WINDOW_TICKS + 1)

    def tick(self, node_busy: int, node_total: int) -> None:
        self._node_times.append((node_busy, node_total))
        busy_then, total_then = self._node_times[0]
        node_load = (node_busy - busy_then) / max(node_total - total_then, 1)
        before, self._throttled = self._throttled, throttled_periods(self._container)
        quota = read_quota(self._container)
        wanted = next_quota(quota, self._limit, self._throttled > before, node_load)
        levels = (self._pod, self._container) if wanted > quota else (self._container, self._pod)
        for level in levels:
            if wanted != quota:
                (level / "cpu.max").write_text(str(wanted))
            if int((level / "cpu.max.burst").read_text()) != self._limit:
                (level / "cpu.max.burst").write_text(str(self._limit))
