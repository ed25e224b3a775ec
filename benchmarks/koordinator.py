"""A model of Koordinator's CPU burst loop with the policy `auto` and no time budget. It is not Koordinator.

Three choices favour it. Burst is 100% of the limit, as mainline kernels refuse its default of 1000%. It reads
counters at the moment it decides, where koordlet reads what a collector stored earlier. And it starts with
the quota at its ceiling, as after many spikes on a quiet node.
"""

from __future__ import annotations

import contextlib
import threading
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

from benchmarks import load
from benchmarks.cgroups import CPUS
from benchmarks.node import Container

CEILING = 3
STEP_UP, STEP_DOWN = 1.2, 0.8
NODE_THRESHOLD = 0.5
NODE_COOLING = 0.9 * NODE_THRESHOLD
NODE_WINDOW_S = 5


def next_quota(quota: int, limit: int, throttled: bool, node_load: float) -> int:
    """Quiet alone never lowers the quota; only a busy node does."""
    if node_load >= NODE_THRESHOLD:
        return max(int(quota * STEP_DOWN), limit)
    if throttled and node_load < NODE_COOLING:
        return min(int(quota * STEP_UP), CEILING * limit)
    return quota


@contextlib.contextmanager
def controlling(containers: Sequence[Container]) -> Iterator[None]:
    """Each is the only container of its pod."""
    stop = threading.Event()
    with ThreadPoolExecutor(max(len(containers), 1)) as pool:
        loops = [pool.submit(_control, container, stop) for container in containers]
        try:
            yield
        finally:
            stop.set()
        for loop in loops:
            loop.result()


def _control(container: Container, stop: threading.Event) -> None:
    limit = container.cgroup.quota()
    quota, periods = CEILING * limit, container.cgroup.throttled_periods()
    container.set_quotas(quota)
    for level in (container.pod_cgroup, container.cgroup):
        level.set_burst(limit)
    meters = deque([load.meter(load.busy_s)], maxlen=NODE_WINDOW_S)
    while not stop.wait(1):
        before, periods = periods, container.cgroup.throttled_periods()
        wanted = next_quota(quota, limit, periods > before, meters[0]() / CPUS)
        meters.append(load.meter(load.busy_s))
        if wanted != quota:
            levels = [container.pod_cgroup, container.cgroup]
            for level in levels if wanted > quota else reversed(levels):
                level.set_quota(wanted)
            quota = wanted
