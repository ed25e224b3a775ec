"""Pods on one node, through kubectl."""

from __future__ import annotations

import copy
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from lab import binaries
from lab.cgroups import PodCgroups, parse, read_command
from lab.commands import run
from lab.manifests import Manifest, pod_manifest
from lab.node import Node
from lab.target import Target
from lab.waiting import wait_for
from lab.workload import PROGRAM_ON_NODE


class Cluster:
    def __init__(self, node: Node, target: Target) -> None:
        self.node = node
        self._target = target
        self._made: list[Pod] = []

    def kubectl(self, *arguments: str, stdin: str = "") -> str:
        kubectl = binaries.kubernetes(self._target.kubernetes) / "kubectl"
        return run(kubectl, f"--kubeconfig={self._target.kubeconfig}", *arguments, stdin=stdin)

    def pod(self, name: str, *, wait: bool = True, **arguments: Any) -> Pod:
        """Start a pod made by `pod_manifest`."""
        return self.apply(pod_manifest(name, **arguments), wait=wait)

    def apply(self, manifest: Manifest, *, wait: bool = True) -> Pod:
        """Start a pod on this node, making its namespace if need be."""
        manifest = copy.deepcopy(manifest)
        manifest["spec"].setdefault("nodeName", self.node.name)
        pod = Pod(self, manifest["metadata"]["name"], manifest["metadata"].setdefault("namespace", "default"))
        self.ensure_namespace(pod.namespace)
        self.kubectl("create", "-f", "-", stdin=json.dumps(manifest))
        self._made.append(pod)
        return pod.wait_running() if wait else pod

    def ensure_namespace(self, name: str) -> None:
        if not self.kubectl("get", "namespace", name, "--ignore-not-found"):
            self.kubectl("create", "namespace", name)

    def existing(self, name: str, namespace: str = "default") -> Pod:
        """A pod that something else made, such as a static pod's mirror. It is not removed for you."""
        return Pod(self, name, namespace)

    def remove_pods(self) -> None:
        """Delete every pod made here, and wait until kubelet has let go of them."""
        pods, self._made = self._made, []
        for pod in pods:
            pod.delete(wait=False)
        for pod in pods:
            pod.wait_gone()


@dataclass(frozen=True)
class Pod:
    cluster: Cluster = field(repr=False)
    name: str
    namespace: str

    def get(self) -> Manifest:
        """The pod as the API server has it now."""
        text = self._kubectl("get", "--ignore-not-found", "-o=json")
        if not text:
            raise AssertionError(f"{self} does not exist")
        return dict(json.loads(text))

    @property
    def uid(self) -> str:
        return _uid_on_node(self.get())

    @property
    def ip(self) -> str:
        return str(wait_for(lambda: self.get()["status"].get("podIP"), what=f"the address of {self}"))

    def container_ids(self) -> dict[str, str]:
        """The ids of running containers, by name."""
        return _running_ids(self.get())

    def wait_running(self, timeout: float = 180) -> Pod:
        """Wait until every container other than init containers is running."""

        def all_running() -> Pod:
            pod = self.get()
            if {each["name"] for each in pod["spec"]["containers"]} - set(_running_ids(pod)):
                raise AssertionError(json.dumps(pod["status"]))
            return self

        return wait_for(all_running, timeout, what=f"{self} to run", interval=0.5)

    def cgroups(self) -> PodCgroups:
        """The kernel's values for the pod and its running containers, in one SSH round trip."""
        pod = self.get()
        return parse(self.cluster.node.sh(read_command(_uid_on_node(pod))), _running_ids(pod))

    def patch(self, patch: Manifest, *options: str) -> None:
        self._kubectl("patch", "--patch", json.dumps(patch), *options)

    def annotate(self, annotations: Mapping[str, str | None]) -> None:
        self.patch({"metadata": {"annotations": dict(annotations)}})

    def resize(self, limits: str | Mapping[str, str]) -> None:
        """Ask for new CPU limits, for the first container or by name. Does not wait."""
        pod = self.get()
        if isinstance(limits, str):
            limits = {pod["spec"]["containers"][0]["name"]: limits}
        # A resize must keep the QoS class.
        kinds = ("limits", "requests") if pod["status"]["qosClass"] == "Guaranteed" else ("limits",)
        changes = [
            {"name": name, "resources": {kind: {"cpu": cpu} for kind in kinds}}
            for name, cpu in limits.items()
        ]
        self.patch({"spec": {"containers": changes}}, "--subresource=resize")

    def logs(self, container: str = "app") -> str:
        """Output of the container's runs that kubelet still keeps, oldest first, read on the node."""
        folder = f"/var/log/pods/{self.namespace}_{self.name}_{self.uid}/{container}"
        records = self.cluster.node.sh(f"cd {folder} && cat /dev/null $(ls -v)")
        return "\n".join("".join(record.split(" ", 3)[3:]) for record in records.splitlines())

    def load(self, *, ms: int = 60, count: int = 50, every_ms: int = 350) -> list[float]:
        """Send requests from the node to `workload serve`, and return their latencies in ms."""
        return list(self.cluster.node.json(f"{PROGRAM_ON_NODE} load {self.ip} 8080 {ms} {count} {every_ms}"))

    def delete(self, *, wait: bool = True) -> None:
        self._kubectl("delete", "--ignore-not-found", "--grace-period=1", "--wait=false")
        if wait:
            self.wait_gone()

    def wait_gone(self, timeout: float = 180) -> None:
        wait_for(
            lambda: self._kubectl("get", "--ignore-not-found"),
            timeout,
            until="".__eq__,
            what=f"{self} to be deleted",
            interval=0.5,
        )

    def _kubectl(self, verb: str, *options: str) -> str:
        return self.cluster.kubectl(verb, "pod", self.name, f"--namespace={self.namespace}", *options)


def _uid_on_node(pod: Manifest) -> str:
    """A static pod's cgroup is named after its hash, not after its mirror's uid."""
    metadata = pod["metadata"]
    return str(metadata.get("annotations", {}).get("kubernetes.io/config.mirror", metadata["uid"]))


def _running_ids(pod: Manifest) -> dict[str, str]:
    statuses = pod["status"].get("initContainerStatuses", []) + pod["status"].get("containerStatuses", [])
    return {
        status["name"]: status["containerID"].partition("://")[2]
        for status in statuses
        if "running" in status["state"]
    }
