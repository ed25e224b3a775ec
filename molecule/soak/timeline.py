"""When each fault and each resize happened, in seconds of the guest's clock."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable
from datetime import datetime, timezone
from typing import NamedTuple

from soak.oracle import Quotas


class Span(NamedTuple):
    began: float
    ended: float

    def __str__(self) -> str:
        began, ended = (
            datetime.fromtimestamp(each, timezone.utc).strftime("%T.%f")[:-5] if each < math.inf else "now"
            for each in self
        )
        return f"from {began} to {ended}"


class Fault(NamedTuple):
    kind: str
    span: Span

    def __str__(self) -> str:
        return f"{self.kind} {self.span}"


def fault_during(span: Span | None, kinds: Collection[str], faults: Iterable[Fault]) -> Fault | None:
    for fault in faults:
        if span and fault.kind in kinds and fault.span.began <= span.ended and span.began <= fault.span.ended:
            return fault
    return None


class Resize(NamedTuple):
    """Lasts from the request until kubelet reports it done. Requests made meanwhile are part of it."""

    span: Span
    before: Quotas
    asked: tuple[Quotas, ...]

    def quotas_of(self, cgroup: str) -> set[int | None]:
        return {each[cgroup] for each in (self.before, *self.asked)}


class Resizes:
    def __init__(self) -> None:
        self._by_pod: dict[str, list[Resize]] = {}

    def of(self, pod: str) -> list[Resize]:
        """Oldest first."""
        return self._by_pod.get(pod, [])

    def ask(self, pod: str, before: Quotas, after: Quotas, now: float) -> None:
        resizes = self._by_pod.setdefault(pod, [])
        if self._is_under_way(pod):
            resizes[-1] = resizes[-1]._replace(asked=(*resizes[-1].asked, after))
        else:
            resizes.append(Resize(Span(now, math.inf), before, (after,)))

    def finish(self, pod: str, now: float) -> None:
        if self._is_under_way(pod):
            resizes = self._by_pod[pod]
            resizes[-1] = resizes[-1]._replace(span=Span(resizes[-1].span.began, now))

    def _is_under_way(self, pod: str) -> bool:
        return any(last.span.ended == math.inf for last in self.of(pod)[-1:])
