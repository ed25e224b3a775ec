"""Notices values that are no longer what we wrote, and has them repaired."""

from __future__ import annotations

import logging
from typing import Callable

from ..cgroup.controller import CpuController
from ..reconcile.node import Node
from ..reconcile.record import Entry, PodRecord, Record
from ..reconcile.targets import is_remnant

log = logging.getLogger("cpuburst")

# So many foreign values within this time mean a rival, whom we then answer only now and then.
_RIVAL_STRIKES, _RIVAL_WINDOW_S, _RIVAL_REPAIR_EVERY_S = 5, 120.0, 30.0


class DriftWatch:
    def __init__(
        self, node: Node, reader: CpuController, request_pass: Callable[[], None], may_reset: bool
    ) -> None:
        """`may_reset`: the kernel may have the reset bug, and then a burst of 0 is no evidence of a rival."""
        self._node = node
        self._reader = reader
        self._request_pass = request_pass
        self._may_reset = may_reset
        self._quotas: dict[str, int | None] = {}
        self._strikes: dict[str, list[float]] = {}
        self._contested: dict[str, str] = {}
        self._ask_again = False
        self.repairs = 0

    @property
    def contested(self) -> list[str]:
        return sorted(set(self._contested.values()))

    def tick(self, record: Record, now: float) -> None:
        before, self._quotas = self._quotas, {}
        drifted: dict[str, int] = {}
        resized = False
        for uid, pod in record["pods"].items():
            for cgroup, entry in pod["cgroups"].items():
                live = self._reader.bandwidth(cgroup)
                if live is None:
                    drifted.setdefault(uid, 0)
                    continue
                is_raised = live.quota_us in entry.get("quotas", ())
                self._quotas[cgroup] = base = entry["base_quota"] if is_raised else live.quota_us
                resized |= before.get(cgroup, base) != base
                if live.burst_us is not None and self._needs_repair(pod, cgroup, entry, live.burst_us, now):
                    drifted[uid] = drifted.get(uid, 0) + 1
                elif ("quotas" in entry and not is_raised) or (
                    pod["resizing_until"] and pod["resizing_until"] < now
                ):
                    drifted.setdefault(uid, 0)
        # The runtime reports a new limit a moment after the cgroup has it.
        if resized or self._ask_again:
            self._request_pass()
        self._ask_again = resized
        self._forget_old_strikes(now)
        if drifted:
            with self._node.records.locked(1) as transaction:
                pods = transaction.record["pods"]
                # A pod that someone has written since we took our copy had not drifted.
                real = [uid for uid in drifted if uid in pods and pods[uid] == record["pods"][uid]]
                self._node.writer.settle(transaction, real, may_raise=True)
                self.repairs += sum(drifted[uid] for uid in real if uid in pods and not pods[uid]["failures"])

    def _needs_repair(self, pod: PodRecord, cgroup: str, entry: Entry, burst: int, now: float) -> bool:
        ours = entry.get("bursts")
        if not ours or burst == ours[-1]:
            return False
        if is_remnant(burst, ours) and (burst or self._may_reset):
            self._strikes.pop(cgroup, None)
            return True
        strikes = self._strikes.setdefault(cgroup, [])
        if cgroup in self._contested and now - strikes[-1] < _RIVAL_REPAIR_EVERY_S:
            return False
        strikes.append(now)
        if len(strikes) >= _RIVAL_STRIKES and cgroup not in self._contested:
            self._contested[cgroup] = pod["name"]
            log.warning("%s: something else keeps rewriting the burst of %s", pod["name"], cgroup)
        return True

    def _forget_old_strikes(self, now: float) -> None:
        recent = {
            key: [at for at in times if now - at < _RIVAL_WINDOW_S] for key, times in self._strikes.items()
        }
        self._strikes = {key: times for key, times in recent.items() if times and key in self._quotas}
        self._contested = {key: name for key, name in self._contested.items() if key in self._strikes}
