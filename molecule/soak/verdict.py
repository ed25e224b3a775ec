"""What is wrong with a pod's limits and cgroups, and which of it an injected fault excuses."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

from lab.cgroups import PodCgroups
from lab.manifests import Manifest
from soak import logs, oracle
from soak.policies import Share
from soak.schedule import RESTARTS
from soak.timeline import Fault, Resizes, fault_during

STUCK = "stuck resize"
_CUT_A_RESIZE_SHORT = (*RESTARTS, "fill-run")


class Evidence(NamedTuple):
    faults: Sequence[Fault]
    resizes: Resizes
    journal: str
    known_to_systemd: oracle.Quotas  # Empty with the cgroupfs driver.


class Verdict(NamedTuple):
    problems: list[str]
    excuses: list[str]


def judge(
    pod: Manifest,
    live: PodCgroups,
    share: Share,
    foreign_cgroup: str | None,
    gather_evidence: Callable[[], Evidence],
) -> Verdict:
    """A pod is excused wholly or not at all. Evidence is slow to gather, and seldom needed."""
    wanted, misreported = oracle.quotas_of_spec(pod), oracle.misreported_limits(pod)
    stuck = [f"{STUCK}: {each}" for each in oracle.unfinished_resize(pod)]
    wrong = list(oracle.wrong_values(pod, live, share, wanted, foreign_cgroup))
    if (stuck and not misreported) or not (stuck or wrong):
        return Verdict(stuck + wrong, [])
    evidence = gather_evidence()
    reasons = {
        f"kubelet reports {limit} for {name}, not {wanted[name]}": _lost_reply(pod, name, limit, evidence)
        for name, limit in misreported.items()
    }
    if wrong:
        known = wanted | evidence.known_to_systemd
        left = known | _kept_by_the_kernel(pod, live, evidence)
        if any(oracle.wrong_values(pod, live, share, left, foreign_cgroup)):
            return Verdict([*stuck, *wrong, f"systemd has the quotas {evidence.known_to_systemd}"], [])
        for name, quota in left.items():
            if quota != wanted[name]:
                kinds = _CUT_A_RESIZE_SHORT if quota == known[name] else ("fill-run",)
                reason = _cut_short(pod, name, quota, kinds, evidence)
                reasons[f"{name} has quota {quota}, not {wanted[name]}"] = reason
    if unexcused := [f"no fault excuses that {what}" for what, reason in reasons.items() if not reason]:
        return Verdict(stuck + wrong + unexcused, [])
    return Verdict([], [f"{what}: {reason}" for what, reason in reasons.items()])


def _cut_short(
    pod: Manifest, cgroup: str, quota: int | None, kinds: Collection[str], evidence: Evidence
) -> str | None:
    """Names a resize from or to this quota and the fault that it met, unless a later one had to mend it."""
    refusals = logs.times_of_refusals(pod["metadata"]["uid"], evidence.journal)
    next_began, undisturbed = math.inf, set()
    for resize in reversed(evidence.resizes.of(pod["metadata"]["name"])):
        was_refused = any(resize.span.began <= at < next_began for at in refusals)
        next_began, quotas = resize.span.began, resize.quotas_of(cgroup)
        if len(quotas) == 1:
            continue
        if was_refused:
            return None
        fault = fault_during(resize.span, kinds, evidence.faults)
        if not fault:
            undisturbed.add(resize.asked[-1][cgroup])
        # Kubelet sees nothing to do in a resize back, but one to a third value must work.
        elif {quota, *undisturbed} <= quotas:
            return f"its resize {resize.span} met {fault}"
    return None


def _lost_reply(pod: Manifest, name: str, limit: int | None, evidence: Evidence) -> str | None:
    """containerd carried out an update that kubelet takes for failed."""
    if not logs.lost_reply_to_update(oracle.running_ids(pod)[name], evidence.journal):
        return None
    return _cut_short(pod, name, limit, ("restart-containerd",), evidence)


def _kept_by_the_kernel(pod: Manifest, live: PodCgroups, evidence: Evidence) -> oracle.Quotas:
    """On a full /run, runc sets a quota before it fails, and a reload makes systemd forget it."""
    updates = (logs.failed_last_update(each, evidence.journal) for each in oracle.running_ids(pod).values())
    if not any(fault_during(update, ("fill-run",), evidence.faults) for update in updates):
        return {}
    asked = [quotas for resize in evidence.resizes.of(pod["metadata"]["name"]) for quotas in resize.asked]
    return oracle.quotas_left_by_a_resize(live, asked)
