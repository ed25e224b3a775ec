"""Things that an operator should know. wording.py has the sentence for each code."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

from ..policy.decide import Decision
from ..policy.pods import Pod
from .model import Phase, PodState
from .observation import Bandwidth, PodSignals
from .resize import STUCK_AFTER_S, pod_bounds
from .targets import base_quota, contradicts_limit

# Something that was asked for has not been done. All other codes are warnings.
FAILURES = ("write_failed", "record_unsaved", "record_lost", "flag_unsaved", "pass_unfinished")


class Finding(NamedTuple):
    code: str
    details: tuple[object, ...] = ()
    pod_uid: str = ""

    @property
    def is_failure(self) -> bool:
        return self.code in FAILURES

    @property
    def key(self) -> str:
        """The same for as long as the trouble lasts, so that the journal gets it once."""
        return f"{self.code} {self.pod_uid or self.details}"


def about_decisions(pod: Pod, decisions: list[Decision]) -> Iterator[Finding]:
    if error := next((each.annotation_error for each in decisions if each.annotation_error), None):
        yield Finding("bad_annotation", (pod.full_name, error), pod.uid)
    if any(each.reason == "cgroup_not_found" for each in decisions):
        yield Finding("cgroup_not_found", (pod.full_name,), pod.uid)


def failed_writes(uid: str, pod: PodState) -> list[Finding]:
    return [Finding("write_failed", (pod.name, cgroup, cause), uid) for cgroup, cause in pod.failures.items()]


def about_withheld(pods: Collection[PodState]) -> Iterator[Finding]:
    if any("burst" in pod.withheld for pod in pods):
        yield Finding("no_resize_signal")
    unraised = (grant for pod in pods if "raises" in pod.withheld for grant in pod.grants.values())
    if any(grant.max_quota_percent > 100 and grant.lend_by == "raise" for grant in unraised):
        yield Finding("raises_withheld")


def about_cgroups(
    uid: str, pod: PodState, live: Mapping[str, Bandwidth], signals: PodSignals, now: float
) -> Iterator[Finding]:
    yield from failed_writes(uid, pod)
    if pod.resizing_since is not None and now - pod.resizing_since >= STUCK_AFTER_S:
        yield Finding("resize_stuck", (pod.name, int(now - pod.resizing_since) // 60), uid)
    if pod.failures or pod.phase is not Phase.STEADY or not signals.allocation:
        return
    if pod.cgroup and pod.cgroup in live and (quota := base_quota(pod, pod.cgroup, live[pod.cgroup])):
        period = live[pod.cgroup].period_us
        if not pod_bounds(pod, signals.allocation, period).allow(quota, period):
            yield Finding("wrong_pod_quota", (pod.name, quota), uid)
    # We lend only on top of a container's limit, so any other quota switches its scaling off.
    for grant in pod.grants.values():
        for cgroup in grant.cgroups if grant.max_quota_percent > 100 else ():
            quota = base_quota(pod, cgroup, live[cgroup]) if cgroup in live else None
            if quota and contradicts_limit(quota, grant, signals):
                yield Finding("wrong_container_quota", (pod.name, grant.name, quota, grant.limit_us), uid)
                return
