"""Every host's policy, and what it would do to a cluster's pods."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ...module_utils.cpuburst.base.text import printable
from ...module_utils.cpuburst.policy.coverage import idle_rules
from ...module_utils.cpuburst.policy.decide import decide
from ...module_utils.cpuburst.policy.parse import load_policy
from ...module_utils.cpuburst.policy.pods import Pod
from ...module_utils.cpuburst.status.render import containers_table
from ...module_utils.cpuburst.status.report import decision_row
from ..policy_document import policy_hash
from .hosts import Findings, FleetReport, count, some_of, tally

_IDLE_CAUSES = {
    "matches_nothing": "matches nothing",
    "excluded": "matches only in excluded namespaces",
    "shadowed": "is shadowed by ",
}


def review(findings: Findings, pods: Sequence[Pod] | None, host_of_node: Mapping[str, str]) -> FleetReport:
    """`host_of_node` covers the whole inventory, so that pods of hosts outside the run are left out."""
    rows: list[dict[str, Any]] = []
    hosts_of_policy: dict[str, list[str]] = {}
    hosts_of_error: dict[str, list[str]] = {}
    for host, found in findings.items():
        check = found["check"]
        rows.append({"host": host, "result": _result(check), "error": check.get("msg"), "policy_hash": None})
        if check.get("msg"):
            hosts_of_error.setdefault(check["msg"], []).append(host)
        elif check.get("policy"):
            hosts_of_policy.setdefault(check["policy"], []).append(host)

    policies = [_policy(text, hosts, pods, host_of_node) for text, hosts in hosts_of_policy.items()]
    hashes = {host: policy["hash"] for policy in policies for host in policy["hosts"]}
    sections = ["\n".join(_policy_lines(policy)) for policy in policies]
    sections += [printable(f"Error on {some_of(hosts)}: {error}") for error, hosts in hosts_of_error.items()]
    invalid = [row["host"] for row in rows if row["error"]]
    return FleetReport(
        {"hosts": [row | {"policy_hash": hashes.get(row["host"])} for row in rows], "policies": policies},
        "\n\n".join([*sections, tally(row["result"] for row in rows)]),
        f"Invalid settings on {count(len(invalid), 'host')}: {some_of(invalid)}" if invalid else None,
    )


def _result(check: Mapping[str, Any]) -> str:
    if check.get("msg"):
        return "invalid"
    if check.get("skipped"):
        return "absent"
    return "valid" if check.get("policy") else "unmanaged"


def _policy(
    text: str, hosts: list[str], pods: Sequence[Pod] | None, host_of_node: Mapping[str, str]
) -> dict[str, Any]:
    policy = load_policy(text.encode())
    summary = {"hash": policy_hash(text), "hosts": hosts, "warnings": list(policy.warnings)}
    if pods is None:
        return summary | {"containers": None, "idle_rules": None}
    # A pod on no host of the inventory could meet any of the policies.
    ours = {*hosts, None}
    placed = [(pod, host_of_node.get(pod.node_name)) for pod in pods]
    return summary | {
        "containers": [
            decision_row(pod, decision) | {"host": host}
            for pod, host in placed
            if host in ours
            for decision in decide(policy, pod)
        ],
        # Against all pods, as any of them can be scheduled to these hosts tomorrow.
        "idle_rules": [idle._asdict() for idle in idle_rules(policy, pods)],
    }


def _policy_lines(policy: Mapping[str, Any]) -> Iterator[str]:
    yield printable(f"Policy {policy['hash']} on {some_of(policy['hosts'])}")
    yield from (f"Warning: {warning}" for warning in policy["warnings"])
    if policy["containers"] is not None:
        yield containers_table(policy["containers"], on_node=False)
        for idle in policy["idle_rules"]:
            cause = _IDLE_CAUSES[idle["cause"]] + ", ".join(idle["shadowed_by"])
            yield printable(f"Warning: rule {idle['rule']} {cause}")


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
