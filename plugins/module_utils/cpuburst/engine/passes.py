"""A pass: ask the runtime for all pods, and bring every cgroup in line with the policy."""

from __future__ import annotations

import contextlib
import logging
import time
from typing import NamedTuple

from ..base.errors import RuntimeUnavailable
from ..base.files import remove, write_atomically
from ..base.fingerprint import fingerprint
from ..core.events import Check, Recovered
from ..core.findings import Finding
from ..core.grants import has_loan
from ..core.resize import is_reallocated
from ..node.last_pass import stamp_of
from . import wording
from .inputs import ask_runtime
from .reconciler import Handler, Reconciler
from .undo import unaccounted, undo

log = logging.getLogger("cpuburst")

# However busy the node is, the service ends; the next event starts it again.
_LONGEST_STAY_S, _LONGEST_RUN_S = 15.0, 60.0
_POLL_S = 0.05


class Pass(NamedTuple):
    state: str  # active, waiting or disabled
    findings: list[Finding]
    is_stale: bool = False

    def has(self, code: str) -> bool:
        return any(finding.code == code for finding in self.findings)

    @property
    def is_unfinished(self) -> bool:
        return self.is_stale or self.has("runtime_slow")

    @property
    def warnings(self) -> list[str]:
        return wording.warnings(self.findings)

    @property
    def failures(self) -> list[str]:
        return wording.failures(self.findings)


def apply(reconciler: Reconciler, handle: Handler | None = None) -> Pass:
    """Leaves a stamp of the triggers if it has left nothing to do. The agent has its loop `handle` events."""
    observer, paths = reconciler.observer, reconciler.observer.paths
    flags = [paths.settings, paths.disabled_flag, paths.disabled_until_reboot_flag]
    stamp = stamp_of([paths.policy, *flags, *observer.pod_triggers])
    with contextlib.suppress(OSError):
        remove(paths.last_pass)
    result = _pass(reconciler, handle or reconciler.handle)
    is_done = not (result.failures or result.is_unfinished or reconciler.policies.is_trial)
    # Metrics need a whole pass each time.
    if is_done and observer.agent_is_running() and not observer.settings.metrics_dir:
        # Without the lock: a stamp that two writers have garbled matches nothing.
        with contextlib.suppress(OSError):
            write_atomically(paths.last_pass, stamp.encode(errors="replace"))
    return result


def _pass(reconciler: Reconciler, handle: Handler) -> Pass:
    observer, state = reconciler.observer, reconciler.record.load()
    if observer.paths.is_disabled():
        return Pass("disabled", undo(reconciler, handle))
    findings = undo(reconciler, handle) if state.lost and reconciler.signals.is_off() else []

    # What must not wait for the policy or the runtime, either of which may fail.
    allocations, agent_is_gone = observer.allocation_file.read() or {}, not observer.agent_is_running()
    if urgent := [
        uid
        for uid, pod in state.pods.items()
        if is_reallocated(pod, allocations.get(uid)) or (agent_is_gone and has_loan(pod))
    ]:
        state = handle(Check(urgent), 1).state
    try:
        listed = ask_runtime(reconciler, state)
    except RuntimeUnavailable:
        # The policy still becomes the last good one.
        handle(Check(()), 1)
        raise

    outcome = handle(listed, 10)
    findings += outcome.findings
    if outcome.unsaved and not any(finding.is_failure for finding in findings):
        log.error("%s", outcome.unsaved)
        findings.append(Finding("record_unsaved", (outcome.unsaved,)))
    where = "disabled" if observer.paths.is_disabled() else "waiting" if listed.pod_uids is None else "active"
    result = Pass(where, findings, outcome.is_stale)
    has_seen_all = outcome.state.lost and not (result.is_unfinished or reconciler.signals.is_off())
    if has_seen_all and not unaccounted(observer, outcome.state, True, listed.pod_uids or ()):
        handle(Recovered(), 10)
    return result


def apply_until_quiet(reconciler: Reconciler, linger_s: float = 0) -> Pass:
    """Passes until nothing has changed during the last one: systemd loses events that arrive while we run.

    A pod's events come in a run: its allocation, then each container. Staying for `linger_s` after the
    latest one catches the rest at once, and keeps the blind moment of our exit away from them.
    """
    triggers = (reconciler.policies.path, *reconciler.observer.pod_triggers)
    began = time.monotonic()
    while True:
        seen = [fingerprint(path) for path in triggers]
        result = apply(reconciler)
        latest = max((found[1] / 1e9 for found in seen[1:] if found), default=0)
        stay_until = min(
            began + _LONGEST_STAY_S, time.monotonic() + min(linger_s, latest + linger_s - time.time())
        )
        while not result.is_unfinished and seen == [fingerprint(path) for path in triggers]:
            if time.monotonic() >= stay_until:
                return result
            time.sleep(_POLL_S)
        if time.monotonic() >= began + _LONGEST_RUN_S:
            return apply(reconciler)
