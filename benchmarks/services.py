"""Starts the pods of an experiment's arms."""

from __future__ import annotations

import contextlib
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass

from benchmarks import traffic
from benchmarks.cgroups import CPUS
from benchmarks.node import Container, Node
from benchmarks.plan import UNLIMITED, namespace

LIMIT_M = 300
# What a JVM chooses under our limits, so that it makes the same choices without one.
ONE_PROCESSOR = ["env", "JAVA_TOOL_OPTIONS=-XX:ActiveProcessorCount=1"]


@dataclass
class Service:
    container: Container
    port: int
    process: subprocess.Popen[bytes]


def add_container(node: Node, arm: str, request_m: int = LIMIT_M, limit_m: int = LIMIT_M) -> Container:
    return node.add_pod(namespace(arm), request_m, None if arm in UNLIMITED else limit_m)[0]


def serve(node: Node, container: Container, runtime: str = "go") -> Service:
    """Warmed up, as a service is that has run for a while. Call it before the agent starts."""
    port = next(traffic.PORTS)
    if runtime == "jvm":
        # Under its limit, each JVM would take ten seconds to start.
        container.set_quotas(None)
    process = node.start(container.cgroup, *ONE_PROCESSOR, *node.plan.services[runtime], str(port))
    traffic.first_answer(port)
    traffic.replay(traffic.spike(port, 200, 1, 0.3) if runtime == "jvm" else traffic.spike(port, 5, 1, 0.01))
    container.set_quotas(container.quota_us)
    return Service(container, port, process)


@contextlib.contextmanager
def running_away(node: Node, container: Container) -> Iterator[None]:
    """Meanwhile the container wants four times the machine."""
    process = node.start(container.cgroup, node.plan.services["go"][0], "spin", str(4 * CPUS))
    yield
    process.kill()
    process.wait()
