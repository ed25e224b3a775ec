"""Brings cgroups to their targets: record, write on difference, read back."""

from __future__ import annotations

import logging
from collections.abc import Iterable
from typing import Callable

from ..node.cgroup.controller import Bandwidth, CpuController, vanished
from . import ledger
from .record import PodRecord
from .resize import note_resize
from .signals import PodSignals, SignalBoard
from .store import Transaction
from .targets import Target, pod_targets

log = logging.getLogger("cpuburst")

# Kubelet and the runtime write the same files, so one refusal proves nothing.
_ATTEMPTS = 3


class Writer:
    def __init__(self, controller: CpuController, board: SignalBoard, clock: Callable[[], float]) -> None:
        self._controller = controller
        self._board = board
        self._clock = clock

    def plan(self, pod: PodRecord, signals: PodSignals, may_raise: bool = False) -> list[Target]:
        """Updates the pod's record in memory, and touches no cgroup."""
        live: dict[str, Bandwidth] = {}
        gone = set()
        pod["failures"] = {}
        for cgroup in ledger.cgroups_of(pod):
            try:
                bandwidth = self._controller.bandwidth(cgroup)
            except OSError as error:
                pod["failures"][cgroup] = f"cannot be read: {error.strerror}"
                continue
            if bandwidth is None:
                gone.add(cgroup)
            else:
                live[cgroup] = bandwidth
        if gone:
            ledger.drop_vanished(pod, gone)
        if signals.disabled:
            pod["grants"], pod["lent_us"] = {}, {}
        ledger.adopt_raised_quotas(pod, live)
        note_resize(pod, signals, self._clock())
        targets = pod_targets(pod, live, signals, may_raise)
        ledger.before_writing(pod, targets, signals)
        return targets

    def has_work(self, pod: PodRecord, signals: PodSignals) -> bool:
        """Whether `settle` would write or fail. If not, the pod's record is now as that would leave it."""
        targets = self.plan(pod, signals)
        if pod["failures"] or any(target.differs for target in targets):
            return True
        ledger.after_writing(pod, targets, signals)
        return not (pod["grants"] or pod["cgroups"])

    def settle(self, transaction: Transaction, uids: Iterable[str], may_raise: bool = False) -> list[str]:
        """Returns the failures. Only the agent's scaler may raise a quota."""
        pods = transaction.record["pods"]
        chosen = {uid: pods[uid] for uid in uids if uid in pods}
        known_failures = {uid: pod["failures"] for uid, pod in chosen.items()}
        pending = chosen
        for _attempt in range(_ATTEMPTS):
            if pending:
                pending = self._attempt(transaction, pending, may_raise)

        failures = []
        for uid, pod in chosen.items():
            for cgroup, cause in pod["failures"].items():
                failures.append(f"{pod['name']}: {cgroup}: {cause}")
                if known_failures[uid].get(cgroup) != cause:
                    log.error("%s", failures[-1])
            if not (pod["grants"] or pod["cgroups"]):
                del pods[uid]
        return failures

    def _attempt(
        self, transaction: Transaction, pods: dict[str, PodRecord], may_raise: bool
    ) -> dict[str, PodRecord]:
        """Returns the pods that need another."""
        board = self._board if len(pods) == 1 else self._board.read()
        signals = {uid: board.of(uid) for uid in pods}
        plans = {uid: self.plan(pod, signals[uid], may_raise) for uid, pod in pods.items()}
        has_work = any(target.differs for targets in plans.values() for target in targets)
        unrecorded = None if not has_work or transaction.save() else transaction.error

        again = {}
        for uid, targets in plans.items():
            pod = pods[uid]
            seen = signals[uid]
            if any(target.differs for target in targets):
                if self._board.of(uid) != seen:
                    again[uid] = pod
                    continue
                self._write(pod, _lowering_only(pod, targets, unrecorded) if unrecorded else targets)
                if (pod["failures"] and not unrecorded) or self._board.of(uid) != seen:
                    again[uid] = pod
                    continue
            ledger.after_writing(pod, [t for t in targets if t.cgroup not in pod["failures"]], seen)
        return again

    def _write(self, pod: PodRecord, targets: list[Target]) -> None:
        targets = [target for target in targets if target.differs]
        # Kubelet retries a container's resize but not the pod's, so the pod makes room first.
        # Cgroup v1 keeps a child's quota within its parent's: down from the inside, up from the outside.
        steps = [(self._set_burst, t) for t in targets if t.cgroup == pod["cgroup"] and _lowers_burst(t)]
        steps += [(self._set_quota, t) for t in reversed(targets) if _quota_change(t) < 0]
        steps += [(self._set_quota, t) for t in targets if _quota_change(t) > 0]
        # Last, as some kernels shrink burst at every write of the quota.
        steps += [(self._set_burst, t) for t in targets]
        for step, target in steps:
            try:
                step(target, _name(pod, target))
            except OSError as error:
                if not vanished(error):
                    pod["failures"].setdefault(target.cgroup, error.strerror or str(error))

    def _set_burst(self, target: Target, name: str) -> None:
        now = self._controller.bandwidth(target.cgroup)
        if now is None or target.burst_us is None or now.burst_us == target.burst_us:
            return
        try:
            self._controller.write_burst(target.cgroup, target.burst_us)
        except OSError as error:
            raise OSError(error.errno, f"burst {target.burst_us} was refused: {error.strerror}") from None
        after = self._controller.bandwidth(target.cgroup)
        if after and after.burst_us != target.burst_us:
            raise OSError(0, f"burst {target.burst_us} was written, but reads back as {after.burst_us}")
        if target.burst_us != target.live.burst_us:
            log.info("%s: burst %s -> %s us", name, target.live.burst_us, target.burst_us)

    def _set_quota(self, target: Target, name: str) -> None:
        if _lowers_burst(target):
            self._set_burst(target, name)
        now = self._controller.bandwidth(target.cgroup)
        if now is None or target.quota_us is None:
            return
        if now.quota_us != target.live.quota_us:
            raise OSError(0, "its quota keeps changing under us")
        try:
            self._controller.write_quota(target.cgroup, target.quota_us, now.period_us)
        except OSError as error:
            raise OSError(error.errno, f"quota {target.quota_us} was refused: {error.strerror}") from None
        after = self._controller.bandwidth(target.cgroup)
        if after and after.quota_us != target.quota_us:
            raise OSError(0, f"quota {target.quota_us} was written, but reads back as {after.quota_us}")
        log.info("%s: quota %s -> %s us", name, now.quota_us, target.quota_us)


def _lowering_only(pod: PodRecord, targets: list[Target], cause: str) -> list[Target]:
    """What may be written unrecorded: undoing, and a burst of 0, which always counts as ours."""
    allowed = []
    # No value in between can be recorded, and the pod cannot go to its base without all of its containers.
    to_base = any(_quota_change(target) < 0 for target in targets)
    for target in targets:
        safe = target
        if target.burst_is_ours and target.burst_us != target.live.burst_us:
            is_foreign = pod["cgroups"][target.cgroup].get("original_burst") == target.live.burst_us
            safe = safe._replace(
                burst_us=0 if _lowers_burst(target) and not is_foreign else target.live.burst_us
            )
        if target.raised_by_us:
            safe = safe._replace(quota_us=target.base_us if to_base else target.live.quota_us)
        if safe != target:
            pod["failures"][target.cgroup] = f"held back, because {cause}"
        allowed.append(safe)
    return allowed


def _lowers_burst(target: Target) -> bool:
    return (target.burst_us or 0) < (target.live.burst_us or 0)


def _quota_change(target: Target) -> int:
    return (target.quota_us or 0) - (target.live.quota_us or 0)


def _name(pod: PodRecord, target: Target) -> str:
    if target.cgroup == pod["cgroup"]:
        return f"{pod['name']} (pod)"
    grant = pod["grants"].get(target.container_id or "")
    return f"{pod['name']}/{grant['name'] if grant else target.cgroup.rpartition('/')[2]}"
