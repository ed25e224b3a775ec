"""What each cgroup must hold, from the pod's spec and the policy. Shares no code with the helper."""

from __future__ import annotations

from collections.abc import Iterator

from lab.cgroups import Cgroup, PodCgroups
from lab.expectations import unit_property
from lab.manifests import Manifest
from lab.node import Node
from soak.policies import Share
from soak.shapes import FOREIGN_BURST

# By container name, and "pod" for the pod's own.
Quotas = dict[str, int | None]


def running_ids(pod: Manifest) -> dict[str, str]:
    running = [each for each in pod["status"].get("containerStatuses", ()) if "running" in each["state"]]
    return {each["name"]: each["containerID"].partition("://")[2] for each in running}


def unfinished_resize(pod: Manifest) -> Iterator[str]:
    for condition in _resize_conditions(pod):
        yield f"{condition['type']} {condition.get('message', '')}"
    wanted, reported = _wanted_and_reported(pod)
    if reported != wanted:
        yield f"kubelet reports the limits {reported}, not {wanted}"


def kubelet_is_done(pod: Manifest) -> bool:
    """Whether it has seen the spec and has no resize left. Before 1.34 only its limits can tell."""
    wanted, reported = _wanted_and_reported(pod)
    seen = pod["status"].get("observedGeneration")
    has_seen_spec = reported == wanted if seen is None else seen == pod["metadata"]["generation"]
    return has_seen_spec and not _resize_conditions(pod)


def misreported_limits(pod: Manifest) -> Quotas:
    """Those that are not the spec's, though kubelet is done."""
    wanted, reported = _wanted_and_reported(pod)
    differing = {name: reported.get(name) for name in wanted if reported.get(name) != wanted[name]}
    return differing if kubelet_is_done(pod) else {}


def _resize_conditions(pod: Manifest) -> list[Manifest]:
    return [each for each in pod["status"].get("conditions", ()) if each["type"].startswith("PodResize")]


def _wanted_and_reported(pod: Manifest) -> tuple[Quotas, Quotas]:
    return _limits(pod["spec"]["containers"]), _limits(pod["status"].get("containerStatuses", []))


def quotas_of_spec(pod: Manifest) -> Quotas:
    limits = _limits(pod["spec"]["containers"])
    return limits | {"pod": sum(filter(None, limits.values())) if all(limits.values()) else None}


def quotas_known_to_systemd(node: Node, cgroups: PodCgroups) -> Quotas:
    """Kubelet and runc tell systemd before the kernel, and we never do: no write of ours changes these."""
    if not cgroups.pod.path.endswith(".slice"):
        return {}
    levels = {**cgroups.containers, "pod": cgroups.pod}
    return {name: _quota_of_unit(node, cgroup) for name, cgroup in levels.items()}


def quotas_left_by_a_resize(cgroups: PodCgroups, past_specs: list[Quotas]) -> Quotas:
    """Those of the live quotas that an earlier spec of the pod asked for."""
    levels = {**cgroups.containers, "pod": cgroups.pod}
    return {
        name: cgroup.quota
        for name, cgroup in levels.items()
        if any(spec[name] == cgroup.quota for spec in past_specs)
    }


def _quota_of_unit(node: Node, cgroup: Cgroup) -> int | None:
    text = unit_property(node, cgroup.path.rpartition("/")[2], "CPUQuotaPerSecUSec")
    if text == "infinity":
        return None
    return round(
        float(text.removesuffix("ms")) * 100 if "ms" in text else float(text.removesuffix("s")) * 1e5
    )


def wrong_values(
    pod: Manifest, cgroups: PodCgroups, share: Share, bases: Quotas, foreign_cgroup: str | None = None
) -> Iterator[str]:
    """`bases` are the quotas without us. `Share()` stands for a node without us."""
    limits, pod_limit = _limits(pod["spec"]["containers"]), bases["pod"]
    bursts = {name: min(limit or 0, bases[name] or 0) * share.burst // 100 for name, limit in limits.items()}
    for name in limits:
        cgroup = cgroups.containers[name]
        untouched = FOREIGN_BURST if cgroup.path == foreign_cgroup else 0
        yield from _compare(name, cgroup, bases[name], share, bursts[name] or untouched)
    yield from _compare("pod", cgroups.pod, pod_limit, share, min(sum(bursts.values()), pod_limit or 0))
    inside = sum(each.quota or 0 for each in cgroups.containers.values())
    # Raised values are made odd, so each may be off by one.
    if pod_limit and bases == quotas_of_spec(pod) and abs((cgroups.pod.quota or 0) - inside) > len(limits):
        yield f"pod has quota {cgroups.pod.quota}, but its containers have {inside}"


def _compare(name: str, cgroup: Cgroup, limit: int | None, share: Share, burst: int) -> Iterator[str]:
    quota = cgroup.quota
    is_lent = limit and quota and quota % 2 and limit < quota <= limit * share.max_quota // 100
    if quota != limit and not is_lent:
        yield f"{name} has quota {quota}, with limit {limit} and max_quota {share.max_quota}%"
    if cgroup.burst != burst:
        yield f"{name} has burst {cgroup.burst}, not {burst}"


def _limits(containers: list[Manifest]) -> dict[str, int | None]:
    """In microseconds of a 100 ms period. Every limit in the soak is below one core."""
    texts = {each["name"]: each.get("resources", {}).get("limits", {}).get("cpu") for each in containers}
    return {name: 100 * int(text.removesuffix("m")) if text else None for name, text in texts.items()}
