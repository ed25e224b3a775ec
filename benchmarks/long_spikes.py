"""Spikes of twice the limit that last a second. Each is a first one: any earlier loan has ended."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from benchmarks import spikes
from benchmarks.testbed import RAISE, TOP_UP
from benchmarks.verdicts import interval_at_most

SHAPE = spikes.Shape(
    spike_cpu_ms=600,
    requests_per_spike=20,
    spike_ms=1000,
    # With shorter turns the node's average load passes node_threshold, where nobody lends.
    turn_ms=3130,
    spikes_per_block=1,
    rounds=6,
)


def summarise(raw: Mapping[str, Any]) -> dict[str, Any]:
    summary = spikes.summarise(raw)
    targets = [
        interval_at_most(f"{runtime}, {arm}: p99 against no limit", result["arms"][arm]["p99_ratio"], 1.25)
        for runtime, result in summary["runtimes"].items()
        for arm in (RAISE, TOP_UP)
    ]
    return summary | {"targets": targets}
