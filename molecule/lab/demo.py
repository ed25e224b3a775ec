"""The demo: one service, measured before and after the site playbook."""

from __future__ import annotations

import math
from dataclasses import dataclass

from lab.cluster import Cluster, Pod
from lab.commands import progress
from lab.errors import LabError
from lab.node import Node, inventory_hosts
from lab.playbook import run_playbook
from lab.target import Target
from lab.waiting import wait_for

LIMIT = "400m"
REQUEST_MS = 60
REQUESTS = 60
EVERY_MS = 370
POLICY = {"rules": [{"name": "demo", "match": {"namespaces": ["demo"]}}]}


@dataclass(frozen=True)
class Measurement:
    latencies: list[float]
    burst_us: int
    container_throttled: int
    pod_throttled: int

    def percentile(self, percent: int) -> float:
        return sorted(self.latencies)[math.ceil(len(self.latencies) * percent / 100) - 1]

    def rows(self) -> dict[str, str]:
        return {
            "burst": f"{self.burst_us / 1000:.0f} ms",
            "latency p50": f"{self.percentile(50):.0f} ms",
            "latency p90": f"{self.percentile(90):.0f} ms",
            "latency max": f"{self.percentile(100):.0f} ms",
            "throttled periods, container": str(self.container_throttled),
            "throttled periods, pod": str(self.pod_throttled),
        }


def measure(pod: Pod) -> Measurement:
    before = pod.cgroups()
    latencies = pod.load(ms=REQUEST_MS, count=REQUESTS, every_ms=EVERY_MS)
    after = pod.cgroups()
    return Measurement(
        latencies,
        after.container.burst or 0,
        after.container.throttled - before.container.throttled,
        after.pod.throttled - before.pod.throttled,
    )


def table(before: Measurement, after: Measurement) -> str:
    rows = [("", "before", "after")]
    rows += [(label, value, after.rows()[label]) for label, value in before.rows().items()]
    return "\n".join(f"{label:<30}{old:>9}{new:>9}" for label, old, new in rows)


def run_demo(target: Target) -> str:
    cluster = Cluster(Node(inventory_hosts(target)[0], target), target)
    progress(f"Starting a service with a CPU limit of {LIMIT}")
    pod = cluster.pod("spiky", namespace="demo", limit=LIMIT, command=["workload", "serve"])
    wait_for(lambda: "listening" in pod.logs(), what="the service to listen")
    containers = pod.container_ids()
    # The first requests pay for page faults, and for translation when emulated.
    pod.load(ms=1, count=20, every_ms=50)
    progress("Measuring without burst")
    before = measure(pod)
    progress("Running the playbook cpuburst.node.site")
    site = run_playbook(target, "cpuburst.node.site", {"burst_policy": POLICY})
    if site.rc != 0:
        raise LabError(f"the playbook failed:\n{site.output}")
    progress("Measuring with burst")
    after = measure(pod)
    if pod.container_ids() != containers:
        raise LabError("the container restarted between the measurements")
    return (
        f"\nOne pod, limit {LIMIT}, never restarted."
        f" {REQUESTS} requests of {REQUEST_MS} ms CPU, one every {EVERY_MS} ms.\n\n{table(before, after)}\n"
    )
