"""Spikes that are larger than the quota, but fit quota + burst."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from benchmarks import spikes
from benchmarks.arms import LIMIT_ONLY
from benchmarks.testbed import BURST, RAISE, TOP_UP
from benchmarks.verdicts import down_by, interval_at_most

SHAPE = spikes.Shape(
    spike_cpu_ms=45,
    # Emulated, a request to a JVM that has been idle costs nearly this much by itself.
    requests_per_spike=1,
    spike_ms=20,
    # Out of step with the kernel's periods and the agent's ticks.
    turn_ms=133,
    spikes_per_block=9,
    rounds=12,
)


def summarise(raw: Mapping[str, Any]) -> dict[str, Any]:
    summary, targets = spikes.summarise(raw), []
    for runtime, result in summary["runtimes"].items():
        arms = result["arms"]
        targets += [
            interval_at_most(f"{runtime}, {arm}: p99 against no limit", arms[arm]["p99_ratio"], 1.15)
            for arm in (BURST, RAISE, TOP_UP)
        ]
        without = arms[LIMIT_ONLY]["throttled_periods"]
        targets += [
            down_by(f"{runtime}, burst: % fewer throttled periods of the {level}", without[level], count, 99)
            for level, count in arms[BURST]["throttled_periods"].items()
        ]
    return summary | {"targets": targets}
