"""One start of the JVM service, watched from its container's first command to its first answer."""

from __future__ import annotations

import json
import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any

from lab.cluster import Cluster, Pod
from lab.errors import LabError
from lab.jvm import IMAGE, PROGRAM
from lab.manifests import container
from lab.paths import FILES

LOOK_EVERY_S = 0.1

# The runtime's own work before the first command is charged to the container too.
_FIRST_COMMAND = "read up _ </proc/uptime; read _ used </sys/fs/cgroup/cpu.stat; echo $up $used"


@dataclass(frozen=True)
class Start:
    seconds: float
    cpu_seconds: float
    throttled_periods: int
    report: Mapping[str, Any]
    cpu_max: Mapping[str, list[str]]  # Every value that was seen, for "pod" and "container".
    longest_unwatched_s: float

    @property
    def cpus(self) -> float:
        return self.cpu_seconds / self.seconds


def create_pod(cluster: Cluster, name: str, *, limit: str | None, **arguments: Any) -> Pod:
    """On the node's network, so that its address is known before it runs. So only one fits on a node."""
    command = f"{_FIRST_COMMAND}; exec {PROGRAM}"
    return cluster.pod(
        name,
        containers=[container(image=IMAGE, limit=limit, request="500m", command=command)],
        spec={"hostNetwork": True, "restartPolicy": "Never"},
        wait=False,
        **arguments,
    )


def watch(pod: Pod) -> Start:
    """Call it straight after `create_pod`."""
    script = (FILES / "watch_start.py").read_text()
    seen = pod.cluster.node.json(shlex.join(["python3", "-IS", "-c", script, pod.uid, str(LOOK_EVERY_S)]))
    return parse(seen, pod.wait_running().container_ids()["app"], pod.logs().partition("\n")[0])


def parse(seen: Mapping[str, Any], container_id: str, first_line: str) -> Start:
    head, _, body = seen["answer"].partition("\n\n")
    if " 200 " not in head.partition("\n")[0]:
        raise LabError(f"the service answered:\n{seen['answer']}")
    began, used_before_us = map(float, first_line.split())
    (own,) = (cgroup for cgroup in seen["stats"] if container_id in cgroup)
    cgroups = {"pod": str(PurePosixPath(own).parent), "container": own}
    stat = dict(map(str.split, seen["stats"][own].splitlines()))
    looks = [(time, values) for time, values in seen["looks"] if time >= began and own in values]
    times = [began, *(time for time, _values in looks)]
    return Start(
        seconds=round(seen["answered"] - began, 2),
        cpu_seconds=round((int(stat["usage_usec"]) - used_before_us) / 1e6, 2),
        throttled_periods=int(stat["nr_throttled"]),
        report=json.loads(body),
        cpu_max={level: sorted({values[path] for _time, values in looks}) for level, path in cgroups.items()},
        longest_unwatched_s=round(max(new - old for old, new in zip(times, times[1:])), 2),
    )
