"""Samples scalable containers, asks the controller, and has the writer carry out its loans."""

from __future__ import annotations

import contextlib
import logging
from typing import NamedTuple

from ..cgroup.controller import Counters, CpuController
from ..host.cpu import CpuTimes, read_cpu_times
from ..reconcile.node import Node
from ..reconcile.record import Record
from . import control

log = logging.getLogger("cpuburst")

# After a refused write; on cgroup v1 a parent's quota can forbid a raise for good.
_RETRY_AFTER_S = 30.0


class _Scalable(NamedTuple):
    uid: str
    cgroups: list[str]
    pod_cgroup: str | None
    period_us: int
    terms: control.Terms


class Scaler:
    def __init__(self, node: Node, reader: CpuController) -> None:
        self._node = node
        self._reader = reader
        self._record: Record | None = None
        self._scalable: dict[str, _Scalable] = {}
        self._borrowers: dict[str, control.Borrower] = {}
        self._counters: dict[str, Counters | None] = {}
        self._refused_until: dict[str, float] = {}
        self._load = control.NodeLoad()
        self._previous: tuple[float, CpuTimes] | None = None
        self.threshold_percent = 50.0

    @property
    def is_needed(self) -> bool:
        return bool(self._scalable)

    def follow(self, record: Record) -> None:
        self._record = record
        self._scalable = {}
        for uid, pod in record["pods"].items():
            for key, grant in pod["grants"].items():
                if grant["max_quota_percent"] > 100:
                    base = grant["limit_us"] / grant["period_us"]
                    terms = control.Terms(base, base * grant["max_quota_percent"] / 100, grant["budget_s"])
                    self._scalable[key] = _Scalable(
                        uid, grant["cgroups"], pod["cgroup"], grant["period_us"], terms
                    )
        self._borrowers = {key: self._borrowers.get(key, control.Borrower()) for key in self._scalable}
        self._refused_until = {
            uid: until for uid, until in self._refused_until.items() if uid in record["pods"]
        }
        if not self._scalable:
            self._previous, self._counters, self._load = None, {}, control.NodeLoad()

    def tick(self, now: float) -> None:
        if self._record is None or not self._scalable:
            return
        times = read_cpu_times(self._node.paths)
        if times is None:
            log.warning("/proc/stat cannot be read, so no quota is raised")
            self._load = control.NodeLoad()
        else:
            self._observe(now, times)
        pods = self._record["pods"]
        eligible = {}
        for key, scalable in self._scalable.items():
            if now < max(pods[scalable.uid]["resizing_until"], self._refused_until.get(scalable.uid, 0)):
                self._borrowers[key] = self._borrowers[key]._replace(lent=0)
            else:
                eligible[key] = self._borrowers[key]
        terms = {key: scalable.terms for key, scalable in self._scalable.items()}
        for key, lent in control.lend(eligible, terms, self._load, times.cpus if times else 0).items():
            self._borrowers[key] = self._borrowers[key]._replace(lent=lent)
        self._carry_out(self._record, now)

    def _observe(self, now: float, times: CpuTimes) -> None:
        before, self._counters = self._counters, {}
        for scalable in self._scalable.values():
            for cgroup in (*scalable.cgroups, scalable.pod_cgroup):
                if cgroup and cgroup not in self._counters:
                    # One that cannot be read seems quiet, and holds up no other.
                    with contextlib.suppress(OSError):
                        self._counters[cgroup] = self._reader.counters(cgroup)
        previous, self._previous = self._previous, (now, times)
        if previous is None or now <= previous[0]:
            return
        seconds, borrowed = now - previous[0], 0.0
        for key, scalable in self._scalable.items():
            borrower = self._borrowers[key]
            sample = self._sample(scalable, before, seconds)
            borrowed += control.borrowed(borrower, scalable.terms, sample)
            self._borrowers[key] = control.observe_borrower(borrower, scalable.terms, sample)
        busy_share = (times.busy - previous[1].busy) / max(times.total - previous[1].total, 1)
        threshold = times.cpus * self.threshold_percent / 100
        used = busy_share * times.cpus * seconds - borrowed
        self._load = control.observe_node(self._load, seconds, used, threshold)

    def _sample(
        self, scalable: _Scalable, before: dict[str, Counters | None], seconds: float
    ) -> control.Sample:
        def grew(cgroup: str | None, counter: str) -> int:
            old, new = before.get(cgroup or ""), self._counters.get(cgroup or "")
            return max((getattr(new, counter) or 0) - (getattr(old, counter) or 0), 0) if old and new else 0

        used = grew(scalable.cgroups[0], "usage_us") / 1e6
        throttled = any(grew(cgroup, "throttled_periods") for cgroup in scalable.cgroups)
        # The pod's level can throttle a container while the container's own counter stands still.
        is_busy = used > scalable.terms.base * seconds / 2
        return control.Sample(
            seconds, used, throttled or (is_busy and grew(scalable.pod_cgroup, "throttled_periods") > 0)
        )

    def _carry_out(self, record: Record, now: float) -> None:
        loans: dict[str, dict[str, int]] = {}
        for key, scalable in self._scalable.items():
            pod_loans = loans.setdefault(scalable.uid, {})
            if lent_us := round(self._borrowers[key].lent * scalable.period_us):
                pod_loans[key] = lent_us
        changed = [uid for uid, pod_loans in loans.items() if pod_loans != record["pods"][uid]["lent_us"]]
        if not changed:
            return
        with self._node.records.locked_or_not(0.5) as transaction:
            pods = transaction.record["pods"]
            for uid in changed:
                if uid in pods:
                    pods[uid]["lent_us"] = {
                        k: lent for k, lent in loans[uid].items() if k in pods[uid]["grants"]
                    }
            self._node.writer.settle(transaction, changed, may_raise=True)
            for uid in changed:
                if uid in pods and pods[uid]["failures"] and loans[uid] and not transaction.error:
                    self._refused_until[uid] = now + _RETRY_AFTER_S
