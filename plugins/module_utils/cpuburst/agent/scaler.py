"""Samples scalable containers, asks the controller, and has the writer carry out its loans."""

from __future__ import annotations

import logging
from typing import NamedTuple

from ..core import lending
from ..node.cgroup.polling import PollingController
from ..node.host.cpu import CpuTimes, read_cpu_times
from ..reconcile.node import Node
from ..reconcile.record import Record
from ..right_of_way import giving_way

log = logging.getLogger("cpuburst")

# After a refused write; on cgroup v1 a parent's quota can forbid a raise for good.
_RETRY_AFTER_S = 30.0
# With more scalable containers, a second look in each period would cost more than it is worth.
_MOST_TO_GLANCE_AT = 64
# While nobody has or wants a loan, the node's load is not worth a look at every tick.
_CALM_NODE_SAMPLE_S = 0.45


class _Scalable(NamedTuple):
    uid: str
    cgroups: list[str]
    pod_cgroup: str | None
    period_us: int
    terms: lending.Terms


class Scaler:
    def __init__(self, node: Node, reader: PollingController) -> None:
        self._node = node
        self._reader = reader
        self._record: Record | None = None
        self._scalable: dict[str, _Scalable] = {}
        # Only those with a loan, a wish for one, or a budget to refill.
        self._borrowers: dict[str, lending.Borrower] = {}
        self._activity: dict[str, tuple[int, int] | None] = {}
        # Pods that have a loan in the record.
        self._in_debt: set[str] = set()
        self._refused_until: dict[str, float] = {}
        self._load = lending.NodeLoad()
        self._sampled_at: float | None = None
        self._node_sample: tuple[float, CpuTimes] | None = None
        self._glanced: tuple[float, dict[str, int]] = (0, {})
        self.threshold_percent = 50.0

    @property
    def is_needed(self) -> bool:
        return bool(self._scalable)

    @property
    def wants_glance(self) -> bool:
        return 0 < len(self._scalable) <= _MOST_TO_GLANCE_AT and self._load.open

    def glance(self, now: float) -> bool:
        """Whether a container without a loan has used more than its limit since the last glance."""
        (then, before), usage, is_over = self._glanced, {}, False
        for key, scalable in self._scalable.items():
            if key not in self._borrowers and (activity := self._reader.activity(scalable.cgroups[0])):
                usage[key] = activity[0]
                used = (usage[key] - before.get(key, usage[key])) / 1e6
                is_over |= used > scalable.terms.base * (now - then)
        self._glanced = now, usage
        return is_over

    def follow(self, record: Record) -> None:
        self._record = record
        self._scalable = {}
        for uid, pod in giving_way(record["pods"].items()):
            for key, grant in pod["grants"].items():
                if grant["max_quota_percent"] > 100:
                    base = grant["limit_us"] / grant["period_us"]
                    terms = lending.Terms(base, base * grant["max_quota_percent"] / 100, grant["budget_s"])
                    self._scalable[key] = _Scalable(
                        uid, grant["cgroups"], pod["cgroup"], grant["period_us"], terms
                    )
        self._borrowers = {key: state for key, state in self._borrowers.items() if key in self._scalable}
        self._in_debt = {uid for uid, pod in record["pods"].items() if pod["lent_us"]}
        self._refused_until = {
            uid: until for uid, until in self._refused_until.items() if uid in record["pods"]
        }
        if not self._scalable:
            self._sampled_at = self._node_sample = None
            self._activity, self._load = {}, lending.NodeLoad()

    def tick(self, now: float) -> None:
        if self._record is None or not self._scalable:
            return
        had_borrowers = bool(self._borrowers)
        borrowed = self._observe_containers(now)
        is_calm = not (had_borrowers or self._borrowers or self._in_debt)
        if is_calm and self._node_sample and now - self._node_sample[0] < _CALM_NODE_SAMPLE_S:
            return
        cpus = self._observe_node(now, borrowed)
        pods = self._record["pods"]
        eligible = {}
        for key, borrower in self._borrowers.items():
            uid = self._scalable[key].uid
            if now < max(pods[uid]["resizing_until"], self._refused_until.get(uid, 0)):
                self._borrowers[key] = borrower._replace(lent=0)
            else:
                eligible[key] = borrower
        terms = {key: self._scalable[key].terms for key in eligible}
        for key, lent in lending.lend(eligible, terms, self._load, cpus).items():
            self._borrowers[key] = self._borrowers[key]._replace(lent=lent)
        self._carry_out(self._record, now)

    def _observe_containers(self, now: float) -> float:
        """Returns the core-seconds that were borrowed since the last tick."""
        before, self._activity = self._activity, {}
        previous, self._sampled_at = self._sampled_at, now
        seconds, borrowed = 0 if previous is None else now - previous, 0.0
        for key, scalable in giving_way(self._scalable.items()):
            used, throttled = self._usage(scalable, before, seconds)
            wants_more = throttled or used > scalable.terms.base * seconds
            if seconds > 0 and (wants_more or key in self._borrowers):
                borrower = self._borrowers.pop(key, lending.Borrower())
                sample = lending.Sample(seconds, used, throttled)
                borrowed += lending.borrowed(borrower, scalable.terms, sample)
                borrower = lending.observe_borrower(borrower, scalable.terms, sample)
                if wants_more or borrower.lent or borrower.spent:
                    self._borrowers[key] = borrower
        return borrowed

    def _observe_node(self, now: float, borrowed: float) -> int:
        """Returns the number of CPUs."""
        times = read_cpu_times(self._node.paths)
        if times is None:
            log.warning("/proc/stat cannot be read, so no quota is raised")
            self._load = lending.NodeLoad()
            return 0
        previous, self._node_sample = self._node_sample, (now, times)
        if previous and (seconds := now - previous[0]) > 0:
            busy_share = (times.busy - previous[1].busy) / max(times.total - previous[1].total, 1)
            threshold = times.cpus * self.threshold_percent / 100
            used = busy_share * times.cpus * seconds - borrowed
            self._load = lending.observe_node(self._load, seconds, used, threshold)
        return times.cpus

    def _usage(
        self, scalable: _Scalable, before: dict[str, tuple[int, int] | None], seconds: float
    ) -> tuple[float, bool]:
        """Core-seconds since the last tick, and whether it was throttled."""
        used, throttled = 0.0, False
        for cgroup in scalable.cgroups:
            old = before.get(cgroup)
            new = self._activity[cgroup] = self._reader.activity(cgroup)
            if old and new:
                used = used or max(new[0] - old[0], 0) / 1e6
                throttled = throttled or new[1] > old[1]
        # The pod's level can throttle a container while the container's own counter stands still.
        if used > scalable.terms.base * seconds / 2 and (pod := scalable.pod_cgroup):
            old = before.get(pod)
            new = self._activity[pod] = self._activity.get(pod) or self._reader.activity(pod)
            throttled = throttled or bool(old and new and new[1] > old[1])
        return used, throttled

    def _carry_out(self, record: Record, now: float) -> None:
        loans: dict[str, dict[str, int]] = {uid: {} for uid in self._in_debt}
        for key, borrower in self._borrowers.items():
            scalable = self._scalable[key]
            if lent_us := round(borrower.lent * scalable.period_us):
                loans.setdefault(scalable.uid, {})[key] = lent_us
        changed = [uid for uid, pod_loans in loans.items() if pod_loans != record["pods"][uid]["lent_us"]]
        if not changed:
            return
        with self._node.records.locked_or_not(0.5, changed) as transaction:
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
