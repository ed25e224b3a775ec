"""A namespace of one runaway and a namespace of ten share what the node lends."""

from __future__ import annotations

import time
from typing import Any

from benchmarks import load
from benchmarks.cgroups import CPUS
from benchmarks.estimates import Row, row
from benchmarks.node import Node

LIMITS_M = {"one": [100], "ten": [20] * 10}
SETTLE_S, WINDOW_S = 8, 2


def shares(node: Node, ceiling_percent: float, **keys: Any) -> list[Row]:
    """`keys` are the policy's, and `ceiling_percent` is what they let loans fill the node to."""
    pods = {name: [node.add_pod(name, each, each)[0] for each in limits] for name, limits in LIMITS_M.items()}
    node.start_agent({name: {"max_quota": "10000%"} for name in pods}, **keys)
    for container in (container for containers in pods.values() for container in containers):
        node.start(container.cgroup, node.plan.services["go"][0], "spin", str(CPUS))
    time.sleep(SETTLE_S)
    borrowed: dict[str, list[list[float]]] = {name: [] for name in pods}
    percents = []
    for _round in range(node.plan.rounds or 5):
        busy = load.meter(load.busy_s)
        meters = {name: [load.meter(each.cgroup.used_s) for each in pods[name]] for name in pods}
        time.sleep(WINDOW_S)
        percents.append([100 * busy() / CPUS])
        for name, limits in LIMITS_M.items():
            # A namespace that got nothing must not end the run with a division by zero.
            borrowed[name].append([max(sum(meter() for meter in meters[name]) - sum(limits) / 1000, 0.001)])
    return [
        row("Borrowed by one pod", "us", "mean", "CPUs", borrowed["one"]),
        row("Borrowed by ten pods", "us", "mean", "CPUs", borrowed["ten"], borrowed["one"])
        | {"aim": [0.9, 1.1]},
        row("The node's use", "us", "mean", "% busy", percents)
        | {"aim": [ceiling_percent - 5, ceiling_percent + 3]},
    ]
