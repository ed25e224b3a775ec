"""Pod manifests from a few arguments."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from lab.workload import IMAGE

Manifest = dict[str, Any]

OVERHEAD_CLASS = {
    "apiVersion": "node.k8s.io/v1",
    "kind": "RuntimeClass",
    "metadata": {"name": "overhead"},
    "handler": "runc",
    "overhead": {"podFixed": {"cpu": "250m"}},
}


def container(
    name: str = "app",
    *,
    limit: str | None = None,
    request: str | None = None,
    memory: str | None = None,
    command: str | Sequence[str] = ("workload",),
    **fields: Any,
) -> Manifest:
    """A container of the workload image. A string command runs in a shell; `fields` are added as given.

    A CPU limit alone gets a 10m request, so that many pods fit on a node. With `memory`, requests
    default to the limits, which makes the container Guaranteed.
    """
    if limit and not request and not memory:
        request = "10m"
    limits = {key: value for key, value in (("cpu", limit), ("memory", memory)) if value}
    return {
        "name": name,
        "image": IMAGE,
        "imagePullPolicy": "Never",
        "command": ["sh", "-c", command] if isinstance(command, str) else list(command),
        "resources": {"limits": limits, "requests": {"cpu": request} if request else {}},
        **fields,
    }


def pod_manifest(
    name: str,
    *,
    namespace: str = "default",
    labels: Mapping[str, str] | None = None,
    annotations: Mapping[str, str] | None = None,
    containers: Sequence[Manifest] = (),
    init_containers: Sequence[Manifest] = (),
    spec: Mapping[str, Any] | None = None,
    **only_container: Any,
) -> Manifest:
    """A pod of `containers`, or of one container made from the remaining arguments."""
    if containers and only_container:
        raise TypeError(f"{', '.join(only_container)}: give these to container(), or leave out `containers`")
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {
            "name": name,
            "namespace": namespace,
            "labels": dict(labels or {}),
            "annotations": dict(annotations or {}),
        },
        "spec": {
            "containers": list(containers) or [container(**only_container)],
            "initContainers": list(init_containers),
            "terminationGracePeriodSeconds": 1,
            "automountServiceAccountToken": False,
            "enableServiceLinks": False,
            **(spec or {}),
        },
    }
