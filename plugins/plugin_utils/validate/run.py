"""A run of the playbook validate, as JSON: every host's result, every rule's reach, and what changes.

One task checks all hosts, as Ansible starts a process for each task.
"""

from __future__ import annotations

import contextlib
import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ...module_utils.cpuburst.policy.decide import Decision, idle_rules
from ...module_utils.cpuburst.policy.parse import load_policy
from ...module_utils.cpuburst.report.status import decision_row
from ...module_utils.cpuburst.util.errors import BadInput
from ..fleet.hosts import FleetReport, some_of
from ..pod_dump import read_pod_dump
from ..policy_document import policy_hash
from .changes import Setup, changes, read_baseline, setups
from .check import Checker, HostCheck, node_name
from .cluster import Cluster, extra_cpus, summary
from .joining import RuleOrigin
from .notes import Note, Source, short_path
from .render import as_text, failure
from .variables import Variables

_IDLE_CAUSES = {
    "matches_nothing": "matches nothing",
    "excluded": "matches only in excluded namespaces",
    "shadowed": "is shadowed by ",
}


def validate(
    hosts: Sequence[str],
    all_hosts: Sequence[str],
    variables_of: Callable[[str], Variables],
    loader: Any,
    pods_file: str | None,
    baseline_file: str | None,
) -> FleetReport:
    """`hosts` are those of the run, and `all_hosts` those of the inventory."""
    checker, cluster, baseline, warnings = Checker(loader), None, None, []
    variables = {
        host: variables_of(host) for host in dict.fromkeys([*hosts, *(all_hosts if pods_file else ())])
    }
    checks = {host: checker.check_host(host, variables[host]) for host in hosts}
    if pods_file:
        dump = read_pod_dump(pods_file)
        cluster = Cluster(dump.pods, {host: _given_name(host, each) for host, each in variables.items()})
        warnings += [
            Note("unreadable_pod", "", cause, Source(short_path(pods_file))) for cause in dump.unreadable
        ]
    if baseline_file and (baseline := read_baseline(baseline_file)) is None:
        cause = "is from an older release and lacks the policies, so no changes are shown"
        warnings.append(Note("old_baseline", "", cause, Source(short_path(baseline_file))))
    document = review(checks, warnings, cluster, baseline)
    return FleetReport(document, as_text(document), failure(document))


def _given_name(host: str, variables: Variables) -> str:
    # The host's own check reports what is wrong with it.
    with contextlib.suppress(BadInput):
        return str(node_name(host, variables) or "")
    return ""


@dataclass
class _Reach:
    """Of one rule, in all the policies that have it."""

    hosts: set[str] = field(default_factory=set)
    namespaces: set[str] = field(default_factory=set)
    # By pod and container, as a pod on no host of the inventory is seen under every policy.
    extra_cpus: dict[tuple[int, str], float] = field(default_factory=dict)

    def add(self, index: int, namespace: str, decision: Decision) -> None:
        self.namespaces.add(namespace)
        self.extra_cpus[index, decision.container.name] = extra_cpus(decision)


def review(
    checks: Mapping[str, HostCheck],
    warnings: Iterable[Note] = (),
    cluster: Cluster | None = None,
    baseline: Mapping[str, Setup] | None = None,
) -> dict[str, Any]:
    """`warnings` are about the run as a whole."""
    hosts_of_policy: dict[str, list[str]] = {}
    for host, check in checks.items():
        if check.result == "valid" and check.policy:
            hosts_of_policy.setdefault(check.policy, []).append(host)
    reaches: dict[tuple[str, RuleOrigin, str], _Reach] = {}
    policies = [
        _policy(text, hosts, checks[hosts[0]].origins, cluster, reaches)
        for text, hosts in hosts_of_policy.items()
    ]
    hashes = {host: policy["hash"] for policy in policies for host in policy["hosts"]}
    warned = [(note, [*checks]) for note in warnings]
    warned += [(note, [host]) for host, check in checks.items() for note in check.warnings]
    warned += [each for policy in policies for each in _idle_warnings(policy, checks)]
    document = {
        "hosts": [_host(host, check, hashes.get(host)) for host, check in checks.items()],
        "policies": policies,
        "rules": [_rule(*key, reach, has_pods=cluster is not None) for key, reach in reaches.items()],
        "mistakes": _grouped((note, [host]) for host, check in checks.items() for note in check.mistakes),
        "warnings": _grouped(warned),
    }
    return document | {"changes": None if baseline is None else changes(baseline, setups(document), cluster)}


def _host(host: str, check: HostCheck, digest: str | None) -> dict[str, Any]:
    error = str(check.mistakes[0]) if check.mistakes else None
    return {"host": host, "result": check.result, "error": error, "policy_hash": digest, "mode": check.mode}


def _policy(
    text: str,
    hosts: list[str],
    origins: Mapping[str, RuleOrigin],
    cluster: Cluster | None,
    reaches: dict[tuple[str, RuleOrigin, str], _Reach],
) -> dict[str, Any]:
    policy = load_policy(text.encode())
    reach_of: dict[str | None, _Reach] = {
        rule.name: reaches.setdefault(
            (rule.name, origins.get(rule.name, RuleOrigin()), summary(rule.terms)), _Reach()
        )
        for rule in policy.rules
    }
    if policy.annotations:
        key = ("(annotations)", RuleOrigin(), f"at most {summary(policy.annotations.caps)}")
        reach_of[None] = reaches.setdefault(key, _Reach())
    for reach in reach_of.values():
        reach.hosts.update(hosts)
    row = {
        "hash": policy_hash(text),
        "hosts": hosts,
        "warnings": list(policy.warnings),
        "policy": json.loads(text),
    }
    if cluster is None:
        return row | {"containers": None, "idle_rules": None}
    containers = []
    for index, decision in cluster.decisions(policy, hosts):
        pod = cluster.pods[index]
        containers.append(decision_row(pod, decision) | {"host": cluster.host_of_pod[index]})
        if decision.annotation or decision.rule:
            reach_of[None if decision.annotation else decision.rule].add(index, pod.namespace, decision)
    # Against all pods, as any of them can be scheduled to these hosts tomorrow.
    idle = [each._asdict() for each in idle_rules(policy, cluster.pods)]
    return row | {"containers": containers, "idle_rules": idle}


def _rule(name: str, origin: RuleOrigin, gives: str, reach: _Reach, *, has_pods: bool) -> dict[str, Any]:
    row = {
        "rule": name,
        "team": origin.team,
        **origin.source._asdict(),
        "gives": gives,
        "host_count": len(reach.hosts),
    }
    in_cluster = {
        "containers": len(reach.extra_cpus),
        "namespaces": sorted(reach.namespaces),
        "extra_cpus": round(sum(reach.extra_cpus.values()), 3),
    }
    return row | (in_cluster if has_pods else dict.fromkeys(in_cluster))


def _idle_warnings(
    policy: Mapping[str, Any], checks: Mapping[str, HostCheck]
) -> Iterator[tuple[Note, list[str]]]:
    origins = checks[policy["hosts"][0]].origins
    for idle in policy["idle_rules"] or ():
        cause = _IDLE_CAUSES[idle["cause"]] + some_of(list(idle["shadowed_by"]), 3)
        source = origins.get(idle["rule"], RuleOrigin()).source
        yield Note(idle["cause"], "", cause, source, idle["rule"]), policy["hosts"]


def _grouped(notes: Iterable[tuple[Note, list[str]]]) -> list[dict[str, Any]]:
    hosts_of_note: dict[Note, dict[str, None]] = {}
    for note, hosts in notes:
        hosts_of_note.setdefault(note, {}).update(dict.fromkeys(hosts))
    return [note.row() | {"hosts": list(hosts)} for note, hosts in hosts_of_note.items()]
