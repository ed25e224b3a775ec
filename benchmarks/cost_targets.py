"""Sums up samples of cost and judges them, the same way for the file tree and the guest."""

from __future__ import annotations

import math
import statistics
from collections.abc import Sequence
from typing import Any, NamedTuple

from benchmarks.estimates import Estimate, describe
from benchmarks.verdicts import Verdict, interval_at_most, verdict

Summary = dict[str, Any]

BASELINE = ["-c", "import argparse,json,logging,socket"]
# Runs a command and prints its Usage. A child's peak memory starts at its parent's, so the parent is small.
METER = """
import os, sys
_pid, status, usage = os.wait4(os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ), 0)
print(1000 * (usage.ru_utime + usage.ru_stime), usage.ru_maxrss / 1024)
sys.exit(os.waitstatus_to_exitcode(status))
"""
# Events in a row share a pod, and whatever else was running.
_EVENTS_IN_A_GROUP = 6


class Usage(NamedTuple):
    cpu_ms: float
    peak_mib: float


class Footprint(NamedTuple):
    core_percent: list[float]  # One for each window of time.
    rss_mib: float


def mean(values: Sequence[float]) -> Estimate:
    value, margin = statistics.mean(values), 1.96 * statistics.stdev(values) / math.sqrt(len(values))
    return Estimate(value=round(value, 2), low=round(value - margin, 2), high=round(value + margin, 2))


def pass_summary(usages: Sequence[Usage], baseline: Sequence[Usage]) -> Summary:
    return {
        "cpu_ms": mean([usage.cpu_ms for usage in usages]),
        "cpu_ratio": mean([ours.cpu_ms / theirs.cpu_ms for ours, theirs in zip(usages, baseline)]),
        "peak_mib": mean([usage.peak_mib for usage in usages]),
    }


def footprint_summary(footprint: Footprint) -> Summary:
    return {"core_percent": mean(footprint.core_percent), "rss_mib": round(footprint.rss_mib, 1)}


def answer_summary(answers_ms: Sequence[float]) -> Summary:
    starts = range(0, len(answers_ms), _EVENTS_IN_A_GROUP)
    return describe([answers_ms[start : start + _EVENTS_IN_A_GROUP] for start in starts])


def judge(one_pass: Summary, idle: Summary, scalable: Summary, answers: Summary) -> list[Verdict]:
    rss_mib = max(idle["rss_mib"], scalable["rss_mib"])
    return [
        interval_at_most("CPU time of apply, against the baseline", one_pass["cpu_ratio"], 4),
        verdict("the agent's RSS in MiB", rss_mib <= 25, rss_mib, 25),
        interval_at_most("percent of a core, idle", idle["core_percent"], 0.3),
        interval_at_most("percent of a core, all scalable", scalable["core_percent"], 3),
        interval_at_most("p99 of answers to NRI in ms", answers["p99_ms"], 50),
    ]
