"""The one function that changes the state. It reads no file, clock or socket, and writes none.

Its caller saves the state, then makes the writes, then steps again with `Wrote` to read them back.
"""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

from . import grants, lifecycle
from .claims import claim_raised_quotas, claim_targets
from .events import Event, Listed, Recovered, Stopped, Wrote, may_raise
from .findings import Finding, about_cgroups
from .observation import Observation, Signals
from .state import Phase, PodState, State
from .targets import Target, pod_targets
from .writes import Write, lowering_only, ordered_writes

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
        pod, targets = _aim(uid, _without_vanished(wanted, seen), event, seen, now, state.lost)
        allowed = lowering_only(pod, targets) if seen.unsaved else targets
        pod = _with_failures(pod, event, seen, targets, allowed)
        if isinstance(event, Stopped) or pod.grants != (pods[uid].grants if uid in pods else {}):
            generation += 1
            pod = replace(pod, generation=generation)
        if not (pod.grants or pod.claims):
            pod = lifecycle.advance(pod, None, seen.signals.of(uid), now)
        if pod.phase is Phase.UNMANAGED:
            if pod.generation:
                dropped[uid] = pod.generation
            pods.pop(uid, None)
        else:
            pods[uid] = pod
        result.writes.extend(ordered_writes(uid, pod, allowed))
        result.findings.extend(about_cgroups(uid, pod, seen.cgroups, seen.signals.of(uid)))
        result.targets.extend(targets)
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
    return replace(pod, claims={key: claim for key, claim in pod.claims.items() if key not in gone})


def _aim(
    uid: str, pod: PodState, event: Event, seen: Observation, now: float, lost: bool
) -> tuple[PodState, list[Target]]:
    signals = seen.signals.of(uid)
    live = {cgroup: seen.cgroups[cgroup] for cgroup in pod.cgroups if cgroup in seen.cgroups}
    if lost or not signals.disabled:
        pod = claim_raised_quotas(pod, live)
    if signals.disabled:
        if lost and isinstance(event, Listed):
            # What the policy would give is ours where we find it. Any other burst stays, and is reported.
            as_if_on = signals._replace(disabled=False)
            pod = claim_targets(pod, pod_targets(pod, live, as_if_on, False), as_if_on, lost)
        pod = grants.with_grants(pod, {})
    if pod.lent_us and not seen.may_lend:
        pod = replace(pod, lent_us={})
    pod = lifecycle.advance(pod, live.get(pod.cgroup or ""), signals, now)
    targets = pod_targets(pod, live, signals, may_raise(event))
    return claim_targets(pod, targets, signals, lost), targets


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
