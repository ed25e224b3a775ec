"""Blocks of requests to services in pods. A block is one SSH command, so nothing polls."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from lab.cgroups import PodCgroups, parse, read_command
from lab.node import Node
from lab.replay import Request, replay_command

from benchmarks.rivals.cgroup import busy_and_total
from benchmarks.schedule import whole_ms

READ_NODE_TIMES = "read -r line </proc/stat; echo $line"
_SEPARATOR = "====="


@dataclass(frozen=True)
class Service:
    node: Node
    ip: str
    uid: str
    container_ids: Mapping[str, str]

    def cgroups(self) -> PodCgroups:
        return self.cgroups_in(self.node.sh(read_command(self.uid)))

    def cgroups_in(self, output: str) -> PodCgroups:
        own = (line for line in output.splitlines() if self.uid in line.replace("_", "-"))
        return parse("\n".join(own), self.container_ids)


class Stream(NamedTuple):
    service: Service
    work_ms: float
    groups: Sequence[Sequence[float]]  # Of arrival times.


@dataclass(frozen=True)
class Block:
    """What one stream saw, and what its service's cgroups did meanwhile."""

    latencies: list[list[float]]
    node_load: float
    before: PodCgroups
    after: PodCgroups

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


def node_load(times_before: str, times_after: str) -> float:
    busy, total = (new - old for old, new in zip(busy_and_total(times_before), busy_and_total(times_after)))
    return busy / total


def load_over(node: Node, seconds: int) -> float:
    return node_load(*node.sh(f"{READ_NODE_TIMES}; sleep {seconds}; {READ_NODE_TIMES}").splitlines())


def play(streams: Sequence[Stream], first: str = "") -> list[Block]:
    """A block for each stream, after the shell command `first`. Raises AssertionError if a request fails."""
    requests = sorted(
        (Request(due_ms, each.service.ip, whole_ms(each.work_ms, number)), stream, group)
        for stream, each in enumerate(streams)
        for group, times in enumerate(each.groups)
        for number, due_ms in enumerate(times)
    )
    read_cgroups = read_command(*(each.service.uid for each in streams))
    replay = replay_command(request for request, _stream, _group in requests)
    script = f"\necho {_SEPARATOR}\n".join(
        [f"{first}\n{read_cgroups}", READ_NODE_TIMES, replay, READ_NODE_TIMES, read_cgroups]
    )
    output = streams[0].service.node.sh(script)
    before, node_before, replies, node_after, after = output.split(f"\n{_SEPARATOR}\n")

    latencies: list[list[list[float]]] = [[[] for _group in each.groups] for each in streams]
    for (_request, stream, group), latency in zip(requests, json.loads(replies)):
        latencies[stream][group].append(latency)
    load = node_load(node_before, node_after)
    return [
        Block(seen, load, each.service.cgroups_in(before), each.service.cgroups_in(after))
        for each, seen in zip(streams, latencies)
    ]
