"""Pods as the policy sees them, wherever they were observed."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

QOS_CLASSES = ("Guaranteed", "Burstable", "BestEffort")

# Pods can carry 256 KiB of annotations; only these are ever kept.
ANNOTATION_PREFIXES = (
    "cpuburst/",
    "burst.cpuburst/",
    "katalyst.kubewharf.io/cpu_enhancement",
    "koordinator.sh/cpuBurst",
    "volcano.sh/enable-quota-burst",
    "volcano.sh/quota-burst-time",
    "run.oci.systemd.subgroup",
)


class Container(NamedTuple):
    name: str
    id: str | None = None
    limit_us: int | None = None
    period_us: int | None = None
    # False where the limit had to be read from the cgroup, which is no base for scaling.
    limit_from_runtime: bool = True
    # The levels that hold its quota, outermost first.
    cgroups: tuple[str, ...] = ()
    # Why nothing can be written for it: "sandboxed_runtime" or "cgroup_not_found".
    obstacle: str | None = None


class Pod(NamedTuple):
    uid: str
    namespace: str
    name: str
    labels: Mapping[str, str]
    annotations: Mapping[str, str]
    runtime_handler: str = ""
    qos: str | None = None
    cgroup: str | None = None
    containers: tuple[Container, ...] = ()
    # Known only for pods that come from kubectl.
    node_name: str = ""

    @property
    def full_name(self) -> str:
        return f"{self.namespace}/{self.name}"


def is_sandbox_handler(handler: str) -> bool:
    return any(name in handler.lower() for name in ("gvisor", "runsc", "kata", "firecracker", "kuasar"))
