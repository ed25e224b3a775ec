"""The lender's I/O: it takes the samples for a step, and carries out what the step returns."""

from __future__ import annotations

import logging
import math
from collections.abc import Container, Mapping

from ..node.cgroup.polling import PollingController
from ..node.host.container_processes import sizes_itself
from ..node.host.cpu import CpuTimes, read_cpu_times
from ..node.observer import Observer
from ..policy.schema import Policy
from ..reconcile.events import Lend
from ..reconcile.findings import Finding
from ..reconcile.model import State
from ..reconcile.reconciler import BRIEF_WAIT_S, Reconciler
from ..reconcile.wording import sentence
from .accounts import Ledger, without_loan
from .borrowers import cgroups_to_inspect, follow, is_in_first_minute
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
from .step import Step, is_round_due, step
from .top_ups import TopUps, cgroups_of

log = logging.getLogger("cpuburst")

_SAVE_EVERY_S = 1.0
# While nobody has or wants a loan, the node's load is not worth a look in every round.
_CALM_NODE_SAMPLE_S = 0.45
# A container that uses less of its limit is hardly ever throttled, so that is not worth a read at every look.
_CALM, _CALM_READ_EVERY_S = 0.1, 1.0
# A spike has begun once use is this share of a quota ahead of the limit.
_SPIKE_AHEAD = 1 / 3
_PROCESSES_HOLD_S = 30.0


class Lender:
    """For one thread."""

    def __init__(self, reconciler: Reconciler, reader: PollingController) -> None:
        self._reconciler, self._reader = reconciler, reader
        self._paths, self._clock = reconciler.observer.paths, reconciler.observer.clock
        accounts, closed = read_ledger(self._paths)
        self._lending = Lending(Ledger({key: without_loan(each) for key, each in accounts.items()}, closed))
        self._since_round, self._since_step, self._glances = (
            _Counters(reader),
            _Counters(reader),
            _Glances(reader),
        )
        # By borrower: until when that is known, and whether it sizes itself.
        self._processes: dict[str, tuple[float, bool]] = {}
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
            self._since_step.add(key, result.lending.borrowers[key])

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
        usage, node, spiking = {}, None, self._glances.spiking(lending, now)
        if is_round_due(lending, now):
            usage = self._since_round.busy(lending.borrowers, lending.demands, now)
            if usage or now - self._node.read_at >= _CALM_NODE_SAMPLE_S:
                node = self._node.usage(self._reconciler.observer, now)
        elif not (has_new_terms or spiking):
            return Samples(None, metered, self._topped_up)
        return Samples(
            self._with_eligibility(RoundSamples(usage, node, spiking), lending, now), metered, self._topped_up
        )

    def _with_eligibility(self, samples: RoundSamples, lending: Lending, now: float) -> RoundSamples:
        if not (candidates := {*samples.usage, *samples.spiking, *lending.demands}):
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
            sizing_themselves=[key for key in bandwidths if self._sizes_itself(key, lending, now)],
            is_disabled=paths.is_lending_disabled() or paths.is_disabled(),
            has_own_cpus=pools.owners if pools else (),
        )

    def _sizes_itself(self, key: str, lending: Lending, now: float) -> bool:
        grant = lending.borrowers[key].grant
        if grant.lend_by != "auto":
            return False
        if now >= self._processes.get(key, (now, False))[0]:
            answer = sizes_itself(self._paths, [f"{self._reader.mount}/{each}" for each in grant.cgroups])
            # In the first minute, a script may not yet have started the real program.
            holds_s = 0 if is_in_first_minute(key, lending, now) and not answer else _PROCESSES_HOLD_S
            known = {other: each for other, each in self._processes.items() if now < each[0]}
            self._processes = known | {key: (now + holds_s, answer)}
        return self._processes[key][1]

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


class _UsageReader:
    """It runs many times a second over every borrower, so it is most of what lending costs."""

    def __init__(self, reader: PollingController) -> None:
        self._reader = reader
        self._borrowers: Mapping[str, Borrower] = {}
        self._cgroups: list[str] = []

    def read(self, borrowers: Mapping[str, Borrower]) -> dict[str, int | None]:
        if borrowers is not self._borrowers:
            self._borrowers, self._cgroups = borrowers, [each.grant.cgroups[0] for each in borrowers.values()]
        return dict(zip(borrowers, self._reader.usages_us(self._cgroups)))


class _Counters:
    """What borrowers have used between one look and the next."""

    def __init__(self, reader: PollingController) -> None:
        self._reader, self._usage = reader, _UsageReader(reader)
        self._used_us: dict[str, int | None] = {}  # By borrower.
        self._throttled: dict[str, dict[str, int]] = {}  # By borrower, then by cgroup: periods.
        self._read_at = math.inf

    def add(self, key: str, borrower: Borrower) -> None:
        """To the last look."""
        self._used_us |= self._usage.read({key: borrower})
        self._was_throttled(key, borrower.grant.cgroups)

    def busy(self, borrowers: Mapping[str, Borrower], also: Container[str], now: float) -> dict[str, Usage]:
        """Looks at all of them. Those well below their limit are left out, unless they are in `also`."""
        before, latest, seconds, busy = self._used_us, self._usage.read(borrowers), now - self._read_at, {}
        calm = _CALM if now // _CALM_READ_EVERY_S == self._read_at // _CALM_READ_EVERY_S else 0
        for key, new in latest.items():
            old = before.get(key)
            if new == old and key not in also:
                continue
            used = 0 if old is None or new is None else max(new - old, 0) / 1e6
            borrower = borrowers[key]
            allowed = borrower.terms.limit * seconds
            if old is not None and used < calm * allowed and key not in also:
                continue
            # The pod's level can throttle a container while the container's own counter stands still.
            throttled = self._was_throttled(
                key, borrower.levels if used > allowed / 2 else borrower.grant.cgroups
            )
            if throttled or used >= NEAR_LIMIT * allowed or key in also:
                busy[key] = Usage(seconds, used, throttled)
        if not calm:
            self._throttled = {key: each for key, each in self._throttled.items() if key in borrowers}
        self._used_us, self._read_at = latest, now
        return busy if seconds > 0 else {}

    def _was_throttled(self, key: str, cgroups: tuple[str, ...]) -> bool:
        before = self._throttled.get(key, {})
        latest = self._throttled[key] = {
            each: new[1] for each in cgroups if (new := self._reader.activity(each))
        }
        return any(periods > before.get(cgroup, periods) for cgroup, periods in latest.items())


class _Glances:
    """Sees a spike begin while quota and burst still carry it."""

    def __init__(self, reader: PollingController) -> None:
        self._usage = _UsageReader(reader)
        self._used_us: dict[str, int | None] = {}
        self._ahead_s: dict[str, float] = {}
        self._read_at = -math.inf

    def spiking(self, lending: Lending, now: float) -> dict[str, float]:
        """The CPUs that each such borrower uses."""
        if lending.watched and now - self._read_at < lending.glance_every_s - lending.interval_s * 0.9:
            return {}
        before, latest, seconds = self._used_us, self._usage.read(lending.watched), now - self._read_at
        spiking, ahead = {}, {}
        for key, new in latest.items():
            if new is None or (old := before.get(key)) is None or new == old:
                continue
            used, terms = (new - old) / 1e6, lending.watched[key].terms
            ahead[key] = max(self._ahead_s.get(key, 0) + used - terms.limit * seconds, 0)
            if ahead[key] >= _SPIKE_AHEAD * terms.quota_s:
                spiking[key] = used / seconds
        self._used_us, self._ahead_s, self._read_at = latest, ahead, now
        return spiking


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
