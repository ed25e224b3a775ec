"""What the agent uses while every container may borrow, and some do by top-ups."""

from __future__ import annotations

import json
import time
from pathlib import Path
from typing import Any

from fakes.node import FakeNode

from benchmarks.cost_agent import PERIOD_S, WINDOW_S, cpu_seconds, running_agent
from benchmarks.cost_node import full_node
from benchmarks.cost_targets import mean

BORROWERS, CPUS, STEPS_IN_A_PERIOD = 10, 32, 10
# Just under max_quota, where a borrower is due a top-up most often.
BORROWERS_SHARE, OTHERS_SHARE = 2.9, 0.4


def let_pods_borrow(node: FakeNode, seconds: float) -> None:
    began = time.monotonic()
    for step in range(round(seconds / PERIOD_S * STEPS_IN_A_PERIOD)):
        phase = step % STEPS_IN_A_PERIOD
        for pod in node.pods[:BORROWERS]:
            used_us = round(pod["app"].quota_us * BORROWERS_SHARE / STEPS_IN_A_PERIOD)
            for owner in (pod, pod["app"]):
                node.kernel.account(owner.cgroup, used_us, not phase, not phase)
        for pod in node.pods[BORROWERS + phase :: STEPS_IN_A_PERIOD]:
            for owner in (pod, *pod.running):
                node.kernel.account(owner.cgroup, round(owner.quota_us * OTHERS_SHARE))
        node.account_cpu(PERIOD_S / STEPS_IN_A_PERIOD, CPUS / 2)
        time.sleep(max(began + (step + 1) * PERIOD_S / STEPS_IN_A_PERIOD - time.monotonic(), 0))


def _writes(proc: Path) -> int:
    return int((proc / "io").read_text().partition("syscw:")[2].split()[0])


def measure_lending(pods: int, windows: int) -> dict[str, Any]:
    with full_node(pods) as node:
        node.cpus = CPUS
        node.set_policy({"max_quota": "300%", "lend_by": "top-up"})
        with running_agent(node) as (proc, _answer_ms):
            marks = []
            for _window in range(1 + windows):
                let_pods_borrow(node, WINDOW_S)
                marks.append((time.monotonic(), cpu_seconds(proc), _writes(proc)))
            accounts = json.loads((node.root / "run/cpuburst/loans.json").read_text())["accounts"].values()
    if (loans := sum(account["loan_cpus"] > 0 for account in accounts)) != BORROWERS:
        raise SystemExit(f"{loans} containers had a loan, not {BORROWERS}")
    percents = [100 * (new[1] - old[1]) / (new[0] - old[0]) for old, new in zip(marks, marks[1:])]
    writes = (marks[-1][2] - marks[0][2]) / (marks[-1][0] - marks[0][0])
    return {"core_percent": mean(percents), "writes_a_second": round(writes)}
