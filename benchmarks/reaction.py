"""How long the product takes to react, on a real guest. In seconds."""

from __future__ import annotations

import random
import statistics
import time
from collections.abc import Callable, Iterator
from typing import Any

from lab.cluster import Cluster, Pod
from lab.commands import progress
from lab.expectations import agent_status, stopped, wait_for_burst, wait_for_quota
from lab.node import Node, inventory_hosts
from lab.target import Target
from lab.waiting import wait_for
from lab.workload import PROGRAM_ON_NODE

from benchmarks.testbed import run_site

SAMPLES = 3
VARIABLES = {
    "burst_kubeconfig": "/etc/kubernetes/kubelet.conf",
    # As on a node with NRI off, whatever an earlier part did to containerd.
    "burst_nri_socket": "/run/no-nri.sock",
    "cpuburst_manage_nri": False,
    "burst_policy": {
        "rules": [{"match": {"pods": "scaled"}, "max_quota": "300%"}, {"match": "all"}],
        "annotations": {"namespaces": "*"},
        "node_threshold": "70%",
    },
}
BASE, RAISED = 10_000, 29_999

# Runs on the guest, so that neither SSH nor the start of a process is timed.
STOPWATCH = """
import os, sys, time
action, path, wanted = sys.argv[1:]
os.system(action)
began = time.monotonic()
while open(path).read().split()[0] != wanted and time.monotonic() < began + 60:
    time.sleep(0.01)
print(time.monotonic() - began)
"""


def on_guest(node: Node, action: str, path: str, wanted: int) -> float:
    return float(node.sh(f'python3 /run/stopwatch.py "{action}" {path} {wanted}'))


def from_here(action: Callable[[], object], node: Node, path: str, wanted: int) -> float:
    action()
    began = time.monotonic()
    wait_for(lambda: node.sh(f"cat {path}").split()[0] == str(wanted), interval=0.02)
    return time.monotonic() - began


def repairs(pod: Pod) -> Iterator[float]:
    path = pod.cgroups().container.burst_file
    phases = random.Random(0)
    for _sample in range(SAMPLES):
        # Or each reset would come just after the agent's look.
        time.sleep(phases.uniform(0, 1.25))
        yield on_guest(pod.cluster.node, f"echo 80 >{path}", path, 80_000)


def downsizes(pod: Pod) -> Iterator[float]:
    path = pod.cgroups().pod.path + "/cpu.max"
    for step in range(1, SAMPLES + 1):
        milli = (pod.cgroups().pod.quota or 0) // 100 - 10 * step
        yield from_here(lambda: pod.resize(f"{milli}m"), pod.cluster.node, path, 100 * milli)  # noqa: B023
        wait_for_burst(pod, 100 * milli)


def annotation_edits(pod: Pod) -> Iterator[float]:
    cgroup = pod.cgroups().container
    for _sample in range(SAMPLES):
        yield from_here(
            lambda: pod.annotate({"cpuburst/burst": "none"}), pod.cluster.node, cgroup.burst_file, 0
        )
        pod.annotate({"cpuburst/burst": None})
        wait_for_burst(pod, cgroup.quota or 0)


def scaling(pod: Pod) -> Iterator[tuple[float, float, float]]:
    """From load to the raise, from a full node to the return, and from kill -9 to the return."""
    node, cgroup = pod.cluster.node, pod.cgroups().container.path
    quota = f"{cgroup}/cpu.max"
    burn = f"setsid --fork {PROGRAM_ON_NODE} burn {{}} </dev/null >/dev/null 2>&1"
    node.sh(burn.format(1))
    burner = node.sh("grep -lsx cpuburst-worklo /proc/[0-9]*/comm | cut -d/ -f3")
    node.sh(f"kill -STOP {burner}; echo {burner} >{cgroup}/cgroup.procs")
    for _sample in range(SAMPLES):
        wait_for_quota(pod, BASE)
        # The agent lends only once it has seen a calm node for a while.
        time.sleep(5)
        rise = on_guest(node, f"kill -CONT {burner}", quota, RAISED)
        back = on_guest(node, "systemctl start lab-neighbour", quota, BASE)
        node.sh("systemctl stop lab-neighbour")
        wait_for_quota(pod, RAISED)
        killed = on_guest(node, f"kill -9 {agent_status(node)['pid']}; kill -STOP {burner}", quota, BASE)
        wait_for(lambda: agent_status(node))
        yield rise, back, killed
    node.sh(f"kill -9 {burner}")


def measure(target: Target) -> dict[str, Any]:
    node = Node(inventory_hosts(target)[0], target)
    cluster = Cluster(node, target)
    run_site(target, VARIABLES)
    node.put("/run/stopwatch.py", STOPWATCH)
    node.put("/run/systemd/system/lab-neighbour.service", f"[Service]\nExecStart={PROGRAM_ON_NODE} burn 4\n")
    plain, scaled = cluster.pod("plain", limit="800m"), cluster.pod("scaled", limit="100m")
    wait_for_burst(scaled, BASE)

    results: dict[str, list[float]] = {}
    progress("Measuring the agent, with NRI off")
    with stopped(node, "cpuburst.path", "cpuburst.timer", "cpuburst.service"):
        results["drift_repair"] = list(repairs(plain))
        results["annotation_edit"] = list(annotation_edits(plain))
        results["downsize_agent"] = list(downsizes(plain))
        for name, values in zip(("quota_raise", "threshold_return", "kill_return"), zip(*scaling(scaled))):
            results[name] = list(values)
    progress("Measuring the path unit")
    with stopped(node, "cpuburst-agent"):
        results["downsize_path_unit"] = list(downsizes(plain))
    cluster.remove_pods()
    return {
        name: {
            "median": round(statistics.median(values), 2),
            "max": round(max(values), 2),
            "samples": len(values),
        }
        for name, values in results.items()
    }
