"""Turns what the runtime says into events. This is the slow part, so it runs without the lock."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from ..node.listing import Listing
from ..node.live_metadata import LiveMetadata, refreshed
from ..node.observer import Observer
from ..node.runtime import nri
from ..policy.decide import Decision, decide
from ..policy.pods import Pod
from ..policy.schema import Policy, PolicyInForce
from .events import Check, Event, Listed, Resized, Started, Stopped
from .findings import Finding, about_decisions
from .model import State
from .reconciler import Reconciler


def ask_runtime(reconciler: Reconciler, state: State) -> Listed:
    observer = reconciler.observer
    reconciler.policies.load()
    listing = observer.list_pods(state)
    # Again, as the runtime may have taken long.
    in_force = reconciler.policies.load()
    findings = list(_about_node(observer, in_force, listing))
    if listing is None:
        return Listed(in_force, [], state.generation, (), {}, None, findings)
    decisions = _decide(observer, in_force.policy, listing.pods)
    findings += [finding for pod, each in decisions for finding in about_decisions(pod, each)]
    now = observer.clock()
    started_at = {key: now - max(age_s, 0) for key, age_s in listing.ages_s.items()}
    return Listed(
        in_force,
        decisions,
        state.generation,
        listing.exited,
        listing.limits,
        listing.pod_uids,
        findings,
        started_at,
        listing.init_limits,
    )


def from_nri(reconciler: Reconciler, event: nri.Event) -> Event | None:
    uid = event.pod.uid
    if event.kind == nri.START:
        pod = reconciler.observer.starting_pod(event)
        if reconciler.is_off() or not pod.containers[0].limit_us:
            return None
        [(pod, decisions)] = _decide(reconciler.observer, reconciler.policies.load().policy, [pod])
        return Started(pod, decisions, reconciler.observer.clock())
    if event.kind == nri.UPDATE:
        # The CPU manager sends updates of the cpuset alone, again and again. They are no resize.
        if event.quota_us is None:
            return None
        with contextlib.suppress(OSError):
            reconciler.resize_hints.announce(uid, event.container_id, event.quota_us)
        return Check([uid])
    return Stopped(uid, event.container_id) if event.kind == nri.STOP else Resized(uid, event.container_id)


def _decide(observer: Observer, policy: Policy, pods: list[Pod]) -> list[tuple[Pod, list[Decision]]]:
    metadata = LiveMetadata(observer.paths.live_metadata).read() if observer.settings.api_server else {}
    return [(pod, decide(policy, refreshed(pod, metadata))) for pod in pods]


def _about_node(observer: Observer, in_force: PolicyInForce, listing: Listing | None) -> Iterator[Finding]:
    if in_force.error:
        yield Finding("policy_broken", (in_force.error,))
    if in_force.policy.depends_on_burst and observer.controller.features() == (True, False):
        yield Finding("no_kernel_burst")
    if listing and not listing.pod_uids:
        layout = observer.layout()
        if any(layout.children(pod) for pod in layout.pods.values()):
            yield Finding("runtime_lists_no_pods")
    if listing and listing.postponed:
        yield Finding("runtime_slow")
    if observer.allocation_file.is_unusable():
        yield Finding("unknown_allocation_format")
