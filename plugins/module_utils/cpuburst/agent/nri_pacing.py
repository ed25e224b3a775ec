"""When an NRI registration is safe: no stop can take long, and the last one has left no queue."""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import Callable

from ..node.runtime.cri import EXITED, ListedContainer
from ..util.files import write_link

# A registration that takes longer is taken to have held up the node.
HELD_AFTER_S = 5.0
# The node then gets this long to catch up.
_PAUSE_S = 60.0
# Registrations in quick succession, as in a crash loop, are spaced out more and more.
_FIRST_GAP_S, _HASTY_WITHIN_S = 1.0, 5.0


def slow_stopper(containers: Iterable[ListedContainer], max_delay_s: int) -> str | None:
    """CRI does not tell which containers are being stopped, so any of them may be."""
    for each in containers:
        if each.state != EXITED and (each.grace_s is None or each.grace_s > max_delay_s):
            grace = "an unknown time" if each.grace_s is None else f"{each.grace_s} s"
            return (
                f"{each.pod_name}/{each.name} may take {grace} to stop, and registering now could hold up"
                f" the node for as long (burst_nri_max_delay is {max_delay_s} s)"
            )
    return None


class Pacing:
    """Kept in a link to "<not before> <gap>", which outlives the agent and fits a full /run."""

    def __init__(self, path: str, clock: Callable[[], float]) -> None:
        self._path = path
        self._clock = clock
        self._began, self._gap = 0.0, _FIRST_GAP_S

    def is_paused(self) -> bool:
        return self._clock() < self._read()[0]

    def begin(self, max_delay_s: int) -> None:
        not_before, gap = self._read()
        self._began = self._clock()
        is_hasty = self._began < not_before + _HASTY_WITHIN_S
        self._gap = min(2 * gap, _PAUSE_S) if is_hasty else _FIRST_GAP_S
        self.extend(max_delay_s)

    def extend(self, max_delay_s: int) -> None:
        """Assumes the worst, in case we die: our request would stay in the runtime's queue."""
        self._pause(max_delay_s + _PAUSE_S)

    def end(self) -> None:
        """The runtime has answered or hung up."""
        self._pause(_PAUSE_S if self.waited_s() > HELD_AFTER_S else self._gap)

    def waited_s(self) -> float:
        return self._clock() - self._began

    def _pause(self, seconds: float) -> None:
        write_link(self._path, f"{self._clock() + seconds} {self._gap}")

    def _read(self) -> tuple[float, float]:
        try:
            not_before, gap = map(float, os.readlink(self._path).split())
        except (OSError, ValueError):
            return -_PAUSE_S, _FIRST_GAP_S
        return not_before, gap
