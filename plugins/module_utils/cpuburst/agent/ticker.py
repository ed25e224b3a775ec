"""The agent's periodic work: watching files, making room for resizes, drift repair and scaling."""

from __future__ import annotations

import contextlib
from typing import Callable

from ..base.errors import BadInput
from ..base.files import PolledFile, fingerprint
from ..node.cgroup.polling import PollingController
from ..node.host.kernel import read_kernel
from ..reconcile.ledger import cgroups_of
from ..reconcile.node import Node
from ..reconcile.record_text import EMPTY
from ..reconcile.resize import is_reallocated, may_await_container
from ..right_of_way import giving_way
from .drift import DriftWatch
from .scaler import Scaler

_SCALING_TICK_S, _ALERT_TICK_S, _IDLE_TICK_S = 0.1, 0.25, 0.5
# At every idle tick, and no more often when ticks are shorter.
_POLICY_CHECK_EVERY_S = 0.4


class Ticker:
    def __init__(self, node: Node, request_pass: Callable[[], None]) -> None:
        self._node = node
        self._request_pass = request_pass
        self._reader = PollingController(node.controller)
        may_reset = node.controller.unified and read_kernel(node.paths).reset_bug(True) != "no"
        self.drift = DriftWatch(node, self._reader, request_pass, may_reset)
        self._scaler = Scaler(node, self._reader)
        self._text = EMPTY
        self.record = EMPTY.record()
        self._record_file = PolledFile(node.paths.record)
        self._record_data: bytes | None = b""
        self._next_policy_check = 0.0
        self._cgroups: set[str] = set()
        self._seen: dict[str, object] = {}

    @property
    def interval_s(self) -> float:
        if self._scaler.is_needed:
            return _SCALING_TICK_S
        return _ALERT_TICK_S if self.drift.is_alert(self._node.clock()) else _IDLE_TICK_S

    @property
    def wants_glance(self) -> bool:
        return self._scaler.wants_glance

    def close(self) -> None:
        self._reader.close_files()

    def glance(self) -> None:
        """Halfway between two ticks, as a steep spike uses up its burst in little more than a period."""
        if self._scaler.glance(self._node.clock()):
            self._follow_record()
            self._scaler.tick(self._node.clock())

    def tick(self) -> None:
        node = self._node
        if self._changed(*node.resize_files):
            self._make_room()
        if node.clock() >= self._next_policy_check:
            self._check_policy()
        self._follow_record()
        self._scaler.tick(node.clock())
        if self.drift.is_due(node.clock()):
            self._follow_record()
            self.drift.tick(self.record, node.clock())

    def _check_policy(self) -> None:
        node, paths = self._node, self._node.paths
        self._next_policy_check = node.clock() + _POLICY_CHECK_EVERY_S
        if self._changed(node.policies.path, paths.disabled_flag, paths.disabled_until_reboot_flag):
            self._request_pass()
            with contextlib.suppress(BadInput):
                self._scaler.threshold_percent = node.policies.load().policy.node_threshold_percent

    def _changed(self, *files: str) -> bool:
        current = [fingerprint(path) for path in files]
        changed, self._seen[files[0]] = current != self._seen.get(files[0]), current
        return changed

    def _make_room(self) -> None:
        self._follow_record()
        allocations = self._node.allocation_file.read() or {}
        pods = self.record["pods"]
        due = [uid for uid, pod in giving_way(pods.items()) if is_reallocated(pod, allocations.get(uid))]
        if due or any(may_await_container(pod, allocations.get(uid)) for uid, pod in pods.items()):
            self._request_pass()
        if due:
            with self._node.records.locked_or_not(0.5, due) as transaction:
                self._node.writer.settle(transaction, due)

    def _follow_record(self) -> None:
        data = self._record_file.read()
        if data == self._record_data:
            return
        self._record_data = data
        if data is None:
            # The next pass writes it again from memory; until then we go on with our copy.
            self._request_pass()
            return
        text = self._node.records.split(data) or EMPTY
        changed = text.pods_unlike(self._text)
        unchanged = {uid: pod for uid, pod in self.record["pods"].items() if uid not in changed}
        self._text, self.record = text, text.record(changed)
        self.record["pods"] |= unchanged
        self._scaler.follow(self.record)
        cgroups = {cgroup for pod in giving_way(self.record["pods"].values()) for cgroup in cgroups_of(pod)}
        self._reader.close_files(self._cgroups - cgroups)
        self._cgroups = cgroups
