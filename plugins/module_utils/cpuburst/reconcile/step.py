"""The one function that changes the state. It reads no file, clock or socket, and writes none.

Its caller saves the state, then makes the writes, then steps again with `Wrote` to read them back.
"""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

from . import grants, resize
from .events import Event, Listed, Recovered, Stopped, Wrote, may_raise
from .findings import Finding, about_cgroups, about_withheld
from .model import Phase, PodState, State
from .observation import Observation, Signals
from .ownership import lowering_only, own_raised_quotas, own_targets
from .targets import NOTHING_OWNED, Target, Write, base_quota, ordered_writes, pod_targets

# Bounds the record while no pass gets through.
_MOST_DROPPED = 500


class Step(NamedTuple):
    state: State
    writes: list[Write]
    findings: list[Finding]
    # What the writes aim at, and every other cgroup of the same pods; for `status`.
    targets: list[Target]


def cgroups_to_observe(state: State, event: Event) -> set[str]:
    pods = grants.pods_after(state, event, Signals(False, {}, {}))
    return {cgroup for pod in pods.values() for cgroup in pod.cgroups}


def step(state: State, event: Event, seen: Observation, now: float) -> Step:
    pods, result = dict(state.pods), Step(state, [], [], [])
    generation, dropped = state.generation, dict(state.dropped)
    for uid, wanted in grants.pods_after(state, event, seen.signals).items():
        pod = _without_vanished(wanted, seen)
        if state.lost and isinstance(event, Listed):
            pod = own_raised_quotas(pod, state.pods.get(uid), seen.cgroups)
        pod, targets = _aim(uid, pod, event, seen, now, state.lost)
        allowed = lowering_only(pod, targets) if seen.unsaved else targets
        pod = _with_failures(pod, event, seen, targets, allowed)
        if isinstance(event, Stopped) or pod.grants != (pods[uid].grants if uid in pods else {}):
            generation += 1
            pod = replace(pod, generation=generation)
        if not (pod.grants or pod.claims):
            pod = resize.advance(pod, None, seen.signals.of(uid), now)
        if pod.phase is Phase.UNMANAGED:
            if pod.generation:
                dropped[uid] = pod.generation
            pods.pop(uid, None)
        else:
            pods[uid] = pod
        result.writes.extend(ordered_writes(uid, pod, allowed))
        result.findings.extend(about_cgroups(uid, pod, seen.cgroups, seen.signals.of(uid), now))
        result.targets.extend(targets)
    if isinstance(event, Listed):
        result.findings.extend(about_withheld(pods.values()))
    state = replace(
        state,
        pods=pods,
        generation=generation,
        dropped={uid: at for uid, at in dropped.items() if uid not in pods},
        limits=event.limits if isinstance(event, Listed) else state.limits,
        lost=state.lost and not isinstance(event, Recovered),
    )
    return result._replace(state=_forget_dropped(state, event))


def _forget_dropped(state: State, event: Event) -> State:
    """A pod that left before the runtime was asked concerns only lists that are older still."""
    oldest = sorted(state.dropped.values())[:-_MOST_DROPPED]
    until = max([event.generation if isinstance(event, Listed) else 0, *oldest])
    forgotten = [at for at in state.dropped.values() if at <= until]
    return replace(
        state,
        dropped={uid: at for uid, at in state.dropped.items() if at > until},
        dropped_generation=max([state.dropped_generation, *forgotten]),
    )


def _without_vanished(pod: PodState, seen: Observation) -> PodState:
    gone = {cgroup for cgroup in pod.cgroups if cgroup not in seen.cgroups and cgroup not in seen.unreadable}
    if not gone:
        return pod
    pod = grants.without(pod, [key for key, grant in pod.grants.items() if gone.issuperset(grant.cgroups)])
    return replace(pod, claims={key: owned for key, owned in pod.claims.items() if key not in gone})


def _aim(
    uid: str, pod: PodState, event: Event, seen: Observation, now: float, lost: bool
) -> tuple[PodState, list[Target]]:
    signals = seen.signals.of(uid)._replace(in_blind_spot=seen.blind_spot.covers(uid))
    live = {cgroup: seen.cgroups[cgroup] for cgroup in pod.cgroups if cgroup in seen.cgroups}
    if signals.disabled:
        if lost and isinstance(event, Listed):
            # What the policy would give is ours where we find it. Any other burst stays, and is reported.
            as_if_on = signals._replace(disabled=False)
            pod = own_targets(pod, pod_targets(pod, live, as_if_on, False), as_if_on, lost)
        pod = grants.with_grants(pod, {})
    if pod.lent_us and not seen.may_lend:
        pod = replace(pod, lent_us={})
    own = live.get(pod.cgroup or "")
    pod = resize.advance(resize.withhold(uid, pod, seen.blind_spot), own, signals, now)
    if pod.cgroup and own and pod.phase is Phase.STEADY:
        quota = base_quota(pod, pod.cgroup, own)
        if quota and quota != pod.claims.get(pod.cgroup, NOTHING_OWNED).raced_quota:
            pod = resize.note_overhead(pod, signals.allocation, quota, own.period_us)
    targets = pod_targets(pod, live, signals, may_raise(event))
    return own_targets(pod, targets, signals, lost), targets


def _with_failures(
    pod: PodState, event: Event, seen: Observation, targets: list[Target], allowed: list[Target]
) -> PodState:
    """A failed write counts for as long as its cgroup differs from its target."""
    errors = event.errors if isinstance(event, Wrote) else pod.failures
    failures = {
        key: f"cannot be read: {seen.unreadable[key]}" for key in seen.unreadable.keys() & pod.cgroups
    }
    for target, safe in zip(targets, allowed):
        if safe != target:
            failures[target.cgroup] = f"held back, because {seen.unsaved}"
        elif target.differs and target.cgroup in errors:
            failures[target.cgroup] = errors[target.cgroup]
    return pod if failures == pod.failures else replace(pod, failures=failures)
