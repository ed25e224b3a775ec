"""Samples scalable containers, asks core/lending.py for their loans, and has them carried out."""

from __future__ import annotations

import logging
from typing import Callable, NamedTuple

from ..base.paths import NodePaths
from ..core import lending
from ..core.events import Event, Lend
from ..core.state import State
from ..engine.reconciler import Outcome
from ..node.cgroup.polling import PollingController
from ..node.host.cpu import CpuTimes, read_cpu_times

log = logging.getLogger("cpuburst")

# After a refused write; on cgroup v1 a parent's quota can forbid a raise for good.
_RETRY_AFTER_S = 30.0
# With more scalable containers, a second look in each period would cost more than it is worth.
_MOST_TO_WATCH_FOR_SPIKES = 64
# While nobody has or wants a loan, the node's load is not worth a look at every tick.
_CALM_NODE_SAMPLE_S = 0.45


class _Scalable(NamedTuple):
    uid: str
    cgroups: tuple[str, ...]
    pod_cgroup: str | None
    period_us: int
    terms: lending.Terms


class Scaler:
    def __init__(
        self, paths: NodePaths, reader: PollingController, handle: Callable[[Event], Outcome]
    ) -> None:
        self._paths = paths
        self._handle = handle
        self._reader = reader
        self._state = State({})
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
        self._last_spike_check: tuple[float, dict[str, int]] = (0, {})
        self.threshold_percent = 50.0

    @property
    def is_needed(self) -> bool:
        return bool(self._scalable)

    @property
    def watches_for_spikes(self) -> bool:
        return 0 < len(self._scalable) <= _MOST_TO_WATCH_FOR_SPIKES and self._load.open

    def sees_spike(self, now: float) -> bool:
        """Whether a container without a loan has used more than its limit since the last call."""
        (then, before), usage, is_over = self._last_spike_check, {}, False
        for key, scalable in self._scalable.items():
            if key not in self._borrowers and (activity := self._reader.activity(scalable.cgroups[0])):
                usage[key] = activity[0]
                used = (usage[key] - before.get(key, usage[key])) / 1e6
                is_over |= used > scalable.terms.base * (now - then)
        self._last_spike_check = now, usage
        return is_over

    def follow(self, state: State) -> None:
        self._state = state
        self._scalable = {}
        for uid, pod in state.pods.items():
            for key, grant in pod.grants.items():
                if grant.max_quota_percent > 100:
                    base = grant.limit_us / grant.period_us
                    terms = lending.Terms(base, base * grant.max_quota_percent / 100, grant.budget_s)
                    self._scalable[key] = _Scalable(uid, grant.cgroups, pod.cgroup, grant.period_us, terms)
        self._borrowers = {key: state for key, state in self._borrowers.items() if key in self._scalable}
        self._in_debt = {uid for uid, pod in state.pods.items() if pod.lent_us}
        self._refused_until = {uid: until for uid, until in self._refused_until.items() if uid in state.pods}
        if not self._scalable:
            self._sampled_at = self._node_sample = None
            self._activity, self._load = {}, lending.NodeLoad()

    def tick(self, now: float) -> None:
        if not self._scalable:
            return
        had_borrowers = bool(self._borrowers)
        borrowed = self._observe_containers(now)
        is_calm = not (had_borrowers or self._borrowers or self._in_debt)
        if is_calm and self._node_sample and now - self._node_sample[0] < _CALM_NODE_SAMPLE_S:
            return
        cpus = self._observe_node(now, borrowed)
        pods = self._state.pods
        eligible = {}
        for key, borrower in self._borrowers.items():
            uid = self._scalable[key].uid
            if pods[uid].is_resizing(now) or now < self._refused_until.get(uid, 0):
                self._borrowers[key] = borrower._replace(lent=0)
            else:
                eligible[key] = borrower
        terms = {key: self._scalable[key].terms for key in eligible}
        for key, lent in lending.lend(eligible, terms, self._load, cpus).items():
            self._borrowers[key] = self._borrowers[key]._replace(lent=lent)
        self._carry_out(now)

    def _observe_containers(self, now: float) -> float:
        """Returns the core-seconds that were borrowed since the last tick."""
        before, self._activity = self._activity, {}
        previous, self._sampled_at = self._sampled_at, now
        seconds, borrowed = 0 if previous is None else now - previous, 0.0
        for key, scalable in self._scalable.items():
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
        times = read_cpu_times(self._paths)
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

    def _carry_out(self, now: float) -> None:
        loans: dict[str, dict[str, int]] = {uid: {} for uid in self._in_debt}
        for key, borrower in self._borrowers.items():
            scalable = self._scalable[key]
            if lent_us := round(borrower.lent * scalable.period_us):
                loans.setdefault(scalable.uid, {})[key] = lent_us
        changed = {uid: each for uid, each in loans.items() if each != self._state.pods[uid].lent_us}
        if not changed:
            return
        outcome = self._handle(Lend(changed))
        for uid in changed.keys() & outcome.state.pods.keys():
            if changed[uid] and outcome.state.pods[uid].failures and not outcome.unsaved:
                self._refused_until[uid] = now + _RETRY_AFTER_S
