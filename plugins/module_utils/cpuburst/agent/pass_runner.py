"""The agent's passes: begun in the loop, asked for in the background, and finished in the loop."""

from __future__ import annotations

import logging
import math
from functools import partial
from typing import Any, Callable

from ..reconcile import passes
from ..reconcile.reconciler import BRIEF_WAIT_S, Reconciler
from ..util.errors import CpuburstError

log = logging.getLogger("cpuburst")

# Runs work in the background, and then has the loop call the second function with its result.
Offload = Callable[[Callable[[], Any], Callable[[Any], None]], None]

_BETWEEN_PASSES_S, _RETRY_AFTER_S, _PASS_EVERY_S, _METRICS_EVERY_S = 0.25, 5.0, 120.0, 30.0
_STUCK_AFTER_S = 30.0


class PassRunner:
    def __init__(self, reconciler: Reconciler, offload: Offload) -> None:
        self._reconciler = reconciler
        self._offload = offload
        self._clock = reconciler.observer.clock
        # The background's own, so that it shares no cache with the loop.
        self._onlooker = reconciler.onlooker()
        # One pass at a time: while it runs, the earliest next one is never.
        self._earliest = self._latest = self._metrics_at = -math.inf
        self._stuck_at = math.inf
        self._configuration = self._tried = ""
        self.applied: str | None = None  # The configuration of the last pass, if that left nothing to do.
        self.error: str | None = None

    def request(self) -> None:
        self._latest = -math.inf

    def follow(self, configuration: str) -> None:
        self._configuration = configuration
        self.request()

    def tick(self, now: float) -> float:
        if now >= max(self._earliest, self._latest):
            self._earliest = self._latest = math.inf
            self._stuck_at = now + _STUCK_AFTER_S
            self._begin()
        elif now >= self._stuck_at:
            # An error stops the heartbeat, so the oneshot takes over.
            self.error = f"a pass has not finished after {_STUCK_AFTER_S:g} s"
        return max(self._earliest, self._latest)

    def _begin(self) -> None:
        if self._tried != self._configuration:
            self._tried, self._metrics_at = self._configuration, -math.inf
            self._onlooker = self._reconciler.onlooker()
        try:
            prepared = passes.prepare(self._reconciler, BRIEF_WAIT_S)
        except (CpuburstError, OSError) as error:
            return self._export(None, error)
        if isinstance(prepared, passes.Pass):
            return self._export(prepared, None)
        return self._offload(partial(passes.ask, self._onlooker, prepared), self._finish)

    def _finish(self, answer: passes.Answer) -> None:
        try:
            result = passes.finish(self._reconciler, answer, BRIEF_WAIT_S)
        except (CpuburstError, OSError) as error:
            return self._export(None, error)
        return self._export(result, None)

    def _export(self, result: passes.Pass | None, error: Exception | None) -> None:
        onlooker, now = self._onlooker, self._clock()
        if not onlooker.observer.settings.metrics_dir or now < self._metrics_at:
            return self._end(result, error)
        self._metrics_at = now + _METRICS_EVERY_S

        def export() -> Exception | None:
            from ..report.metrics import export_metrics  # Most nodes need not hold it in memory.

            try:
                export_metrics(onlooker, succeeded=bool(result and not result.is_unfinished))
            except (CpuburstError, OSError) as failure:
                return error or failure
            return error

        return self._offload(export, partial(self._end, result))

    def _end(self, result: passes.Pass | None, error: Exception | None) -> None:
        now = self._clock()
        if error and str(error) != self.error:
            log.warning("%s", error)
        self.error = str(error) if error else None
        is_clean = result and result.exit_code == 0 and not error
        self.applied = self._tried if is_clean else None
        self._earliest, self._stuck_at = now + _BETWEEN_PASSES_S, math.inf
        wait_s = _RETRY_AFTER_S if not result else 0 if result.is_unfinished else _PASS_EVERY_S
        has_metrics = self._onlooker.observer.settings.metrics_dir
        self._latest = min(self._latest, now + wait_s, self._metrics_at if has_metrics else math.inf)
