"""Pods that answer HTTP, in each language runtime, started and warmed up."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

from lab import gateway, jvm
from lab.cluster import Cluster
from lab.waiting import wait_for

from benchmarks.traffic import Service, Stream, play

C, JVM = "c", "jvm"
GO = {f"go_{release}": release for release in gateway.RELEASES}
RUNTIMES = (*GO, JVM)
# The first makes a JVM without a limit choose as the others do. Emulated, the second compiler would not be
# done within the run.
JVM_FLAGS = ("-XX:ActiveProcessorCount=1", "-XX:TieredStopAtLevel=1")
# The first requests pay for page faults and compilation, and for translation when emulated.
_WARM_UP_BLOCKS = {C: 1, JVM: 8} | dict.fromkeys(GO, 1)
_WARM_UP = [range(0, 3000, 100)]


class Resources(NamedTuple):
    request: str
    limit: str | None = None


def start_services(cluster: Cluster, runtime: str, arms: Mapping[str, Resources]) -> dict[str, Service]:
    """A pod for each arm, which is also its label `arm`."""
    program = _program(cluster, runtime)
    pods = {
        arm: cluster.pod(arm.replace("_", "-"), labels={"arm": arm}, wait=False, **each._asdict(), **program)
        for arm, each in arms.items()
    }
    services = {
        arm: Service(cluster.node, pod.wait_running().ip, pod.uid, pod.container_ids())
        for arm, pod in pods.items()
    }
    first = [Stream(service, 0, [[0]]) for service in services.values()]
    wait_for(lambda: play(first), 600, what=f"the {runtime} services to answer", interval=5)
    for _block in range(_WARM_UP_BLOCKS[runtime]):
        play([Stream(service, 1, _WARM_UP) for service in services.values()])
    return services


def _program(cluster: Cluster, runtime: str) -> Mapping[str, Any]:
    if runtime == JVM:
        return {"image": jvm.IMAGE, "command": [jvm.PROGRAM, *JVM_FLAGS]}
    if runtime in GO:
        upstream = cluster.pod("upstream", request="100m", command=["workload", "upstream"]).ip
        return {"image": gateway.IMAGE, "command": [gateway.program(GO[runtime]), f"http://{upstream}:8080"]}
    return {"command": ["workload", "serve"]}
