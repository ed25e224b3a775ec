"""The treatments that the spike benchmarks compare, each as a pod of its own."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial

from lab.cgroups import PodCgroups
from lab.commands import progress
from lab.target import Target
from lab.waiting import wait_for

from benchmarks.rivals.koordinator import CEILING
from benchmarks.services import Resources, start_services
from benchmarks.testbed import BURST, OUR_UNITS, RAISE, TOP_UP, provisioned, require_running, rivals
from benchmarks.traffic import Service

NO_LIMIT, NO_LIMIT_AGAIN, LIMIT_ONLY = "no_limit", "no_limit_again", "limit_only"
KOORDINATOR_WARM_UP, KOORDINATOR_STEADY = "koordinator_warm_up", "koordinator_steady"
FLOORS = (NO_LIMIT, NO_LIMIT_AGAIN)
ARMS = (*FLOORS, LIMIT_ONLY, BURST, RAISE, TOP_UP, KOORDINATOR_WARM_UP, KOORDINATOR_STEADY)
LIMIT_MILLICORES = 300
QUOTA_US = 100 * LIMIT_MILLICORES
# What the model has learnt when a block begins: nothing, or all that it can.
MODEL_QUOTAS_US = {KOORDINATOR_WARM_UP: QUOTA_US, KOORDINATOR_STEADY: CEILING * QUOTA_US}


class Arms:
    def __init__(self, services: Mapping[str, Service]) -> None:
        self.services = services
        self.models = {arm: services[arm].cgroups() for arm in MODEL_QUOTAS_US}

    def refused_s(self) -> dict[str, dict[str, float]]:
        """For how long the agent has refused each lending arm so far, by reason."""
        accounts = self.services[RAISE].node.json("cat /run/cpuburst/loans.json")["accounts"]
        return {arm: accounts[f"{self.services[arm].uid}/app"]["refused_s"] for arm in (RAISE, TOP_UP)}

    def reset_models_command(self) -> str:
        return "\n".join(
            f"echo {MODEL_QUOTAS_US[arm]} >{level.path}/cpu.max || exit"
            for arm, cgroups in self.models.items()
            for level in (cgroups.pod, cgroups.container)
        )


@contextmanager
def running(target: Target, runtime: str) -> Iterator[Arms]:
    """One runtime at a time: emulated, kubelet's work for 25 pods alone keeps the node half busy."""
    resources = {arm: Resources("200m", None if arm in FLOORS else f"{LIMIT_MILLICORES}m") for arm in ARMS}
    with provisioned(target) as cluster:
        progress(f"Starting the {runtime} services")
        arms = Arms(start_services(cluster, runtime, resources))
        with rivals(cluster.node, koordinator=[cgroups.container.path for cgroups in arms.models.values()]):
            for arm, service in arms.services.items():
                wait_for(service.cgroups, until=partial(is_ready, arm), what=f"the arm {arm}", interval=1)
            require_running(cluster.node, "kubelet", *OUR_UNITS)
            yield arms
            require_running(cluster.node, "kubelet", *OUR_UNITS)


def is_ready(arm: str, now: PodCgroups, may_be_raised: bool = False) -> bool:
    """The arm has the burst and the quota that it stands for."""
    burst = 0 if arm in (*FLOORS, LIMIT_ONLY) else QUOTA_US
    quota = None if arm in FLOORS else QUOTA_US
    has_any_quota = arm in MODEL_QUOTAS_US or (arm == RAISE and may_be_raised)
    has_quota = has_any_quota or now.container.quota == now.pod.quota == quota
    return has_quota and now.container.burst == now.pod.burst == burst
