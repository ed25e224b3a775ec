"""The one place that takes the lock and changes anything: load, observe, step, save, write, report."""

from __future__ import annotations

import contextlib
import logging
import os
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Callable, NamedTuple

from ..node.cgroup.writer import perform
from ..node.observer import Observer
from ..node.policy_store import PolicyStore
from ..node.settings import load_settings
from ..util.errors import BadInput, LockBusy
from ..util.files import take_lock
from .events import Check, Event, Lend, Listed, Resized, Started, Wrote, may_raise
from .findings import Finding, failed_writes
from .grants import stale_pods
from .model import PodState, State
from .observation import Observation, Signals
from .record import Record
from .resize_hints import ResizeHints
from .step import Step, cgroups_to_observe, step
from .targets import is_repair
from .wording import sentence

if TYPE_CHECKING:
    from ..node.cgroup.polling import PollingController

log = logging.getLogger("cpuburst")

# Kubelet and the runtime write the same files, so one refusal proves nothing.
_ATTEMPTS = 3
# How long the agent waits for the lock, as the runtime may be waiting for the agent.
BRIEF_WAIT_S = 0.7


class Outcome(NamedTuple):
    state: State
    findings: list[Finding]
    unsaved: str | None = None  # Why the state was not saved.
    is_stale: bool = False  # Something changed after the runtime was asked, so another pass is due.


class Reconciler:
    def __init__(self, observer: Observer, policy_file: str | None = None) -> None:
        self.observer = observer
        self.policies = PolicyStore(observer.paths, policy_file)
        self.record = Record(observer.paths, observer.settings.only_reports)
        self.resize_hints = ResizeHints(observer.paths, observer.clock)
        self._switched_off = False
        self.unsaved: str | None = None  # Why the record lacks the last step.
        # Hears of each burst that a step has put right: the pod, the cgroup, and the value that was there.
        self.on_repair: Callable[[PodState, str, int], None] | None = None

    def follow_settings(self) -> None:
        """For a process that stays while the role changes them."""
        settings = load_settings(self.observer.paths)
        if settings != self.observer.settings:
            self.observer = self.observer.with_settings(settings)

    def onlooker(self) -> Reconciler:
        """For another thread, which only reads. The two share nothing."""
        trial = self.policies.path if self.policies.is_trial else None
        return Reconciler(self.observer.with_settings(self.observer.settings), trial)

    def switch_off(self) -> None:
        """For this process, even if no flag file could be written."""
        self._switched_off = True

    def is_off(self) -> bool:
        """Steps then do nothing but take back what an enforcing past has left."""
        settings = self.observer.settings
        # From the file, as the mode may have changed since this process began.
        with contextlib.suppress(BadInput):
            settings = load_settings(self.observer.paths)
        return self._switched_off or self.observer.paths.is_disabled() or settings.only_reports

    def handle(self, event: Event, wait_s: float = 10) -> Outcome:
        """Making room and undoing go ahead even without the lock, but then nothing is saved."""
        with contextlib.ExitStack() as stack:
            no_lock = None
            try:
                stack.enter_context(self._lock(wait_s))
            except (LockBusy, OSError):
                if isinstance(event, (Listed, Started, Resized)) and not self.is_off():
                    raise
                no_lock = "the lock is held by another writer"
            before = self.record.load()
            if isinstance(event, Listed) and not self.policies.is_in_force(event.policy):
                return Outcome(before, [], is_stale=True)
            outcome = self._report(before, event, self._converge(before, event, no_lock))
            unsaved = self.unsaved = no_lock or self._save(outcome.state)
            if unsaved:
                # Or the next step would start from the file, and put back a loan that has ended.
                self.record.remember(outcome.state)
            if not unsaved and isinstance(event, (Listed, Check)):
                outcome.findings.extend(self._keep_inputs())
            return outcome._replace(unsaved=unsaved)

    def top_up(self, controller: PollingController, cgroups: Iterable[str]) -> bool:
        """Never without the lock: we could put back a burst that another writer has just lowered."""
        with contextlib.suppress(LockBusy, OSError), self._lock(0):
            for cgroup in cgroups:
                controller.top_up(cgroup)
            return True
        return False

    def preview(self, state: State, listed: Listed) -> Step:
        """What an enforcing pass would do now, also in report mode. Changes nothing."""
        seen = self._observe(state, listed)
        signals = seen.signals._replace(disabled=self.observer.paths.is_disabled())
        return step(state, listed, seen._replace(signals=signals), self.observer.clock())

    @contextlib.contextmanager
    def _lock(self, wait_s: float) -> Iterator[None]:
        descriptor = take_lock(self.observer.paths.lock, wait_s)
        try:
            yield
        finally:
            os.close(descriptor)

    def _signals(self) -> Signals:
        allocations = self.observer.allocation_file.read() or {}
        return Signals(self.is_off(), allocations, self.resize_hints.announced())

    def _observe(self, state: State, event: Event) -> Observation:
        signals = self._signals()
        cgroups, unreadable = self.observer.bandwidths(cgroups_to_observe(state, event))
        may_lend = self.observer.agent_is_running() and not self.observer.paths.is_lending_disabled()
        return Observation(cgroups, unreadable, signals, may_lend, blind_spot=self.observer.blind_spot())

    def _converge(self, state: State, event: Event, no_lock: str | None) -> Outcome:
        findings: list[Finding] = []
        # Loans move quotas too often for the journal, which has their starts and ends from the agent.
        is_logged = not isinstance(event, Lend)
        for attempts_left in range(_ATTEMPTS, -1, -1):
            seen, now = self._observe(state, event), self.observer.clock()
            result = step(state, event, seen, now)
            if result.writes and (unsaved := no_lock or self._save(result.state)):
                result = step(state, event, seen._replace(unsaved=unsaved), now)
            before, state, uids = state, result.state, {write.pod_uid for write in result.writes}
            is_last = not (uids and attempts_left)
            findings += [finding for finding in result.findings if is_last or finding.pod_uid not in uids]
            if is_last:
                break
            event = Wrote(uids, self._write(before, result, seen, is_logged), may_raise(event))
        return Outcome(state, findings)

    def _write(self, before: State, result: Step, seen: Observation, is_logged: bool) -> dict[str, str]:
        """Returns the errors. A pod whose signals have changed is left to the next attempt."""
        errors: dict[str, str] = {}
        is_current: dict[str, bool] = {}
        for write in result.writes:
            uid = write.pod_uid
            if uid not in is_current:
                is_current[uid] = self._signals().of(uid) == seen.signals.of(uid)
            if not is_current[uid]:
                continue
            if error := perform(self.observer.controller, write, is_logged):
                errors.setdefault(write.cgroup, error)
            elif self.on_repair and is_repair(before.pods.get(uid), write):
                self.on_repair(before.pods[uid], write.cgroup, write.old_us)
        return errors

    def _save(self, state: State) -> str | None:
        try:
            self.record.save(state)
        except OSError as error:
            return f"{self.observer.paths.record} cannot be written: {error.strerror}"
        return None

    def _report(self, before: State, event: Event, outcome: Outcome) -> Outcome:
        """The journal gets each failure and each warning once."""
        for finding in outcome.findings:
            known = before.pods.get(finding.pod_uid)
            if finding.is_failure and not (known and finding in failed_writes(finding.pod_uid, known)):
                log.error("%s", sentence(finding))
        if not isinstance(event, Listed):
            return outcome
        findings = event.findings + outcome.findings
        warnings = {finding.key: finding for finding in findings if not finding.is_failure}
        for key in sorted(warnings.keys() - before.logged):
            log.warning("%s", sentence(warnings[key]))
        # A pod that keeps crashing would otherwise be logged at each start.
        between_containers = {*(event.pod_uids or ())} - {p.uid for p, each in event.decisions if each}
        logged = warnings.keys() | {
            key for key in before.logged if key.partition(" ")[2] in between_containers
        }
        state = replace(outcome.state, logged=tuple(sorted(logged)))
        return outcome._replace(state=state, findings=findings, is_stale=bool(stale_pods(before, event)))

    def _keep_inputs(self) -> list[Finding]:
        try:
            self.policies.keep_as_last_good()
        except OSError as error:
            finding = Finding("last_good_unsaved", (self.observer.paths.last_good_policy, error.strerror))
            log.warning("%s", sentence(finding))
            return [finding]
        return []
