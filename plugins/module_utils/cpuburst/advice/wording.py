"""A container's advice in words, for the terminal and the report alike."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

_WHY = {
    "short_spikes": "its spikes fit in its quota plus one banked quota",
    "more_burst": "it has burst, but not all of it, or not on its pod",
    "long_spikes": "its spikes are too large or too close together for burst",
    "no_kernel_burst": "this kernel has no burst",
    "not_lent": "its max_quota is enough, but came late or not at all: check node_threshold and quota_budget",
    "saturated": "it uses nearly all its quota for long stretches, so there is nothing to bank",
    "borrowing": "it lives on a raised quota, which a busy node takes back",
    "cannot_scale": "burst cannot fix it, and its runtime allows no quota scaling",
    "helped": "the burst or scaling that it has is at work",
    "rarely_throttled": "it is rarely throttled",
    "not_throttled": "it is not throttled",
    "idle": "it is idle",
    "no_limit": "it has no CPU limit",
    "too_little_data": "there is too little data to tell",
}


def action(row: Mapping[str, Any]) -> str:
    if row["verdict"] == "limit":
        whose = "the pod's limit" if row["level"] == "pod" else "the limit"
        return f"raise {whose} to {row['suggested_limit_millicores']}m"
    if row["verdict"] == "scaling":
        return f"scale quota, max_quota {row['max_quota_percent']:g}%"
    return "give it burst" if row["verdict"] == "burst" else "nothing to do"


def why(row: Mapping[str, Any]) -> str:
    return _WHY[row["reason"]]


def figures(row: Mapping[str, Any]) -> str:
    """For a throttled container; empty for any other."""
    if not row["spikes"]:
        return ""
    text = (
        f"throttled in {row['throttled_periods']} of {row['periods']} periods, "
        f"its pod in {row['pod_throttled_periods']}; for up to {row['longest_throttled_s']:g} s on end"
    )
    if row["reason"] == "saturated":
        return text
    text += (
        f"; the largest of {row['spikes']} spikes took {row['largest_spike_us'] / 1000:.0f} ms of CPU, "
        f"against a quota of {row['limit_us'] / 1000:g} ms"
    )
    left = row["throttled_periods_with_burst"]
    return text if left is None else f"{text}; a replay with burst leaves {left} throttled"
