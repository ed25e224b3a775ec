"""The demo: two equal pods take turns at requests, and the site playbook gives burst to one of them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

from lab.cluster import Cluster, Pod
from lab.commands import progress
from lab.errors import LabError
from lab.node import Node, inventory_hosts
from lab.playbook import run_playbook
from lab.replay import Request, replay_command
from lab.target import Target
from lab.waiting import wait_for

LIMIT = "400m"
REQUEST_MS = 60
REQUESTS = 60
EVERY_MS = 430
POLICY = {"rules": [{"name": "demo", "match": {"namespaces": ["treated"]}}]}
# Of two equal pods, one would be faster this often in fewer than 1 of 500 runs.
CLEAR_LEAD = 42


@dataclass(frozen=True)
class Measurement:
    latencies: Sequence[float]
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
            "throttled periods, container": str(self.container_throttled),
            "throttled periods, pod": str(self.pod_throttled),
        }


def measure(pods: Sequence[Pod]) -> list[Measurement]:
    """The pods take turns, so that a slow spell of the machine falls on them alike."""
    ips = [pod.ip for pod in pods] * REQUESTS
    requests = [Request(turn * EVERY_MS / len(pods), ip, REQUEST_MS) for turn, ip in enumerate(ips)]
    before = [pod.cgroups() for pod in pods]
    latencies = pods[0].cluster.node.json(replay_command(requests))
    after = [pod.cgroups() for pod in pods]
    return [
        Measurement(
            latencies[index :: len(pods)],
            new.container.burst or 0,
            new.container.throttled - old.container.throttled,
            new.pod.throttled - old.pod.throttled,
        )
        for index, (old, new) in enumerate(zip(before, after))
    ]


def table(measurements: Sequence[Measurement]) -> str:
    columns = [each.rows() for each in measurements]
    rows = [("", ["control", "treated"] * 2)]
    rows += [(label, [column[label] for column in columns]) for label in columns[0]]
    lines = [f"{label:<28}" + "".join(f"{cell:>11}" for cell in cells) for label, cells in rows]
    return "\n".join([f"{'':<28}{'before the playbook':>22}{'after the playbook':>22}", *lines])


def conclusion(control: Measurement, treated: Measurement) -> str:
    if not treated.burst_us:
        raise LabError("the playbook gave the treated pod no burst")
    faster = sum(ours < theirs for ours, theirs in zip(treated.latencies, control.latencies))
    count = f"With burst, the treated pod was faster than the control in {faster} of {REQUESTS} turns"
    if faster <= REQUESTS - CLEAR_LEAD:
        return f"{count}. Noise does not explain so few: please report this output."
    if faster < CLEAR_LEAD:
        return f"{count}, which may be chance.\nThis machine is too noisy to tell. Try again when it is idle."
    if treated.percentile(90) >= control.percentile(90):
        return f"{count}.\nThis machine is too noisy to tell about the p90, which its stalls have set."
    return f"{count}."


def _start(cluster: Cluster, namespace: str) -> Pod:
    pod = cluster.pod("spiky", namespace=namespace, limit=LIMIT, command=["workload", "serve"])
    wait_for(lambda: "listening" in pod.logs(), what="the service to listen")
    # The first requests pay for page faults, and for translation when emulated.
    pod.load(ms=1, count=20, every_ms=50)
    return pod


def run_demo(target: Target) -> str:
    cluster = Cluster(Node(inventory_hosts(target)[0], target), target)
    progress(f"Starting two pods with a CPU limit of {LIMIT}")
    pods = [_start(cluster, namespace) for namespace in ("control", "treated")]
    containers = [pod.container_ids() for pod in pods]
    progress("Measuring both without burst")
    before = measure(pods)
    progress("Running the playbook cpuburst.node.site, with a policy for one of them")
    site = run_playbook(target, "cpuburst.node.site", {"burst_policy": POLICY})
    if site.rc != 0:
        raise LabError(f"the playbook failed:\n{site.output}")
    progress("Measuring both again")
    after = measure(pods)
    if [pod.container_ids() for pod in pods] != containers:
        raise LabError("a container restarted between the measurements")
    return (
        f"\nTwo equal pods with a limit of {LIMIT}, never restarted, take turns."
        f"\nEach gets {REQUESTS} requests of {REQUEST_MS} ms CPU, one every {EVERY_MS} ms."
        f"\n\n{table([*before, *after])}\n\n{conclusion(*after)}\n"
    )
