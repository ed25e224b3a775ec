"""A cluster's pods, placed on the inventory's hosts, and what a policy decides for them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence

from ...module_utils.cpuburst.policy.decide import Decision, decide
from ...module_utils.cpuburst.policy.pods import Pod
from ...module_utils.cpuburst.policy.schema import Policy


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
