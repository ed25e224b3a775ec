"""What the helper uses on a node with 110 pods of two idle containers."""

from __future__ import annotations

import os
import subprocess
import sys
import time
from pathlib import Path

from benchmarks import load
from benchmarks.estimates import Row, row
from benchmarks.node import Node
from benchmarks.plan import namespace, rules

PODS = 110
# A window is a whole number of the agent's checks for drift.
SETTLE_S, WINDOW_S = 5, 4.2
_INTERPRETER = [sys.executable, "-IS", "-c", "import argparse,json,logging,socket"]


def agent(node: Node, arm: str, aim_percent: float) -> list[Row]:
    _add_pods(node, arm, PODS)
    node.start_agent(rules([arm], max_quota="300%"))
    # After a start the agent is more watchful, which is not its usual cost.
    time.sleep(SETTLE_S)
    percents = []
    for _round in range(node.plan.rounds or 3):
        used = load.meter(node.system.used_s)
        time.sleep(WINDOW_S)
        percents.append([100 * used()])
    assert node.agent
    rss_kib = int(Path(f"/proc/{node.agent.pid}/status").read_text().partition("VmRSS:")[2].split()[0])
    _add_pods(node, arm, 50)
    node.check_burst()
    return [
        row("The agent", arm, "mean", "% of a CPU", percents)
        | {"aim": [0, aim_percent], "notes": {"MiB": round(rss_kib / 1024, 1)}},
        row("Its answer to NRI at a start", arm, "p99", "ms", [[1000 * wait] for wait in node.nri_waits_s]),
    ]


def apply(node: Node) -> list[Row]:
    _add_pods(node, "burst", PODS)
    node.apply(rules(["burst"]))
    return _against_python(node, "An apply that changes nothing", ["apply", "--quiet"], aim=4)


def timer(node: Node) -> list[Row]:
    _add_pods(node, "burst", PODS)
    node.start_agent(rules(["burst"]))
    return _against_python(node, "An apply that ends at once", ["apply", "--quiet", "--unless-agent"])


def _against_python(node: Node, case: str, words: list[str], aim: float | None = None) -> list[Row]:
    bare, passes = [], []
    for _round in range(node.plan.rounds or 20):
        bare.append([_cpu_ms(_INTERPRETER)])
        passes.append([_cpu_ms(node.helper(*words))])
    return [
        row("A start of Python", "burst", "mean", "ms of CPU", bare),
        row(case, "burst", "mean", "ms of CPU", passes, bare) | ({"aim": [0, aim]} if aim else {}),
    ]


def _add_pods(node: Node, arm: str, pods: int) -> None:
    for _pod in range(pods):
        for container in node.add_pod(namespace(arm), 10, 400, 100):
            node.start(container.cgroup, "sleep", "infinity")


def _cpu_ms(command: list[str]) -> float:
    _pid, status, usage = os.wait4(os.posix_spawn(command[0], command, os.environ), 0)
    if status:
        raise subprocess.CalledProcessError(os.waitstatus_to_exitcode(status), command)
    return 1000 * (usage.ru_utime + usage.ru_stime)
