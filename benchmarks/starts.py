"""The time from a new container to Tomcat's first answer, with a limit of 500m."""

from __future__ import annotations

import time

from benchmarks import traffic
from benchmarks.cgroups import CPUS
from benchmarks.estimates import Row, row
from benchmarks.node import Node
from benchmarks.plan import UNLIMITED, namespace, rules
from benchmarks.services import ONE_PROCESSOR

LIMIT_M = 500


def jvm(node: Node, busy: float) -> list[Row]:
    """`busy` is the node's use before the start."""
    arms = [
        arm for arm in node.plan.choose(("no_limit", "no_limit_again", "limit", "us")) if arm != "koordinator"
    ]
    node.start_agent(rules([*arms, "us"], startup_quota="400%"))
    _start(node, "no_limit")  # It reads the files into memory.
    node.fill(busy * CPUS)
    times: dict[str, list[list[float]]] = {arm: [] for arm in arms}
    answers: dict[str, set[str]] = {arm: set() for arm in arms}
    for _round in range(node.plan.rounds or 3):
        for arm in arms:
            # The last start would still count as the node's load.
            time.sleep(1 if namespace(arm) in rules(arms) else 0.1)
            seconds, answer = _start(node, arm)
            times[arm].append([seconds])
            answers[arm].add(answer.split()[-1])
    return [
        row("Tomcat's first answer", arm, "mean", "s", times[arm], times[arms[0]])
        | {"notes": {"processors seen": " or ".join(sorted(answers[arm]))}}
        | ({"aim": [0, 1.1]} if arm == "us" else {})
        for arm in arms
    ]


def _start(node: Node, arm: str) -> tuple[float, str]:
    port, is_free, began = next(traffic.PORTS), arm in UNLIMITED, time.monotonic()
    (container,) = node.add_pod(namespace(arm), LIMIT_M, None if is_free else LIMIT_M, age_s=0)
    process = node.start(
        container.cgroup, *(ONE_PROCESSOR if is_free else ()), *node.plan.services["jvm"], str(port)
    )
    answer = traffic.first_answer(port)
    seconds = time.monotonic() - began
    process.kill()
    process.wait()
    node.remove_pod(container)
    return seconds, answer
