"""Things that an operator should know, though no write failed."""

from __future__ import annotations

from ..node.policy_store import PolicyInForce
from ..policy.decide import Decision
from ..policy.pods import Pod
from ..right_of_way import giving_way
from .node import Node
from .observe import Observation
from .record import Record
from .resize import pod_bounds
from .targets import base_quota, runtime_and_kubelet_say_otherwise


def find_warnings(
    node: Node,
    in_force: PolicyInForce | None,
    decisions: list[tuple[Pod, list[Decision]]],
    record: Record,
    observation: Observation | None,
) -> dict[str, str]:
    """By a key that stays the same while the trouble lasts, so that the journal gets each once."""
    warnings = {}
    if in_force and in_force.error:
        warnings[in_force.error] = f"{in_force.error}; the last good policy stays in force"
    if in_force and in_force.policy.depends_on_burst and node.controller.features() == (True, False):
        warnings["kernel"] = "the policy asks for burst, which this kernel does not have"
    if observation and not observation.pod_uids and _has_container_cgroups(node):
        warnings["runtime"] = (
            "the runtime lists no pods, yet there are pod cgroups: is it the one kubelet uses?"
        )
    for pod, pod_decisions in giving_way(decisions):
        name = f"{pod.namespace}/{pod.name}"
        if error := next((d.annotation_error for d in pod_decisions if d.annotation_error), None):
            warnings[f"annotation {pod.uid}"] = f"{name}: {error}; the rules apply instead"
        if any(decision.reason == "cgroup_not_found" for decision in pod_decisions):
            warnings[f"cgroup {pod.uid}"] = f"{name}: a container matches, but its cgroup was not found"
        if wrong := _wrong_pod_quota(node, pod, record):
            warnings[f"quota {pod.uid}"] = f"{name}: {wrong}"
        if wrong := _unscalable_quota(node, pod, record):
            warnings[f"scaling {pod.uid}"] = f"{name}/{wrong}"
    return warnings


def dormant_keys(keys: list[str], observation: Observation | None) -> set[str]:
    """Those of pods that are between containers, or one that keeps crashing would be logged at each start."""
    idle = (
        observation.pod_uids - {pod.uid for pod in observation.pods if pod.containers}
        if observation
        else set()
    )
    return {key for key in keys if key.partition(" ")[2] in idle}


def _has_container_cgroups(node: Node) -> bool:
    layout = node.layout()
    return any(layout.children(pod) for pod in layout.pods.values())


def _wrong_pod_quota(node: Node, pod: Pod, record: Record) -> str | None:
    entry = record["pods"].get(pod.uid)
    allocation = (node.allocation_file.read() or {}).get(pod.uid)
    if not (entry and allocation and pod.cgroup) or entry["resizing_until"] or entry["failures"]:
        return None
    live = node.controller.bandwidth(pod.cgroup)
    quota = live and base_quota(entry["cgroups"].get(pod.cgroup, {}), live)
    if not (live and quota) or pod_bounds(entry, allocation, live.period_us).allow(quota, live.period_us):
        return None
    return (
        f"the pod's quota of {quota} us does not fit its containers' limits; resize it again or recreate it"
    )


def _unscalable_quota(node: Node, pod: Pod, record: Record) -> str | None:
    """We lend only on top of a container's limit, so any other quota switches its scaling off."""
    entry = record["pods"].get(pod.uid)
    if not entry or entry["resizing_until"] or entry["failures"]:
        return None
    for grant in entry["grants"].values():
        for cgroup in grant["cgroups"] if grant["max_quota_percent"] > 100 else ():
            live = node.controller.bandwidth(cgroup)
            quota = live and base_quota(entry["cgroups"].get(cgroup, {}), live)
            if not quota or quota == grant["limit_us"]:
                continue
            if runtime_and_kubelet_say_otherwise(quota, grant, node.board.of(pod.uid)):
                return (
                    f"{grant['name']}: its quota of {quota} us is not its limit of {grant['limit_us']} us,"
                    " so it is not scaled; resize it again or recreate it"
                )
    return None
