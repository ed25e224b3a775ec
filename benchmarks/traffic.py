"""HTTP services in pods, and blocks of requests to them. A block is one SSH command, so nothing polls."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from lab import cgroups
from lab.cluster import Cluster
from lab.manifests import pod_manifest
from lab.node import Node
from lab.waiting import wait_for
from lab.workload import PROGRAM_ON_NODE

from benchmarks.rivals.cgroup import busy_and_total
from benchmarks.schedule import whole_ms

READ_NODE_TIMES = "read -r line </proc/stat; echo $line"
_SEPARATOR = "====="
# Lets the SSH command's own start die down.
_SETTLE_MS = 100


@dataclass(frozen=True)
class Service:
    node: Node
    ip: str
    uid: str
    container_ids: Mapping[str, str]

    def cgroups(self) -> cgroups.PodCgroups:
        return cgroups.parse(self.node.sh(cgroups.read_command(self.uid)), self.container_ids)


class Stream(NamedTuple):
    service: Service
    work_ms: float
    groups: Sequence[Sequence[float]]  # Of arrival times.


@dataclass(frozen=True)
class Block:
    """What the first stream saw, and what the watched service's cgroups did meanwhile."""

    latencies: list[list[float]]
    node_load: float
    before: cgroups.PodCgroups
    after: cgroups.PodCgroups

    def record(self) -> dict[str, Any]:
        before, after = self.before.container, self.after.container
        return {
            "latencies": self.latencies,
            "node_load": self.node_load,
            "used_ms": (after.stat["usage_usec"] - before.stat["usage_usec"]) / 1000,
            "container_throttled": after.throttled - before.throttled,
            "pod_throttled": self.after.pod.throttled - self.before.pod.throttled,
            "quota_before_us": before.quota,
            "quota_after_us": after.quota,
        }


def start_services(cluster: Cluster, resources: Mapping[str, Mapping[str, Any]]) -> dict[str, Service]:
    """A warmed-up pod for each name, which is also its label `arm`."""
    pods = {
        name: cluster.apply(
            pod_manifest(name.replace("_", "-"), labels={"arm": name}, command=["workload", "serve"], **each),
            wait=False,
        )
        for name, each in resources.items()
    }
    services = {}
    for name, pod in pods.items():
        pod.wait_running()
        wait_for(pod.logs, until=lambda text: "listening" in text, what=f"{pod} to listen")
        services[name] = Service(cluster.node, pod.ip, pod.uid, pod.container_ids())
    # Each thread's first request pays for page faults, and for translation when emulated.
    warm_up = [Stream(service, 1, [range(0, 2000, 60)]) for service in services.values()]
    play(warm_up, watch=warm_up[0].service)
    return services


def node_load(times_before: str, times_after: str) -> float:
    busy, total = (new - old for old, new in zip(busy_and_total(times_before), busy_and_total(times_after)))
    return busy / total


def load_over(node: Node, seconds: int) -> float:
    return node_load(*node.sh(f"{READ_NODE_TIMES}; sleep {seconds}; {READ_NODE_TIMES}").splitlines())


def play(streams: Sequence[Stream], watch: Service) -> Block:
    """Raises AssertionError if any request fails."""
    requests = sorted(
        (due_ms, stream, group, whole_ms(each.work_ms, number))
        for stream, each in enumerate(streams)
        for group, times in enumerate(each.groups)
        for number, due_ms in enumerate(times)
    )
    lines = "".join(
        f"{due_ms + _SETTLE_MS:.1f} {streams[stream].service.ip} {work_ms}\n"
        for due_ms, stream, _group, work_ms in requests
    )
    read_cgroups = cgroups.read_command(watch.uid)
    # At real-time priority, so that the client's own wait for a CPU is not counted as latency.
    replay = f"chrt --fifo 1 {PROGRAM_ON_NODE} replay <<END || exit\n{lines}END"
    script = f"\necho {_SEPARATOR}\n".join(
        [read_cgroups, READ_NODE_TIMES, replay, READ_NODE_TIMES, read_cgroups]
    )
    before, node_before, replies, node_after, after = watch.node.sh(script).split(f"\n{_SEPARATOR}\n")

    latencies: list[list[float]] = [[] for _group in streams[0].groups]
    for (_due_ms, stream, group, _work_ms), latency in zip(requests, json.loads(replies)):
        if stream == 0:
            latencies[group].append(latency)
    return Block(
        latencies,
        node_load(node_before, node_after),
        cgroups.parse(before, watch.container_ids),
        cgroups.parse(after, watch.container_ids),
    )
