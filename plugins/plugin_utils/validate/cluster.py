"""A cluster's pods, placed on the inventory's hosts, and what they get, in the words of the policy."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from ...module_utils.cpuburst.policy.decide import Decision, decide
from ...module_utils.cpuburst.policy.pods import Pod
from ...module_utils.cpuburst.policy.schema import Policy, Terms
from ...module_utils.cpuburst.policy.values import NO_BURST, THE_LIMIT, Quota


class Cluster:
    def __init__(self, pods: Sequence[Pod], node_names: Mapping[str, str]) -> None:
        """`node_names` has every host of the inventory, to leave out the pods of hosts outside the run."""
        self.pods = pods
        host_of_node = hosts_by_node_name(node_names)
        self.host_of_pod = [host_of_node.get(pod.node_name) for pod in pods]

    def decisions(self, policy: Policy, hosts: Iterable[str]) -> Iterator[tuple[int, Decision]]:
        """Each with the index of its pod. A pod on no host of the inventory could meet any policy."""
        ours = {*hosts, None}
        for index, (pod, host) in enumerate(zip(self.pods, self.host_of_pod)):
            if host in ours:
                yield from ((index, decision) for decision in decide(policy, pod))


def hosts_by_node_name(given_names: Mapping[str, str]) -> dict[str, str]:
    """A host's `burst_node_name` beats its own name, which beats that name's first label."""
    hosts_of_label: dict[str, list[str]] = {}
    for host in given_names:
        hosts_of_label.setdefault(host.lower().partition(".")[0], []).append(host)
    return (
        {label: hosts[0] for label, hosts in hosts_of_label.items() if len(hosts) == 1}
        | {host.lower(): host for host in given_names}
        | {name: host for host, name in given_names.items() if name}
    )


def offer(terms: Terms) -> dict[str, str]:
    """By the keys of a rule. Those that have no effect are left out."""
    burst, lending = terms.burst, terms.lending
    words = {
        "burst": f"{burst.percent:g}%" if burst.time_us is None else f"{burst.time_us / 1000:g}ms",
        "max_quota": str(terms.max_quota),
        "startup_quota": str(terms.startup_quota),
    }
    if terms.max_quota.lends:
        words["quota_budget"] = f"{lending.budget_s:g}s" if lending.budget_s else "unlimited"
        words["lend_by"] = lending.lend_by
    if terms.startup_quota.lends:
        words["startup_time"] = f"{lending.startup_s:g}s"
    if terms.lends:
        words["priority"] = lending.priority
    return words


def summary(terms: Terms) -> str:
    """The burst, and whatever else differs from a rule's defaults."""
    usual = offer(Terms(max_quota=Quota(200), startup_quota=Quota(200))) | offer(Terms()) | {"burst": ""}
    return ", ".join(f"{key} {word}" for key, word in offer(terms).items() if word != usual[key])


def terms_of(decision: Decision, by_rule: Terms | None) -> Terms:
    """A rule's quota stays as it is written, so that `2000m` is one value for containers of all limits."""
    if not decision.granted:
        return Terms(NO_BURST)
    if by_rule is None or decision.annotation:
        quotas = Quota(decision.lending.max_quota_percent), Quota(decision.lending.startup_quota_percent)
    else:
        quotas = (
            by_rule.max_quota if decision.max_quota_us else THE_LIMIT,
            by_rule.startup_quota if decision.startup_quota_us else THE_LIMIT,
        )
    lending = replace(decision.lending, max_quota_percent=100, startup_quota_percent=100)
    return Terms(decision.burst, *quotas, lending)


def extra_cpus(decision: Decision) -> float:
    """The most that the container may have on loan."""
    container = decision.container
    highest = max(decision.max_quota_us or 0, decision.startup_quota_us or 0)
    return (
        (highest - container.limit_us) / container.period_us
        if highest and container.limit_us and container.period_us
        else 0
    )
