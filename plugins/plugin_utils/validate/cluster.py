"""A cluster's pods, placed on the inventory's hosts, and what they get, in the words of the policy."""

from __future__ import annotations

import ipaddress
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from ...module_utils.cpuburst.policy.decide import Decision, decide
from ...module_utils.cpuburst.policy.pods import Pod
from ...module_utils.cpuburst.policy.schema import Policy, Terms
from ...module_utils.cpuburst.policy.values import MAX_CPUS, NO_BURST, THE_LIMIT, Quota


class HostNames(NamedTuple):
    """What a host is called, apart from its name in the inventory."""

    node_name: str = ""
    addresses: tuple[str, ...] = ()


class Placed(NamedTuple):
    """A container that runs or will run."""

    # The same under every policy that the pod could meet.
    pod_key: tuple[int, str]
    pod: Pod
    host: str | None
    replicas: int
    decision: Decision

    @property
    def key(self) -> tuple[int, str, str]:
        return *self.pod_key, self.decision.container.name


class Cluster:
    def __init__(self, pods: Sequence[Pod], names: Mapping[str, HostNames]) -> None:
        """`names` has every host of the inventory, to leave out the pods of hosts outside the run."""
        self.pods = pods
        addresses = {pod.node_name: "" for pod in pods if pod.node_name}
        addresses |= {pod.node_name: pod.node_ip for pod in pods if pod.node_name and pod.node_ip}
        self._host_of_node = hosts_of_nodes(addresses, names)
        self.unknown_nodes = sorted(addresses.keys() - self._host_of_node.keys())
        # Only these can be the unknown nodes.
        self.hosts_without_node = names.keys() - self._host_of_node.values()

    def containers(self, policy: Policy, hosts: Sequence[str]) -> Iterator[Placed]:
        """Those that are, or could be, on these hosts."""
        ours, has_unknown = set(hosts), not self.hosts_without_node.isdisjoint(hosts)
        for index, pod in enumerate(self.pods):
            host = self._host_of_node.get(pod.node_name)
            if pod.node_name and not (host in ours if host else has_unknown):
                continue
            # A DaemonSet has other pods on other hosts.
            where, replicas = (hosts[0], len(hosts)) if pod.replicas is None else ("", pod.replicas)
            for decision in decide(policy, pod):
                if decision.container.stage != "finished":
                    yield Placed((index, where), pod, host, replicas, decision)


def hosts_of_nodes(nodes: Mapping[str, str], hosts: Mapping[str, HostNames]) -> dict[str, str]:
    """`nodes` has each node's address. The surest sign goes first, and none counts that two share."""
    names = {host: [name.lower() for name in (host, *each.addresses)] for host, each in hosts.items()}
    signs: list[tuple[Mapping[str, Sequence[str]], Mapping[str, Sequence[str]]]] = [
        ({node: [node] for node in nodes}, {host: [each.node_name] for host, each in hosts.items()}),
        ({node: [node] for node in nodes}, {host: each[:1] for host, each in names.items()}),
        ({node: [node, address] for node, address in nodes.items()}, names),
        (
            {node: [_short(node)] for node in nodes},
            {host: [_short(name) for name in each] for host, each in names.items()},
        ),
    ]
    found: dict[str, str] = {}
    for of_nodes, of_hosts in signs:
        node_with, host_with, taken = _unique(of_nodes), _unique(of_hosts), set(found.values())
        for sign, node in node_with.items():
            if sign in host_with and host_with[sign] not in taken:
                found.setdefault(node, host_with[sign])
    return found


def _unique(signs: Mapping[str, Sequence[str]]) -> dict[str, str]:
    owners: dict[str, set[str]] = {}
    for owner, own in signs.items():
        for sign in filter(None, own):
            owners.setdefault(sign, set()).add(owner)
    return {sign: each.pop() for sign, each in owners.items() if len(each) == 1}


def _short(name: str) -> str:
    try:
        ipaddress.ip_address(name)
    except ValueError:
        return name.partition(".")[0]
    return ""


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


def extra_cpus(containers: Iterable[Placed]) -> float:
    """The most that these may have on loan at one time. It is infinite if a quota is unlimited."""
    of_pod: dict[object, dict[str, float]] = {}
    for each in containers:
        loan = _highest_loan(each.decision) * each.replicas if each.replicas else 0
        loans = of_pod.setdefault(each.pod_key, {"app": 0, "sidecar": 0, "init": 0})
        stage = each.decision.container.stage
        # Init containers run one by one, and before the others.
        loans[stage] = max(loans[stage], loan) if stage == "init" else loans[stage] + loan
    return sum(loans["sidecar"] + max(loans["app"], loans["init"]) for loans in of_pod.values())


def _highest_loan(decision: Decision) -> float:
    container = decision.container
    highest = max(decision.max_quota_us or 0, decision.startup_quota_us or 0)
    if not (highest and container.limit_us and container.period_us):
        return 0
    is_unlimited = highest >= MAX_CPUS * container.period_us
    return math.inf if is_unlimited else (highest - container.limit_us) / container.period_us
