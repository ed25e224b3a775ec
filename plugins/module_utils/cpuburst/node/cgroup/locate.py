"""Finds the cgroups and the limit of each of a pod's containers."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Callable

from ...policy.pods import Container, Pod, is_sandbox_handler
from ...reconcile.model import PodState
from ...reconcile.targets import base_quota
from .controller import CpuController
from .layout import Layout

# Given a container's id and name and its cgroup's own quota and period: the runtime's limit, if it tells.
LimitSource = Callable[[str, str, int, int], "int | None"]


def locate(
    pod: Pod,
    names: Mapping[str, str],
    controller: CpuController,
    layout: Layout,
    known: PodState | None,
    limit_of: LimitSource,
) -> Pod:
    """The pod with its cgroup and QoS class, and with these containers, given as id: name."""
    home = layout.pod(pod.uid)
    children = layout.children(home) if home else {}
    sandboxed = is_sandbox_handler(pod.runtime_handler) or any(key.startswith("kata_") for key in children)
    qos = home.qos if home else None
    containers = []
    for container_id, name in sorted(names.items(), key=lambda item: item[1]):
        cgroup = children.get(container_id)
        if cgroup is None and not sandboxed and (stray := layout.stray(container_id)):
            cgroup, qos = stray
        container = Container(
            name, container_id, obstacle="sandboxed_runtime" if sandboxed else "cgroup_not_found"
        )
        if cgroup is not None:
            levels = [cgroup, *_runtime_subgroup(pod, cgroup)]
            container = _with_limit(container, levels, controller, known, limit_of)
        containers.append(container)
    return pod._replace(qos=qos, cgroup=home.path if home else None, containers=tuple(containers))


def _runtime_subgroup(pod: Pod, cgroup: str) -> list[str]:
    """Under systemd, crun puts the processes and a copy of the quota one level down."""
    name = pod.annotations.get("run.oci.systemd.subgroup", "container")
    is_plain = name.isascii() and name.replace("-", "").replace("_", "").isalnum() and len(name) <= 64
    return [f"{cgroup}/{name}"] if cgroup.endswith(".scope") and is_plain else []


def _with_limit(
    container: Container,
    levels: list[str],
    controller: CpuController,
    known: PodState | None,
    limit_of: LimitSource,
) -> Container:
    quotas: dict[str, int] = {}
    period = None
    for level in levels:
        try:
            live = controller.bandwidth(level)
        except OSError:
            # Unreadable is not unlimited: as "not found" it keeps its grant, and is reported.
            return container
        if live and (quota := base_quota(known, level, live)):
            quotas[level], period = quota, live.period_us
    outer = levels[0]
    if period is None:
        # Without the cpu controller a cgroup has no quota file, and no limit either.
        return (
            container._replace(obstacle=None) if os.path.isdir(f"{controller.mount}/{outer}") else container
        )

    limit = limit_of(container.id or "", container.name, next(iter(quotas.values())), period)
    # A subgroup with some other quota is the workload's own.
    claimed = known.claims if known else {}
    own = [key for key, quota in quotas.items() if key in claimed or quota in (limit, quotas.get(outer))]
    if not own:
        return container._replace(obstacle=None)
    return Container(
        container.name, container.id, limit or quotas[own[0]], period, limit is not None, tuple(own)
    )
