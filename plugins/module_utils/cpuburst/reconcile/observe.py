"""Joins what the runtime says about containers with where their cgroups are."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Callable, NamedTuple

from ..node.cgroup.controller import CpuController
from ..node.cgroup.layout import Layout
from ..node.kubelet.allocation import Allocation
from ..node.runtime.cri import EXITED, RUNNING, Cri, ListedContainer
from ..policy.pods import Container, Pod, is_sandbox_handler
from ..right_of_way import giving_way
from .record import Entry, Record
from .resize import allocated_us
from .targets import base_quota


class Observation(NamedTuple):
    pods: list[Pod]
    exited: set[str]
    # Of the record, before we asked.
    generation: int
    # Also of pods with no live container.
    pod_uids: frozenset[str] = frozenset()


# Given a container's id and name and its cgroup's own quota and period: the runtime's limit, if it tells.
LimitSource = Callable[[str, str, int, int], "int | None"]


def observe(
    cri: Cri,
    controller: CpuController,
    cgroup_root: str,
    record: Record,
    allocations: Mapping[str, Allocation],
) -> Observation:
    # In this order, everything that one answer names exists by the time of the next.
    listed = cri.containers()
    sandboxes = cri.sandboxes()
    layout = Layout(controller.mount, cgroup_root)

    newest = {pod.uid: pod for pod in sandboxes.values()}
    live: dict[str, list[ListedContainer]] = {}
    for item in listed:
        if item.state != EXITED and item.sandbox_id in sandboxes:
            live.setdefault(sandboxes[item.sandbox_id].uid, []).append(item)

    pods = []
    for uid, items in giving_way(live.items()):
        entries = record["pods"][uid]["cgroups"] if uid in record["pods"] else {}
        limit_of = _cached_limits(cri, record["limits"], allocations.get(uid))
        pod = locate(
            newest[uid], {item.id: item.name for item in items}, controller, layout, entries, limit_of
        )
        # A container that is created, but not started, has no cgroup yet.
        running = {item.id for item in items if item.state == RUNNING}
        # One that has just ended loses its cgroup a moment before the runtime says so.
        ending = {c.id for c in pod.containers if c.obstacle and c.id in record["limits"]}
        if ending and (home := layout.pod(uid)):
            running -= ending - layout.children(home).keys()
        pods.append(
            pod._replace(containers=tuple(c for c in pod.containers if c.id in running or not c.obstacle))
        )
    exited = {item.id for item in listed if item.state == EXITED}
    return Observation(pods, exited, record["generation"], frozenset(newest))


def _cached_limits(cri: Cri, cache: Mapping[str, int], allocation: Allocation | None) -> LimitSource:
    def limit_of(container_id: str, name: str, quota: int, period: int) -> int | None:
        cached = cache.get(container_id)
        if cached == quota and allocated_us(allocation, name, period) in (None, cached):
            return cached
        limit = cri.limit(container_id)
        return limit.quota_us if limit else cached

    return limit_of


def locate(
    pod: Pod,
    names: Mapping[str, str],
    controller: CpuController,
    layout: Layout,
    entries: Mapping[str, Entry],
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
            container = _with_limit(container, levels, controller, entries, limit_of)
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
    entries: Mapping[str, Entry],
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
        if live and (quota := base_quota(entries.get(level, {}), live)):
            quotas[level], period = quota, live.period_us
    outer = levels[0]
    if period is None:
        # Without the cpu controller a cgroup has no quota file, and no limit either.
        return (
            container._replace(obstacle=None) if os.path.isdir(f"{controller.mount}/{outer}") else container
        )

    limit = limit_of(container.id or "", container.name, next(iter(quotas.values())), period)
    # A subgroup with some other quota is the workload's own.
    own = [key for key, quota in quotas.items() if key in entries or quota in (limit, quotas.get(outer))]
    if not own:
        return container._replace(obstacle=None)
    return Container(
        container.name, container.id, limit or quotas[own[0]], period, limit is not None, tuple(own)
    )
