"""Joins what the runtime says about containers with where their cgroups are."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping
from typing import Callable, NamedTuple

from ..policy.pods import Pod
from ..reconcile.model import State
from ..reconcile.observation import Allocation
from ..reconcile.resize import allocated_us
from ..util.errors import RuntimeUnavailable
from ..util.units import holds_limit
from .cgroup.controller import CpuController
from .cgroup.layout import Layout
from .cgroup.locate import locate
from .runtime.cri import EXITED, RUNNING, Cri, ListedContainer, Sandbox

# Each new container costs a call for its limit. No call begins after this long.
LIMITS_WITHIN_S = 10.0
# A container can run and end between two passes.
_SHORT_LIVED_S = 30.0


class Listing(NamedTuple):
    pods: list[Pod]
    exited: set[str]  # Container ids.
    limits: dict[str, int]
    pod_uids: set[str]  # Also of pods with no live container.
    postponed: int  # Pods that are left out, as the runtime was too slow with their limits.
    ages_s: dict[str, float]  # Of live containers, by id.
    init_limits: dict[str, int]  # By pod UID: see `PodState.init_limit_us`.


def list_pods(
    cri: Cri,
    decoded: dict[str, Sandbox],
    controller: CpuController,
    cgroup_root: str,
    state: State,
    allocations: Mapping[str, Allocation],
    clock: Callable[[], float],
) -> Listing:
    """`decoded` is kept up to date, for the next call."""
    # In this order, everything that one answer names exists by the time of the next.
    listed = cri.containers()
    current = cri.sandboxes(decoded)
    decoded.clear()
    decoded.update(current)
    # Oldest first: a pod that was restarted has several.
    sandboxes = {each.id: each.pod for each in sorted(current.values(), key=lambda each: each.created_at)}
    layout = Layout(controller.mount, cgroup_root)

    newest = {pod.uid: pod for pod in sandboxes.values()}
    live: dict[str, list[ListedContainer]] = {}
    ended: dict[str, list[ListedContainer]] = {}
    for item in listed:
        if item.sandbox_id in sandboxes:
            (ended if item.state == EXITED else live).setdefault(sandboxes[item.sandbox_id].uid, []).append(
                item
            )
    inits = {
        uid: items
        for uid in live.keys() & allocations.keys()
        if (items := _init_containers(live[uid], ended.get(uid, []), allocations[uid])) is not None
    }

    wanted = [item for items in (*live.values(), *inits.values()) for item in items]
    limits = {item.id: state.limits[item.id] for item in wanted if item.id in state.limits}
    deadline = clock() + LIMITS_WITHIN_S

    def limit_of(container_id: str, name: str, quota: int, period: int) -> int | None:
        cached, allocated = limits.get(container_id), allocated_us(allocations.get(uid), name, period)
        # A quota that systemd may have rounded up could also be a small resize, unless kubelet says no.
        is_current = holds_limit(quota, allocated, period) if allocated else quota == cached
        if cached and allocated in (None, cached) and is_current:
            return cached
        if clock() >= deadline:
            raise RuntimeUnavailable("too slow")
        # Entered first, so that a container whose status hangs is not new to the next pass.
        limits.setdefault(container_id, 0)
        if limit := cri.limit(container_id):
            limits[container_id] = _believed(limit.quota_us, allocated, quota, period)
        return limits[container_id] or None

    pods, postponed = {}, 0
    # New containers first, and the others in an order that changes, so that none is always too late.
    for uid in sorted(live, key=lambda uid: (all(c.id in limits for c in live[uid]), hash((uid, deadline)))):
        names = {item.id: item.name for item in live[uid]}
        try:
            pods[uid] = locate(newest[uid], names, controller, layout, state.pods.get(uid), limit_of)
        except RuntimeUnavailable:
            postponed += 1

    # Last, as no container's burst waits for these.
    for item in (item for items in inits.values() for item in items if item.id not in limits):
        if clock() < deadline:
            limits[item.id] = 0
            with contextlib.suppress(RuntimeUnavailable):
                limits[item.id] = limit.quota_us if (limit := cri.limit(item.id)) else 0
    init_limits = {
        uid: max((limits[item.id] for item in items), default=0)
        for uid, items in inits.items()
        if all(limits.get(item.id) for item in items)
    }

    # A container that is created, but not started, has no cgroup yet. One that has ended has it no more.
    running = {item.id for item in listed if item.state == RUNNING}
    missing = running & {
        c.id for pod in pods.values() for c in pod.containers if c.obstacle == "cgroup_not_found"
    }
    if missing:
        running &= cri.running_container_ids()
        ending = {key for uid in pods for key in _ending(live[uid], missing, uid, layout, limits)}
        running -= ending
        limits = {key: limit for key, limit in limits.items() if key not in ending}
    found = [
        pods[uid]._replace(
            containers=tuple(c for c in pods[uid].containers if c.id in running or not c.obstacle)
        )
        for uid in live
        if uid in pods
    ]
    exited = {item.id for item in listed if item.state == EXITED}
    ages_s = {item.id: item.age_s for items in live.values() for item in items}
    return Listing(found, exited, limits, set(newest), postponed, ages_s, init_limits)


def _init_containers(
    live: list[ListedContainer], ended: list[ListedContainer], allocation: Allocation
) -> list[ListedContainer] | None:
    """Those that have finished and that the allocation leaves out. None while more of them may follow."""
    if not {item.name for item in (*live, *ended)} >= allocation.containers.keys():
        return None
    return [item for item in ended if item.name not in allocation.containers]


def _believed(reported: int, allocated: int | None, quota: int, period: int) -> int:
    """The cgroup and kubelet outvote the runtime: after a restart, CRI-O has forgotten every resize."""
    if allocated and holds_limit(quota, allocated, period) and not holds_limit(quota, reported, period):
        return allocated
    return reported


def _ending(
    items: list[ListedContainer], missing: set[str], uid: str, layout: Layout, limits: Mapping[str, int]
) -> set[str]:
    """A container loses its cgroup a moment before the runtime says that it has ended."""
    likely = {c.id for c in items if c.id in missing and (c.id in limits or c.age_s < _SHORT_LIVED_S)}
    home = layout.pod(uid)
    return likely - layout.children(home).keys() if likely and home else set()
