"""The same costs on a real node that is filled with pods, and the module calls of a `site` run."""

from __future__ import annotations

import json
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from lab.cluster import Cluster, Pod
from lab.commands import progress
from lab.errors import LabError
from lab.expectations import POLICY_FILE, agent_status, stopped, wait_for_nri
from lab.manifests import container
from lab.node import Node, inventory_hosts
from lab.target import Target
from lab.waiting import wait_for

from benchmarks.cost_targets import (
    BASELINE,
    METER,
    Footprint,
    Usage,
    answer_summary,
    footprint_summary,
    judge,
    pass_summary,
)
from benchmarks.testbed import AGENT, ONESHOT_UNITS, WITH_NRI, run_site
from benchmarks.traffic import load_over
from benchmarks.verdicts import verdict

# A node is full at kubelet's default limit, when memory runs low, or when sleeping pods keep it this busy.
MOST_PODS, SPARE_MIB, FULL_LOAD = 110, 500, 0.8
BATCH, ROUNDS, WINDOWS, WINDOW_S, REPLACED = 10, 8, 6, 4.5, 6
SOCKET, STOPWATCH = "/run/nri/nri.sock", "/run/lab-nri-stopwatch"
VARIABLES = {"burst_policy": {"rules": [{"match": "all"}]}, **WITH_NRI}


def add_pod(cluster: Cluster, name: str) -> Pod:
    containers = [
        container("app", limit="400m", request="1m"),
        container("sidecar", limit="100m", request="1m"),
    ]
    return cluster.pod(name, containers=containers, wait=False)


def fill(cluster: Cluster) -> tuple[list[Pod], dict[str, int]]:
    """The pods, and how full they leave the node."""
    pods: list[Pod] = []
    while True:
        batch = [add_pod(cluster, f"pod-{len(pods) + number}") for number in range(BATCH)]
        pods += [pod.wait_running(timeout=600) for pod in batch]
        load = load_over(cluster.node, 10)
        free_mib = int(cluster.node.sh("grep MemAvailable /proc/meminfo").split()[1]) // 1024
        progress(f"{len(pods)} pods are running; the node is {load:.0%} busy, with {free_mib} MiB free")
        if len(pods) >= MOST_PODS or free_mib < SPARE_MIB or load > FULL_LOAD:
            return pods, {"pods": len(pods), "node_load_percent": round(100 * load), "free_mib": free_mib}


def usage_of(node: Node, *command: str) -> Usage:
    return Usage(*map(float, node.sh(shlex.join(["python3", "-IS", "-c", METER, *command])).split()))


def footprint(node: Node, max_quota: str) -> Footprint:
    policy = {"rules": [{"name": "all", "match": "all", "max_quota": max_quota}]}
    node.put(POLICY_FILE, json.dumps(policy))
    node.sh("cpuburst apply --quiet")
    proc = f"/proc/{agent_status(node)['pid']}"
    clocks = f"echo $(cut -d' ' -f1 /proc/uptime {proc}/task/*/schedstat)"
    # The first window is left out: the agent may still be following the new policy.
    lines = node.sh(f"for window in $(seq 0 {WINDOWS}); do sleep {WINDOW_S}; {clocks}; done").splitlines()
    marks = [(float(line.split()[0]), sum(map(int, line.split()[1:])) / 1e9) for line in lines]
    percents = [100 * (new[1] - old[1]) / (new[0] - old[0]) for old, new in zip(marks, marks[1:])]
    return Footprint(percents, int(node.sh(f"grep VmRSS {proc}/status").split()[1]) / 1024)


@contextmanager
def timed_answers(node: Node) -> Iterator[list[float]]:
    answers: list[float] = []
    node.put(f"{STOPWATCH}.py", (Path(__file__).parent / "nri_stopwatch.py").read_text())
    node.sh(
        f"systemctl stop {AGENT}; mv {SOCKET} {SOCKET}.real; systemd-run --collect --unit=lab-nri-stopwatch"
        f" -p StandardOutput=truncate:{STOPWATCH}.out python3 {STOPWATCH}.py {SOCKET} {SOCKET}.real"
    )
    try:
        wait_for(lambda: node.run(f"test -S {SOCKET}").rc == 0)
        node.sh(f"systemctl start {AGENT}")
        wait_for_nri(node)
        handshakes = len(node.sh(f"cat {STOPWATCH}.out").split())
        yield answers
        answers += map(float, node.sh(f"cat {STOPWATCH}.out").split()[handshakes:])
    finally:
        node.run(f"mv {SOCKET}.real {SOCKET}; systemctl stop lab-nri-stopwatch")


def measure(target: Target) -> dict[str, Any]:
    run_site(target, VARIABLES)
    node = Node(inventory_hosts(target)[0], target)
    cluster = Cluster(node, target)
    with stopped(node, AGENT, *ONESHOT_UNITS):
        pods, fullness = fill(cluster)
    wait_for_nri(node)
    node.sh("cpuburst apply --quiet")
    unchanged = run_site(target, VARIABLES, "-vvv")
    calls = unchanged.output.count("Using module file ")
    if unchanged.changed or not calls:
        raise LabError(f"expected module calls and no change:\n{unchanged.output}")

    with stopped(node, *ONESHOT_UNITS):
        rounds = [
            (usage_of(node, "python3", "-IS", *BASELINE), usage_of(node, "cpuburst", "apply", "--quiet"))
            for _round in range(ROUNDS)
        ]
        scalable, idle = (footprint_summary(footprint(node, most)) for most in ("300%", "100%"))
        with timed_answers(node) as answers_ms:
            for old in pods[:REPLACED]:
                old.delete()
                new = add_pod(cluster, f"new-{old.name}").wait_running()
                new.resize("200m")
                wait_for(new.cgroups, 300, until=lambda now: now.pod.quota == now.pod.burst == 30_000)
    baseline, passes = zip(*rounds)
    one_pass, answers = pass_summary(passes, baseline), answer_summary(answers_ms)
    return {
        "method": fullness | {"rounds": ROUNDS, "agent_seconds": WINDOWS * WINDOW_S},
        "baseline": pass_summary(baseline, baseline),
        "apply": one_pass,
        "agent_idle": idle,
        "agent_scalable": scalable,
        "nri_answer": answers,
        "targets": [
            *judge(one_pass, idle, scalable, answers),
            verdict("module calls of a no-change site run", calls <= 25, calls, 25),
        ],
    }
