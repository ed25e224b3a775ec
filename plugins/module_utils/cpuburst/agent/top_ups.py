"""Delivers loans by top-ups, several times a period."""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping
from dataclasses import dataclass

from ..core.lending.borrower import Sample
from ..core.lending.meter import Allowance, Meter, is_due, measure, topped_up
from ..engine.reconciler import Reconciler
from ..node.cgroup.polling import PollingController
from ..policy.values import PRIORITIES, Burst
from .usage import ContainerUsage, Scalable

# For the whole node: at each write the kernel checks every cgroup, and locks every CPU's run queue.
MOST_WRITES_A_SECOND = 1000
_WRITES_SAVED_FOR_S = 0.05


@dataclass
class _Delivery:
    container: Scalable
    allowance: Allowance
    meter: Meter
    turn: int = 0  # When writes are short, whoever was served longest ago comes first.


class TopUps:
    def __init__(self, reconciler: Reconciler, reader: PollingController) -> None:
        self._reconciler, self._reader = reconciler, reader
        self._usage = ContainerUsage(reader)
        self._deliveries: dict[str, _Delivery] = {}
        self._writes_left = 0.0
        self._turns = itertools.count(1)
        self.interval_s = math.inf
        # Containers that had to go without a top-up, as the node had no writes left.
        self.short: set[str] = set()

    @property
    def failed(self) -> list[str]:
        """Containers for which top-ups do nothing."""
        return [key for key, delivery in self._deliveries.items() if delivery.meter.has_failed]

    def lend(self, loans: Mapping[str, tuple[Scalable, float]]) -> None:
        """These loans, in CPUs by container id, and no others."""
        before, self._deliveries = self._deliveries, {}
        for key, (container, cpus) in loans.items():
            delivery = self._deliveries[key] = before.get(key) or self._new_delivery(container, cpus)
            if container is not delivery.container or cpus != delivery.allowance.loan:
                delivery.container, delivery.allowance = container, _allowance(container, cpus)
        self.interval_s = min(
            (each.allowance.interval_s for each in self._deliveries.values()), default=math.inf
        )

    def _new_delivery(self, container: Scalable, cpus: float) -> _Delivery:
        found, _unreadable = self._reconciler.observer.bandwidths(container.grant.cgroups)
        meter = Meter(has_failed=any(live.burst_us is None for live in found.values()))
        return _Delivery(container, _allowance(container, cpus), meter)

    def tick(self, now: float) -> None:
        self._usage.begin(now)
        earned = MOST_WRITES_A_SECOND * self._usage.seconds
        self._writes_left = min(self._writes_left + earned, MOST_WRITES_A_SECOND * _WRITES_SAVED_FOR_S)
        due = []
        for key, delivery in self._deliveries.items():
            sample = Sample(self._usage.seconds, *self._usage.of(delivery.container))
            delivery.meter = measure(delivery.meter, delivery.allowance, sample)
            if is_due(delivery.meter, delivery.allowance):
                due.append((-PRIORITIES.index(delivery.container.grant.priority), delivery.turn, key))
        if due:
            self._top_up([key for _priority, _turn, key in sorted(due)])

    def _top_up(self, keys: list[str]) -> None:
        cgroups: dict[str, None] = {}
        served = []
        for key in keys:
            container = self._deliveries[key].container
            levels = dict.fromkeys(filter(None, (container.pod_cgroup, *container.grant.cgroups)))
            if len(cgroups | levels) > self._writes_left:
                self.short.add(key)
            else:
                cgroups |= levels
                served.append(self._deliveries[key])
        if served and self._reconciler.top_up(self._reader, cgroups):
            self._writes_left -= len(cgroups)
            for delivery in served:
                delivery.meter, delivery.turn = topped_up(delivery.meter), next(self._turns)


def _allowance(container: Scalable, cpus: float) -> Allowance:
    grant, terms = container.grant, container.terms
    burst_us = Burst(grant.burst_percent, grant.burst_time_us).of(grant.limit_us)
    return Allowance(terms.limit, cpus, terms.period_s, burst_us / 1e6)
