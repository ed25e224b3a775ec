"""Spikes of twice the limit that last a second, in trains that follow a quiet spell."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from lab.target import Target

from benchmarks import arms
from benchmarks.testbed import SCALING
from benchmarks.verdicts import ratio_at_most, verdict

SHAPE = arms.Shape(
    limit_millicores=300,
    spike_cpu_ms=600,
    requests_per_spike=84,
    spike_ms=1000,
    every_ms=5000,
    jitter_ms=500,
    spikes_per_block=3,
    # Another arm's spike may have passed the node threshold, and lending resumes only after a calm.
    calm_s=3,
    rounds=8,
    group="spike",
)


def measure(target: Target, quick: bool) -> dict[str, Any]:
    return arms.measure(target, replace(SHAPE, rounds=1, spikes_per_block=2) if quick else SHAPE)


def summarise(raw: Mapping[str, Any]) -> dict[str, Any]:
    summary, blocks = arms.summarise(raw), raw["blocks"]
    for arm, each in summary["arms"].items():
        each["quota_before_first_spikes_us"] = [block["quota_before_us"] for block in blocks[arm]]
        each["slowest_of_each_spike_ms"] = [
            round(max(spike)) for block in blocks[arm] for spike in block["latencies"]
        ]
    p99 = {arm: summary["arms"][arm]["p99_ms"]["value"] for arm in arms.LIMITED}
    ours = p99.pop(SCALING)
    next_best = min(p99, key=p99.__getitem__)
    return summary | {
        "first_spikes": arms.latency(blocks, "spike", slice(1)),
        "later_spikes": arms.latency(blocks, "spike", slice(1, None)),
        # By then the model has learnt its quota, which it never gives back on a quiet node.
        "last_round": arms.latency({arm: records[-1:] for arm, records in blocks.items()}, "spike"),
        "targets": [
            ratio_at_most("scaling: p99 over the floor's", summary["arms"][SCALING]["p99_ratio"], 1.25),
            verdict(
                "scaling: p99 in ms, below every other limited arm's",
                ours < p99[next_best],
                ours,
                p99[next_best],
                best_other_arm=next_best,
            ),
        ],
    }
