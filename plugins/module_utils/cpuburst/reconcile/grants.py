"""The first half of a step: what an event means for each pod's grants and loans."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import replace

from ..policy.decide import Decision
from ..policy.pods import Pod
from ..util.units import DEFAULT_PERIOD_US
from .events import Check, Event, Lend, Listed, Release, Resized, Started, Stopped, Wrote
from .model import Grant, PodState, State
from .observation import Signals


def pods_after(state: State, event: Event, signals: Signals) -> dict[str, PodState]:
    """The pods that the event concerns, and no others."""
    pods = state.pods
    if isinstance(event, Listed):
        stale = stale_pods(state, event)
        seen = {
            # Only containers seen together bound the pod's quota; an init container and its successor do not.
            pod.uid: _decided(
                pods.get(pod.uid),
                pod,
                decisions,
                tuple(sorted(c.name for c in pod.containers)),
                event.started_at,
            )
            for pod, decisions in event.decisions
            if pod.uid not in stale and (pod.uid in pods or any(each.granted for each in decisions))
        }
        for uid in seen.keys() & event.init_limits.keys():
            # The runtime may have removed an init container since.
            largest = max(event.init_limits[uid], seen[uid].init_limit_us or 0)
            seen[uid] = replace(seen[uid], init_limit_us=largest)
        return {uid: without(pod, event.exited) for uid, pod in {**pods, **seen}.items()}
    if isinstance(event, Started):
        known = pods.get(event.pod.uid)
        running, times = known.running if known else (), {c.id or "": event.at for c in event.pod.containers}
        return {event.pod.uid: _decided(known, event.pod, event.decisions, running, times)}
    if isinstance(event, Stopped):
        return {event.uid: without(pods.get(event.uid, PodState("", {}, {})), [event.container_id])}
    if isinstance(event, Resized) and (pod := pods.get(event.uid)):
        key = event.container_id
        if key in pod.grants and (quota := signals.of(event.uid).announced_us.get(key)):
            pod = with_grants(pod, {**pod.grants, key: replace(pod.grants[key], limit_us=quota)})
        return {event.uid: pod}
    if isinstance(event, Lend):
        lent = {
            uid: replace(pods[uid], lent_us=loans) for uid, loans in event.loans_us.items() if uid in pods
        }
        return {uid: replace(pod, lent_us=_loans_for(pod, pod.grants)) for uid, pod in lent.items()}
    if isinstance(event, Release):
        return {uid: replace(pod, lent_us={}) for uid, pod in pods.items() if has_loan(pod)}
    if isinstance(event, (Check, Wrote)):
        return {uid: pods[uid] for uid in (pods if event.uids is None else event.uids) if uid in pods}
    return {}


def stale_pods(state: State, listed: Listed) -> set[str]:
    """Those that may have changed since the runtime was asked. They are left to the next pass."""
    stale = {uid for uid, pod in state.pods.items() if pod.generation > listed.generation}
    granted = {pod.uid for pod, decisions in listed.decisions if any(each.granted for each in decisions)}
    return stale | {
        uid
        for uid in granted - state.pods.keys()
        if state.dropped.get(uid, state.dropped_generation) > listed.generation
    }


def has_loan(pod: PodState) -> bool:
    return bool(pod.lent_us) or any(owned.quotas for owned in pod.claims.values())


def without(pod: PodState, container_ids: Collection[str]) -> PodState:
    return with_grants(pod, {key: grant for key, grant in pod.grants.items() if key not in container_ids})


def with_grants(pod: PodState, grants: Mapping[str, Grant]) -> PodState:
    return pod if grants == pod.grants else replace(pod, grants=grants, lent_us=_loans_for(pod, grants))


def _loans_for(pod: PodState, grants: Mapping[str, Grant]) -> dict[str, int]:
    return {
        key: us for key, us in pod.lent_us.items() if key in grants and grants[key].max_quota_percent > 100
    }


def _decided(
    known: PodState | None,
    pod: Pod,
    decisions: list[Decision],
    running: tuple[str, ...],
    started_at: Mapping[str, float],
) -> PodState:
    """A container that is not among the decisions keeps what it has: unseen is not unmatched."""
    known = known or PodState(pod.full_name, {}, {})
    grants = dict(known.grants)
    for decision in decisions:
        key = decision.container.id or ""
        if decision.granted:
            # The first time that we were told stands, as the runtime's clock can jump.
            first = grants[key].started_at if key in grants else None
            grants[key] = _grant(decision, started_at.get(key) if first is None else first)
        elif decision.reason != "cgroup_not_found":
            grants.pop(key, None)
    return replace(
        with_grants(known, grants),
        cgroup=pod.cgroup or known.cgroup,
        may_have_overhead=bool(pod.runtime_handler),
        running=running,
    )


def _grant(decision: Decision, started_at: float | None) -> Grant:
    container = decision.container
    return Grant(
        name=container.name,
        cgroups=container.cgroups,
        limit_us=container.limit_us or 0,
        period_us=container.period_us or DEFAULT_PERIOD_US,
        burst_percent=decision.burst.percent,
        burst_time_us=decision.burst.time_us,
        **vars(decision.lending),
        started_at=started_at if decision.lending.lends else None,
    )
