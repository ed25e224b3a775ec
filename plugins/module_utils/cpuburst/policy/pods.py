"""Pods as the policy sees them, wherever they were observed, and the filter that picks some of them."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import NamedTuple

from ..util.errors import BadInput
from ..util.text import quoted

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
    # Known only from a manifest: "app", "sidecar", "init", or "finished" if it will not run again.
    stage: str = "app"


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
    # The rest is known only from a manifest.
    node_name: str = ""
    node_ip: str = ""
    # The kind and name of the workload whose template this is, and how many such pods it wants.
    workload: str | None = None
    # None for one on each node.
    replicas: int | None = 1

    @property
    def full_name(self) -> str:
        return f"{self.namespace}/{self.name}"


def is_sandbox_handler(handler: str) -> bool:
    return any(name in handler.lower() for name in ("gvisor", "runsc", "kata", "firecracker", "kuasar"))


_NAMESPACE = re.compile(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?")
_POD = re.compile(r"[a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?")


class PodFilter(NamedTuple):
    """Without a namespace it admits every pod."""

    namespace: str = ""
    name: str = ""

    def admits(self, namespace: str, name: str) -> bool:
        return self.namespace in ("", namespace) and self.name in ("", name)

    def __str__(self) -> str:
        """As it ends the sentence "No container of ...", and empty where nothing is left out."""
        if self.name:
            return f"pod {self.namespace}/{self.name}"
        return self.namespace and f"namespace {self.namespace}"


EVERY_POD = PodFilter()


def parse_namespace(name: str | None, place: str) -> str:
    """Empty if none is given."""
    name = (name or "").strip()
    if name and not _NAMESPACE.fullmatch(name):
        raise BadInput(place, f"{quoted(name)} is not the exact name of one namespace")
    return name


def parse_pod_filter(
    namespace: str | None, pod: str | None, places: tuple[str, str] = ("--namespace", "--pod")
) -> PodFilter:
    """`pod` is NAMESPACE/NAME, or a bare name beside `namespace`, as kubectl takes it."""
    namespace, pod = parse_namespace(namespace, places[0]), (pod or "").strip()
    if not pod:
        return PodFilter(namespace)
    home, slash, name = pod.rpartition("/")
    home = home if slash else namespace
    if not (_NAMESPACE.fullmatch(home) and _POD.fullmatch(name)):
        raise BadInput(places[1], f"{quoted(pod)} is not NAMESPACE/NAME with the exact names of one pod")
    if namespace not in ("", home):
        raise BadInput(places[1], f"{quoted(pod)} is not in {quoted(namespace)}, which {places[0]} names")
    return PodFilter(home, name)
