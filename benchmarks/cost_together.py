"""What the agent and the timer's oneshot use together: on a quiet node, and as pods start."""

from __future__ import annotations

import contextlib
import os
import time
from pathlib import Path
from typing import Any

from fakes.node import FakeNode

from benchmarks.cost_agent import cpu_seconds, let_pods_work, memory_mib, running_agent
from benchmarks.cost_node import LIMITS, full_node, helper_command
from benchmarks.cost_targets import mean

TIMER_S = 30
# A window holds one of the agent's own passes.
RUNS_IN_A_WINDOW, WINDOWS = 4, 3
STARTS = 5


def run_oneshot(node: FakeNode, *arguments: str) -> tuple[float, float]:
    """Its CPU seconds and peak private memory. The interpreter's files are in the agent's RSS already."""
    command, private_mib = helper_command(node, "apply", "--quiet", *arguments), 0.0
    pid = os.posix_spawn(command[0], command, os.environ)
    while not (ended := os.wait4(pid, os.WNOHANG))[0]:
        with contextlib.suppress(OSError, IndexError):
            private_mib = max(private_mib, memory_mib(Path(f"/proc/{pid}"), "RssAnon"))
    if ended[1]:
        raise SystemExit(f"{command} ended with the status {ended[1]}")
    return ended[2].ru_utime + ended[2].ru_stime, private_mib


def measure_together(pods: int) -> dict[str, Any]:
    percents, oneshots = [], []
    with full_node(pods) as node, running_agent(node) as (proc, answer_ms):
        let_pods_work(node, 6, 0.4)
        for _window in range(WINDOWS):
            began, agent_before = time.monotonic(), cpu_seconds(proc)
            for _run in range(RUNS_IN_A_WINDOW):
                let_pods_work(node, TIMER_S, 0.4)
                oneshots.append(run_oneshot(node, "--linger", "5"))
            used = cpu_seconds(proc) - agent_before + sum(cpu for cpu, _mib in oneshots[-RUNS_IN_A_WINDOW:])
            percents.append(100 * used / (time.monotonic() - began))
        node.on_event, at_starts = answer_ms, []
        for number in range(STARTS):
            node.remove_pod(node.pods[0])
            node.add_pod(f"new-{number}", LIMITS)
            at_starts.append(run_oneshot(node, "--linger", "5"))
        agent_mib, whole_pass_mib = memory_mib(proc), run_oneshot(node)[1]
    return {
        "seconds": WINDOWS * RUNS_IN_A_WINDOW * TIMER_S,
        "core_percent": mean(percents),
        "oneshot_cpu_ms": mean([1000 * cpu for cpu, _mib in oneshots]),
        "oneshot_cpu_ms_at_a_start": mean([1000 * cpu for cpu, _mib in at_starts]),
        "memory_mib": round(agent_mib + max(mib for _cpu, mib in oneshots + at_starts), 1),
        "memory_during_a_whole_pass_mib": round(agent_mib + whole_pass_mib, 1),
    }
