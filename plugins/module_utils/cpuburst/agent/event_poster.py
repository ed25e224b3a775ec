"""Posts Kubernetes Events on this node's pods.

The loop decides and keeps the budget. Looking at the pods and posting can both take long, so they are left
to a thread that does nothing else, one piece at a time.
"""

from __future__ import annotations

import json
import logging
import math
import random
import time
from functools import partial
from typing import Any, Callable

from ..node.api_server import Refusal, request
from ..node.settings import Settings
from ..reconcile.reconciler import Reconciler
from ..report.pod_events import IGNORED, THROTTLED, Look, Notice, look
from ..report.readings import Reading
from ..util.files import read_bytes, write_atomically
from ..util.paths import NodePaths
from ..util.typed_json import DAMAGE, encode, reader
from . import event_budget
from .event_budget import EVENTS_AT_ONCE, Budget
from .pass_runner import Offload

log = logging.getLogger("cpuburst")

_LOOK_EVERY_S = 30.0


class EventPoster:
    def __init__(self, reconciler: Reconciler, offload: Offload, node_name: Callable[[], str]) -> None:
        self._reconciler, self._offload, self._node_name = reconciler, offload, node_name
        self._paths, self._clock = reconciler.observer.paths, reconciler.observer.clock
        # The thread's own, so that it shares no cache with the loop.
        self._onlooker = reconciler.onlooker()
        self._reading: Reading | None = None
        # At random, as a rollout starts many agents in the same moment. Never, while the thread has work.
        self._look_at = self._clock() + random.uniform(1, _LOOK_EVERY_S)
        try:
            self._budget: Budget = reader(Budget)(json.loads(read_bytes(self._paths.event_budget) or b""))
        except (*DAMAGE, OSError):
            self._budget = event_budget.first_budget(self._clock())
        self.error: str | None = None

    def tick(self, now: float) -> float:
        if now >= self._look_at:
            self._look_at = math.inf
            if self._onlooker.observer.settings != self._reconciler.observer.settings:
                self._onlooker = self._reconciler.onlooker()
            self._offload(partial(_result_of, look, self._onlooker, self._reading), self._looked)
        return self._look_at

    def _looked(self, seen: Look | Exception) -> None:
        if isinstance(seen, Exception):
            return self._rest(seen)
        self._reading = seen.reading
        self._budget = event_budget.only_of(self._budget, seen.namespaces, self._clock())
        return self._post_next(seen.notices, EVENTS_AT_ONCE)

    def _post_next(self, notices: list[Notice], most: int) -> None:
        now, settings = self._clock(), self._reconciler.observer.settings
        notice = event_budget.next_notice(self._budget, notices, now) if most and settings.events else None
        if notice is None:
            return self._rest(None)
        # First on record, so that no crash can make a node post more.
        if failure := self._keep(event_budget.after_attempt(self._budget, notice, now)):
            return self._rest(failure)
        return self._offload(
            partial(_result_of, _post, self._paths, settings, self._node_name(), notice),
            partial(self._posted, notice, [each for each in notices if each is not notice], most - 1),
        )

    def _posted(self, notice: Notice, others: list[Notice], most: int, failure: Exception | None) -> None:
        now = self._clock()
        if failure is None:
            self._keep(event_budget.after_success(self._budget, notice, now))
        elif _concerns_one_namespace(failure):
            log.info("no Event for %s/%s: %s", notice.namespace, notice.pod, failure)
        else:
            retry_after_s = failure.retry_after_s if isinstance(failure, Refusal) else 0
            self._keep(event_budget.after_refusal(self._budget, retry_after_s, random.random(), now))
            return self._rest(failure)
        return self._post_next(others, most)

    def _rest(self, failure: Exception | None) -> None:
        now = self._clock()
        self._look_at = now + _LOOK_EVERY_S
        if failure:
            error = str(failure) or type(failure).__name__
            if not self.error:
                log.warning("Events are not posted: %s", error)
            self.error = error
        elif now >= self._budget.quiet_until:
            self.error = None

    def _keep(self, budget: Budget) -> OSError | None:
        self._budget = budget
        try:
            write_atomically(self._paths.event_budget, encode(budget).encode())
        except OSError as error:
            return error
        return None


def _result_of(work: Callable[..., object], *arguments: Any) -> object:
    try:
        return work(*arguments)
    except Exception as error:  # Whatever went wrong, no Event is worth the agent.
        return error


def _concerns_one_namespace(failure: Exception) -> bool:
    """It is being deleted, or has a quota of Events. A lack of rights comes as a 403 too."""
    is_local = isinstance(failure, Refusal) and failure.code in (403, 404)
    return is_local and "cannot create resource" not in str(failure)


def _post(paths: NodePaths, settings: Settings, node_name: str, notice: Notice) -> None:
    now = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
    event = {
        "apiVersion": "v1",
        "kind": "Event",
        "metadata": {"name": f"{notice.pod[:200].rstrip('.-')}.{time.time_ns():x}"},
        # A static pod has another UID than its mirror, and kubectl looks for this one.
        "involvedObject": {
            "apiVersion": "v1",
            "kind": "Pod",
            "namespace": notice.namespace,
            "name": notice.pod,
            "uid": notice.uid,
        },
        "type": "Warning" if notice.reason in (THROTTLED, IGNORED) else "Normal",
        "reason": notice.reason,
        "message": notice.message,
        "source": {"component": "cpuburst", "host": node_name},
        "reportingComponent": "cpuburst",
        "reportingInstance": node_name,
        "firstTimestamp": now,
        "lastTimestamp": now,
        "count": 1,
    }
    with request(paths, settings, f"/api/v1/namespaces/{notice.namespace}/events", body=json.dumps(event)):
        pass
