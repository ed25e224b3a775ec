"""What the containers that may borrow, and the node, have used since the last look."""

from __future__ import annotations

import logging
from typing import NamedTuple

from ..core.lending.borrower import Terms
from ..core.lending.node_load import NodeSample, Use
from ..core.state import Grant
from ..node.cgroup.polling import PollingController
from ..node.host.cpu import CpuTimes, read_cpu_times
from ..node.observer import Observer

log = logging.getLogger("cpuburst")


class Scalable(NamedTuple):
    """A container that may borrow."""

    uid: str
    pod_cgroup: str | None
    grant: Grant
    terms: Terms
    top_ups_fail: bool

    @property
    def key(self) -> tuple[str, str]:
        """Of its account."""
        return self.uid, self.grant.name


class ContainerUsage:
    def __init__(self, reader: PollingController) -> None:
        self._reader = reader
        self._before: dict[str, tuple[int, int] | None] = {}
        self._latest: dict[str, tuple[int, int] | None] = {}
        self._at: float | None = None
        self.seconds = 0.0

    def begin(self, now: float) -> None:
        """A new round of looks."""
        self._before, self._latest = self._latest, {}
        self.seconds, self._at = 0 if self._at is None else now - self._at, now

    def of(self, container: Scalable) -> tuple[float, bool]:
        """CPU seconds since the last round, and whether it was throttled."""
        used, throttled = 0.0, False
        for cgroup in container.grant.cgroups:
            old = self._before.get(cgroup)
            new = self._latest[cgroup] = self._reader.activity(cgroup)
            if old and new:
                used = used or max(new[0] - old[0], 0) / 1e6
                throttled = throttled or new[1] > old[1]
        # The pod's level can throttle a container while the container's own counter stands still.
        if used > container.terms.limit * self.seconds / 2 and (pod := container.pod_cgroup):
            old = self._before.get(pod)
            new = self._latest[pod] = self._latest.get(pod) or self._reader.activity(pod)
            throttled = throttled or bool(old and new and new[1] > old[1])
        return used, throttled


class NodeUsage:
    def __init__(self, observer: Observer) -> None:
        self._observer = observer
        self._last: tuple[frozenset[int] | None, CpuTimes, CpuTimes] | None = None
        self.sampled_at = float("-inf")

    def sample(self, now: float, borrowed_s: float) -> NodeSample | None:
        """None where there is nothing to compare with, so that the node's load is unknown."""
        pools = self._observer.cpu_manager_file.read()
        shared_cpus = pools.shared if pools else None
        whole = read_cpu_times(self._observer.paths)
        shared = read_cpu_times(self._observer.paths, shared_cpus) if pools else whole
        last, seconds = self._last, now - self.sampled_at
        self._last, self.sampled_at = (shared_cpus, whole, shared) if whole and shared else None, now
        if not (whole and shared):
            log.warning("/proc/stat cannot be read, so nothing is lent")
        if not (whole and shared and last):
            return None
        busy = whole.busy_cpus_since(last[1])
        # Just after kubelet has changed the pool, we assume the worst.
        shared_busy = shared.busy_cpus_since(last[2]) if shared_cpus == last[0] else min(busy, shared.cpus)
        return NodeSample(
            seconds,
            Use(whole.cpus, busy * seconds - borrowed_s),
            Use(shared.cpus, shared_busy * seconds - borrowed_s),
        )
