"""Spikes that are larger than the quota, but fit quota + burst."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from lab.target import Target

from benchmarks import arms
from benchmarks.testbed import BURST, SCALING
from benchmarks.verdicts import down_by, ratio_at_most

SHAPE = arms.Shape(
    limit_millicores=550,
    spike_cpu_ms=77,
    requests_per_spike=12,
    spike_ms=20,
    every_ms=350,
    jitter_ms=50,
    # Short blocks, so that slow spells of the host fall on all arms alike.
    spikes_per_block=7,
    calm_s=0,
    # With fewer than 100 spikes, one that meets a stall of the host would be the whole slowest 1%.
    rounds=40,
    group="block",
)


def measure(target: Target, quick: bool) -> dict[str, Any]:
    return arms.measure(target, replace(SHAPE, rounds=3) if quick else SHAPE)


def summarise(raw: Mapping[str, Any]) -> dict[str, Any]:
    summary = arms.summarise(raw)
    without = summary["arms"][arms.LIMIT_ONLY]["throttled_periods"]
    targets = []
    for arm in (BURST, SCALING):
        ours = summary["arms"][arm]
        targets.append(ratio_at_most(f"{arm}: p99 over the floor's", ours["p99_ratio"], 1.15))
        targets += [
            down_by(f"{arm}: % fewer throttled periods of the {level}", without[level], count, 99)
            for level, count in ours["throttled_periods"].items()
        ]
    return summary | {"targets": targets}
