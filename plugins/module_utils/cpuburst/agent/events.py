"""What the agent does about one NRI event, while the runtime waits."""

from __future__ import annotations

import contextlib

from ..node.runtime.nri import POST_UPDATE, START, STOP, UPDATE, Event
from ..reconcile.grants import enter_decisions, withdraw
from ..reconcile.node import Node
from ..reconcile.observe import locate
from ..reconcile.record import mark_changed


class EventHandler:
    """Never calls the runtime, and waits for the lock no longer than it is told to."""

    def __init__(self, node: Node) -> None:
        self._node = node

    def handle(self, event: Event, wait_s: float) -> None:
        handlers = {START: self._start, UPDATE: self._update, POST_UPDATE: self._updated, STOP: self._stop}
        handlers[event.kind](event, wait_s)

    def _start(self, event: Event, wait_s: float) -> None:
        node = self._node
        names = {event.container_id: event.container_name}
        layout = node.layout(only_uid=event.pod.uid)
        pod = locate(event.pod, names, node.controller, layout, {}, lambda *_cgroup: event.quota_us)
        if not pod.containers[0].limit_us:
            return
        with node.records.locked(wait_s, [pod.uid]) as transaction:
            for decided, decisions in node.decide(node.policies.load().policy, [pod]):
                enter_decisions(transaction.record, decided, decisions, whole_pod=False)
            node.writer.settle(transaction, [pod.uid])

    def _update(self, event: Event, wait_s: float) -> None:
        # The CPU manager sends updates of the cpuset alone, again and again. They are no resize.
        if event.quota_us is None:
            return
        with contextlib.suppress(OSError):
            self._node.board.announce(event.pod.uid, event.container_id, event.quota_us)
        with self._node.records.locked_or_not(wait_s, [event.pod.uid]) as transaction:
            self._node.writer.settle(transaction, [event.pod.uid])

    def _updated(self, event: Event, wait_s: float) -> None:
        quota = self._node.board.of(event.pod.uid).announced_us.get(event.container_id)
        with self._node.records.locked(wait_s, [event.pod.uid]) as transaction:
            record = transaction.record
            pod = record["pods"].get(event.pod.uid)
            grant = pod["grants"].get(event.container_id) if pod else None
            if pod and grant and quota and quota != grant["limit_us"]:
                grant["limit_us"] = quota
                mark_changed(record, pod)
            self._node.writer.settle(transaction, [event.pod.uid])

    def _stop(self, event: Event, wait_s: float) -> None:
        """A resize that restarts the container sends no update, and lowers the pod's quota next."""
        with self._node.records.locked_or_not(wait_s, [event.pod.uid]) as transaction:
            withdraw(transaction.record, event.pod.uid, [event.container_id])
            self._node.writer.settle(transaction, [event.pod.uid])
