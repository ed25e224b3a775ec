"""Which containers can have no loan at all now, and why."""

from __future__ import annotations

from collections.abc import Mapping

from ..base.units import MIN_QUOTA_US, holds_limit
from ..core.state import Grant, PodState, State
from ..core.targets import base_quota
from ..node.observer import Observer
from .usage import Scalable

_LOOK_AGAIN_AFTER_S = 1.0


class Barring:
    def __init__(self, observer: Observer) -> None:
        self._observer = observer
        # By container id and way of delivery: whether a loan is possible, and until when that holds.
        self._known: dict[tuple[str, str], tuple[bool, float]] = {}

    def bar_raises(self, until: Mapping[str, float]) -> None:
        self._known |= {(key, "raise"): (False, at) for key, at in until.items()}

    def barred(self, active: Mapping[str, Scalable], state: State, now: float) -> dict[str, str]:
        """The refusals of these containers, by id."""
        self._known = {key: known for key, known in self._known.items() if now < known[1]}
        paths = self._observer.paths
        # A `disable` that could not save the state has left the grants in it.
        if not active or paths.is_lending_disabled() or paths.is_disabled():
            return dict.fromkeys(active, "disabled")
        pools, barred = self._observer.cpu_manager_file.read(), {}
        for key, container in active.items():
            pod = state.pods[container.uid]
            # A top-up writes the quota too, as the kernel last saw it, and so could undo kubelet's write.
            if pod.is_resizing(now):
                barred[key] = "resize"
            elif (pools and container.key in pools.owners) or not self._is_possible(key, container, pod, now):
                barred[key] = "cannot_raise"
        return barred

    def _is_possible(self, key: str, container: Scalable, pod: PodState, now: float) -> bool:
        lend_by = container.terms.lend_by
        if (key, lend_by) not in self._known:
            is_possible = self._has_its_limit(container.grant, pod)
            is_possible = is_possible and (lend_by == "raise" or not self._shares_a_limit(pod))
            self._known[key, lend_by] = is_possible, now + _LOOK_AGAIN_AFTER_S
        return self._known[key, lend_by][0] and (lend_by == "raise" or not container.top_ups_fail)

    def _has_its_limit(self, grant: Grant, pod: PodState) -> bool:
        """We lend only on top of the limit, and not on a quota that someone else has set."""
        quotas = self._base_quotas(grant.cgroups, pod) or [0]
        return all(holds_limit(quota or 0, grant.limit_us, grant.period_us) for quota in quotas)

    def _shares_a_limit(self, pod: PodState) -> bool:
        """Top-ups are metered by container, so each of them would get all of a pod-level limit."""
        # Kubelet rounds a container's quota up to the smallest, and not the pod's.
        limits = {grant.name: grant.limit_us - MIN_QUOTA_US for grant in pod.grants.values()}
        quotas = self._base_quotas((pod.cgroup,), pod) if pod.cgroup and len(limits) > 1 else []
        return any(quota and quota < sum(limits.values()) for quota in quotas)

    def _base_quotas(self, cgroups: tuple[str, ...], pod: PodState) -> list[int | None]:
        found, _unreadable = self._observer.bandwidths(cgroups)
        return [base_quota(pod, cgroup, live) for cgroup, live in found.items()]
