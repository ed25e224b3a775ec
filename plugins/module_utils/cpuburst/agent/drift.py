"""Notices values that are no longer what we wrote, and has them repaired."""

from __future__ import annotations

import logging
from typing import Callable

from ..node.cgroup.polling import PollingController
from ..reconcile.node import Node
from ..reconcile.record import Entry, PodRecord, Record
from ..reconcile.targets import base_quota, is_remnant
from ..right_of_way import giving_way

log = logging.getLogger("cpuburst")

# So many foreign values within this time mean a rival, whom we then answer only now and then.
_RIVAL_STRIKES, _RIVAL_WINDOW_S, _RIVAL_REPAIR_EVERY_S = 5, 120.0, 30.0
# Every third idle tick.
_CHECK_EVERY_S = 1.4
# Two resets in a row leave 0, as a rival does. After a repair we look at every tick, to see them singly.
_ALERT_FOR_S = 5.0


class DriftWatch:
    def __init__(
        self, node: Node, reader: PollingController, request_pass: Callable[[], None], may_reset: bool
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
        # The record, if the last look at its cgroups left nothing to do or to wait for.
        self._calm: Record | None = None
        self._next_check = self._alert_until = 0.0
        self.repairs = 0

    @property
    def contested(self) -> list[str]:
        return sorted(set(self._contested.values()))

    def is_alert(self, now: float) -> bool:
        return now < self._alert_until

    def is_due(self, now: float) -> bool:
        return now >= self._next_check or self.is_alert(now)

    def tick(self, record: Record, now: float) -> None:
        self._next_check = now + _CHECK_EVERY_S
        if record is self._calm and self._reader.bandwidths_are_unchanged():
            return
        self._calm = None
        self._reader.forget_bandwidths()
        before, self._quotas = self._quotas, {}
        # By pod that needs the writer: the bursts that are no longer ours.
        drifted: dict[str, dict[str, int]] = {}
        resized = False
        for uid, pod in giving_way(record["pods"].items()):
            if 0 < pod["resizing_until"] < now:
                drifted[uid] = {}
            for cgroup, entry in pod["cgroups"].items():
                try:
                    live = self._reader.bandwidth(cgroup)
                except OSError:
                    live = None
                if live is None:
                    drifted.setdefault(uid, {})
                    continue
                self._quotas[cgroup] = base = base_quota(entry, live)
                resized |= before.get(cgroup, base) != base
                if live.burst_us is not None and self._needs_repair(cgroup, entry, live.burst_us, now):
                    drifted.setdefault(uid, {})[cgroup] = live.burst_us
                elif "quotas" in entry and live.quota_us not in entry["quotas"]:
                    drifted.setdefault(uid, {})
        # The runtime reports a new limit a moment after the cgroup has it.
        if resized or self._ask_again:
            self._request_pass()
        self._ask_again = resized
        self._forget_old_strikes(now)
        if drifted:
            self._repair(record, drifted, now)
        elif not (resized or self._strikes or any(pod["resizing_until"] for pod in record["pods"].values())):
            self._calm = record

    def _needs_repair(self, cgroup: str, entry: Entry, burst: int, now: float) -> bool:
        if "bursts" not in entry or burst == entry["bursts"][-1]:
            return False
        if cgroup not in self._contested or self._is_reset(entry, burst):
            return True
        return now - self._strikes[cgroup][-1] >= _RIVAL_REPAIR_EVERY_S

    def _is_reset(self, entry: Entry, burst: int) -> bool:
        return is_remnant(burst, entry["bursts"]) if burst else self._may_reset

    def _repair(self, record: Record, drifted: dict[str, dict[str, int]], now: float) -> None:
        with self._node.records.locked(1, drifted) as transaction:
            pods = transaction.record["pods"]
            # A pod that someone has written since we took our copy had not drifted.
            real = [uid for uid in drifted if pods.get(uid) == record["pods"][uid]]
            self._node.writer.settle(transaction, real, may_raise=True)
            # Only a value that we put right can be rewritten: a refused write is no rival's doing.
            repaired = [uid for uid in real if uid in pods and not pods[uid]["failures"]]
        for uid in repaired:
            for cgroup, burst in drifted[uid].items():
                self._count_repair(record["pods"][uid], cgroup, burst, now)

    def _count_repair(self, pod: PodRecord, cgroup: str, found_burst: int, now: float) -> None:
        self.repairs += 1
        if cgroup not in self._contested:
            self._alert_until = now + _ALERT_FOR_S
        if self._is_reset(pod["cgroups"][cgroup], found_burst):
            return
        strikes = self._strikes.setdefault(cgroup, [])
        strikes.append(now)
        if len(strikes) >= _RIVAL_STRIKES and cgroup not in self._contested:
            self._contested[cgroup] = pod["name"]
            log.warning("%s: something else keeps rewriting the burst of %s", pod["name"], cgroup)

    def _forget_old_strikes(self, now: float) -> None:
        recent = {
            key: [at for at in times if now - at < _RIVAL_WINDOW_S] for key, times in self._strikes.items()
        }
        self._strikes = {key: times for key, times in recent.items() if times and key in self._quotas}
        self._contested = {key: name for key, name in self._contested.items() if key in self._strikes}
