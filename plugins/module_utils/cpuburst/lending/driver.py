"""The lender's I/O: it takes the samples for a step, and carries out what the step returns."""

from __future__ import annotations

import logging
import math
from collections.abc import Container, Mapping

from ..node.cgroup.polling import PollingController
from ..node.host.cpu import CpuTimes, read_cpu_times
from ..node.observer import Observer
from ..policy.schema import Policy
from ..reconcile.events import Lend
from ..reconcile.findings import Finding
from ..reconcile.model import State
from ..reconcile.reconciler import BRIEF_WAIT_S, Reconciler
from ..reconcile.wording import sentence
from .accounts import Ledger, without_loan
from .borrowers import cgroups_to_inspect, follow
from .ledger import read_ledger, write_ledger
from .model import (
    NEAR_LIMIT,
    UNKNOWN_USAGE,
    Borrower,
    CpuUse,
    Lending,
    NodeUsage,
    RoundSamples,
    Samples,
    Usage,
)
from .step import Step, is_round_due, is_spike_look_due, step
from .top_ups import TopUps, cgroups_of

log = logging.getLogger("cpuburst")

_SAVE_EVERY_S = 1.0
# While nobody has or wants a loan, the node's load is not worth a look in every round.
_CALM_NODE_SAMPLE_S = 0.45


class Lender:
    """For one thread."""

    def __init__(self, reconciler: Reconciler, reader: PollingController) -> None:
        self._reconciler, self._reader = reconciler, reader
        self._paths, self._clock = reconciler.observer.paths, reconciler.observer.clock
        accounts, closed = read_ledger(self._paths)
        self._lending = Lending(Ledger({key: without_loan(each) for key, each in accounts.items()}, closed))
        self._since_round, self._since_spike_look, self._since_step = (
            _Counters(reader) for _each in range(3)
        )
        self._node = _NodeCounters()
        self._topped_up: TopUps = {}
        self._saved: Ledger | None = None
        self._save_at = 0.0
        # Why the ledger on disk is out of date. Lending goes on from memory.
        self.unsaved: str | None = None

    def follow_policy(self, policy: Policy) -> None:
        self._lending = self._lending._replace(policy=policy, terms_end_at=-math.inf)

    def tick(self, now: float) -> float:
        """May be called at any time, and does what is due. Returns when to call it next, at the latest."""
        before, state = self._lending, self._reconciler.record.poll()
        samples = self._sample(follow(before, state, now), now)
        result = step(before, state, samples, now)
        # These first, as a raise may have to wait for the lock.
        is_written = result.top_ups and self._reconciler.top_up(self._reader, cgroups_of(result.top_ups))
        self._topped_up = result.top_ups if is_written else {}
        while result.raises and samples.round is not None:
            outcome = self._reconciler.handle(Lend(result.raises), BRIEF_WAIT_S)
            failed = [uid for uid, pod in outcome.state.pods.items() if pod.failures]
            if not (refused := {key for uid in failed for key in result.raises.get(uid, ())}):
                break
            samples = samples._replace(
                round=samples.round._replace(
                    refused_raises=samples.round.refused_raises | refused,
                    record_is_unsaved=bool(outcome.unsaved),
                )
            )
            result = step(before, self._reconciler.record.poll(), samples, now)
        self._keep(result)
        for key in result.lending.meters.keys() - before.meters.keys():
            self._since_step.add(result.lending.borrowers[key])

        if now >= self._save_at:
            self._save(now)
        wake_at = min(
            result.wake_at, math.inf if result.lending.ledger is self._saved else now + _SAVE_EVERY_S
        )
        # However long this took, the loop gets half of the interval for its other work.
        return max(wake_at, self._clock() + (wake_at - now) / 2)

    def close(self) -> None:
        """Ends every loan in the ledger. Taking the raises back is the reconciler's `Release`."""
        now = self._clock()
        self._keep(step(self._lending, State({}), Samples(RoundSamples()), now))
        self._save(now)

    def _sample(self, lending: Lending, now: float) -> Samples:
        has_new_terms = lending.borrowers is not self._lending.borrowers
        metered = self._since_step.busy(
            {key: lending.borrowers[key] for key in lending.meters}, lending.meters, now
        )
        usage, node = {}, None
        if is_round_due(lending, now) or (is_spike_look_due(lending, now) and self._sees_spike(lending, now)):
            usage = self._since_round.busy(lending.borrowers, lending.demands, now)
            if usage or now - self._node.read_at >= _CALM_NODE_SAMPLE_S:
                node = self._node.usage(self._reconciler.observer, now)
        elif not has_new_terms:
            return Samples(None, metered, self._topped_up)
        return Samples(
            self._with_eligibility(RoundSamples(usage, node), lending, now), metered, self._topped_up
        )

    def _sees_spike(self, lending: Lending, now: float) -> bool:
        """Whether a borrower that wanted nothing has used more than its limit."""
        active = {key for key, demand in lending.demands.items() if demand.is_active}
        calm = {key: each for key, each in lending.borrowers.items() if key not in active}
        busy = self._since_spike_look.busy(calm, (), now)
        return any(usage.used > calm[key].terms.limit * usage.seconds for key, usage in busy.items())

    def _with_eligibility(self, samples: RoundSamples, lending: Lending, now: float) -> RoundSamples:
        if not (candidates := samples.usage.keys() | lending.demands.keys()):
            return samples
        observer, bandwidths = self._reconciler.observer, {}
        for key in candidates:
            if key not in lending.inspections or now >= lending.inspections[key].holds_until:
                borrower = lending.borrowers[key]
                cgroups = cgroups_to_inspect(borrower, lending.state.pods[borrower.uid])
                bandwidths[key], _unreadable = observer.bandwidths(cgroups)
        paths, pools = observer.paths, observer.cpu_manager_file.read()
        return samples._replace(
            bandwidths=bandwidths,
            is_disabled=paths.is_lending_disabled() or paths.is_disabled(),
            has_own_cpus=pools.owners if pools else (),
        )

    def _keep(self, result: Step) -> None:
        self._lending = result.lending
        for line in result.lines:
            if isinstance(line, Finding):
                log.warning("%s", sentence(line))
            else:
                log.info("%s", line)

    def _save(self, now: float) -> None:
        ledger, paths = self._lending.ledger, self._paths
        self._save_at = now + _SAVE_EVERY_S
        try:
            if ledger is not self._saved and ledger != self._saved:
                write_ledger(paths, ledger)
            self._saved, self.unsaved = ledger, None
        except OSError as error:
            unsaved = f"{paths.ledger} cannot be written: {error.strerror}"
            if unsaved != self.unsaved:
                log.warning("%s", unsaved)
            self._saved, self.unsaved = None, unsaved


class _Counters:
    """What borrowers have used between one look and the next."""

    def __init__(self, reader: PollingController) -> None:
        self._reader = reader
        self._latest: dict[str, tuple[int, int] | None] = {}
        self._read_at = math.inf

    def add(self, borrower: Borrower) -> None:
        """To the last look."""
        self._latest |= {cgroup: self._reader.activity(cgroup) for cgroup in borrower.grant.cgroups}

    def busy(self, borrowers: Mapping[str, Borrower], also: Container[str], now: float) -> dict[str, Usage]:
        """Looks at all of them. Those well below their limit are left out, unless they are in `also`."""
        before, seconds, activity, busy = self._latest, now - self._read_at, self._reader.activity, {}
        latest: dict[str, tuple[int, int] | None] = {}
        for key, (_uid, pod, grant, terms) in borrowers.items():
            used, throttled = 0.0, False
            for cgroup in grant.cgroups:
                old = before.get(cgroup)
                new = latest[cgroup] = activity(cgroup)
                if old and new:
                    used = used or max(new[0] - old[0], 0) / 1e6
                    throttled = throttled or new[1] > old[1]
            # The pod's level can throttle a container while the container's own counter stands still.
            if used > terms.limit * seconds / 2 and pod:
                old = before.get(pod)
                new = latest[pod] = latest.get(pod) or activity(pod)
                throttled = throttled or bool(old and new and new[1] > old[1])
            if throttled or used >= NEAR_LIMIT * terms.limit * seconds or key in also:
                busy[key] = Usage(seconds, used, throttled)
        self._latest, self._read_at = latest, now
        return busy if seconds > 0 else {}


class _NodeCounters:
    def __init__(self) -> None:
        self._last: tuple[frozenset[int] | None, CpuTimes, CpuTimes] | None = None
        self.read_at = -math.inf

    def usage(self, observer: Observer, now: float) -> NodeUsage:
        pools = observer.cpu_manager_file.read()
        shared_cpus = pools.shared if pools else None
        whole = read_cpu_times(observer.paths)
        shared = read_cpu_times(observer.paths, shared_cpus) if pools else whole
        last, seconds = self._last, now - self.read_at
        self._last, self.read_at = (shared_cpus, whole, shared) if whole and shared else None, now
        if not (whole and shared):
            log.warning("/proc/stat cannot be read, so nothing is lent")
        if not (whole and shared and last):
            return UNKNOWN_USAGE
        busy = whole.busy_cpus_since(last[1])
        # Just after kubelet has changed the pool, we assume the worst.
        shared_busy = shared.busy_cpus_since(last[2]) if shared_cpus == last[0] else min(busy, shared.cpus)
        return NodeUsage(
            seconds, CpuUse(whole.cpus, busy * seconds), CpuUse(shared.cpus, shared_busy * seconds)
        )
