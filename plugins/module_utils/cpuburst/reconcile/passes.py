"""A pass: ask the runtime for all pods, and bring every cgroup in line with the policy.

It has three parts, `prepare`, `ask` and `finish`. Only `ask` can take long, and it alone leaves the state
untouched, so the agent runs it in a thread.
"""

from __future__ import annotations

import logging
import time
from typing import NamedTuple, Union

from ..util.errors import CpuburstError, RuntimeUnavailable
from ..util.files import fingerprint
from . import wording
from .events import Check, Listed, Recovered
from .findings import Finding
from .grants import has_loan
from .inputs import ask_runtime
from .model import State
from .reconciler import Reconciler
from .resize import is_reallocated
from .undo import unaccounted, undo

log = logging.getLogger("cpuburst")

# However busy the node is, the service ends; the next event starts it again.
_LONGEST_STAY_S, _LONGEST_RUN_S = 15.0, 60.0
_POLL_S = 0.05

# The runtime's list, or why there is none.
Answer = Union[Listed, CpuburstError, OSError]


class Pass(NamedTuple):
    state: str  # active, waiting or disabled
    findings: list[Finding]

    def has(self, code: str) -> bool:
        return any(finding.code == code for finding in self.findings)

    @property
    def is_unfinished(self) -> bool:
        return self.has("pass_unfinished") or self.has("runtime_slow")

    @property
    def exit_code(self) -> int:
        return 1 if self.failures or self.is_unfinished else 2 if self.has("policy_broken") else 0

    @property
    def warnings(self) -> list[str]:
        return wording.warnings(self.findings)

    @property
    def failures(self) -> list[str]:
        return wording.failures(self.findings)


def apply(reconciler: Reconciler) -> Pass:
    prepared = prepare(reconciler)
    return prepared if isinstance(prepared, Pass) else finish(reconciler, ask(reconciler, prepared))


def prepare(reconciler: Reconciler, wait_s: float = 10) -> State | Pass:
    """Does what must not wait for the policy or the runtime. On a disabled node, that is the whole pass."""
    observer, state = reconciler.observer, reconciler.record.load()
    if observer.paths.is_disabled() and not state.lost:
        return Pass("disabled", undo(reconciler, wait_s))
    allocations, agent_is_gone = observer.allocation_file.read() or {}, not observer.agent_is_running()
    urgent = [
        uid
        for uid, pod in state.pods.items()
        if is_reallocated(pod, allocations.get(uid)) or (agent_is_gone and has_loan(pod))
    ]
    return reconciler.handle(Check(urgent), min(wait_s, 1)).state if urgent else state


def ask(reconciler: Reconciler, state: State) -> Answer:
    try:
        return ask_runtime(reconciler, state)
    except (CpuburstError, OSError) as error:
        return error


def finish(reconciler: Reconciler, answer: Answer, wait_s: float = 10) -> Pass:
    def listing() -> Listed:
        if isinstance(answer, Exception):
            raise answer
        return answer

    observer = reconciler.observer
    if observer.paths.is_disabled():
        return Pass("disabled", undo(reconciler, wait_s, listing))
    is_off = reconciler.is_off()
    findings = undo(reconciler, wait_s, listing) if is_off and reconciler.record.load().lost else []
    if isinstance(answer, RuntimeUnavailable):
        # The policy still becomes the last good one.
        reconciler.handle(Check(()), min(wait_s, 1))

    listed = listing()
    outcome = reconciler.handle(listed, wait_s)
    findings += outcome.findings
    if outcome.unsaved and not any(finding.is_failure for finding in findings):
        log.error("%s", outcome.unsaved)
        findings.append(Finding("record_unsaved", (outcome.unsaved,)))
    if outcome.is_stale:
        findings.append(Finding("pass_unfinished"))
    result = Pass("waiting" if listed.pod_uids is None else "active", findings)
    has_seen_all = outcome.state.lost and not (result.is_unfinished or is_off)
    if has_seen_all and not unaccounted(observer, outcome.state, True, listed.pod_uids or ()):
        reconciler.handle(Recovered(), wait_s)
    return result


def apply_until_quiet(reconciler: Reconciler, linger_s: float = 0) -> Pass:
    """Passes until nothing has changed during the last one: systemd loses events that arrive while we run.

    A pod's events come in a run: its allocation, then each container. Staying for `linger_s` after the
    latest one catches the rest at once, and keeps the blind moment of our exit away from them.
    """
    began = time.monotonic()

    def triggers() -> list[tuple[int, int, int] | None]:
        observer = reconciler.observer
        files = (reconciler.policies.path, observer.paths.settings, *observer.pod_triggers)
        return [fingerprint(path) for path in files]

    while True:
        seen = triggers()
        reconciler.follow_settings()
        result = apply(reconciler)
        if time.monotonic() >= began + _LONGEST_RUN_S:
            return result
        latest = max((found[1] / 1e9 for found in seen[2:] if found), default=0)
        stay_until = min(
            began + _LONGEST_STAY_S, time.monotonic() + min(linger_s, latest + linger_s - time.time())
        )
        while not result.is_unfinished and seen == triggers():
            if time.monotonic() >= stay_until:
                return result
            time.sleep(_POLL_S)
