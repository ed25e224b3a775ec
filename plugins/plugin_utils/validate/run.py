"""A run of the playbook validate, as JSON: every host's result, every rule's reach, and what changes.

One task checks all hosts, as Ansible starts a process for each task.
"""

from __future__ import annotations

import contextlib
import json
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ...module_utils.cpuburst.policy.decide import idle_rules
from ...module_utils.cpuburst.policy.parse import load_policy
from ...module_utils.cpuburst.policy.pod_dump import PodDump
from ...module_utils.cpuburst.policy.pods import parse_namespace
from ...module_utils.cpuburst.policy.values import parse_word
from ...module_utils.cpuburst.report.status import decision_row
from ...module_utils.cpuburst.util.errors import BadInput
from ..fleet.hosts import FleetReport, some_of
from ..pod_dump import read_pod_dump
from ..policy_document import policy_hash
from .changes import Setup, changes, read_baseline, setups
from .check import Checker, HostCheck, node_name
from .cluster import Cluster, HostNames, Placed, extra_cpus, summary
from .definitions import Definitions
from .joining import RuleOrigin
from .notes import Note, Source, short_path
from .render import as_text, failure
from .variables import Variables

_IDLE_CAUSES = {
    "matches_nothing": "matches nothing",
    "excluded": "matches only in excluded namespaces",
    "shadowed": "is shadowed by ",
}


FAIL_ON = ("mistakes", "losses", "warnings")

# The first is Ansible's, and the others are kubespray's.
_ADDRESSES = ("ansible_host", "ip", "access_ip")


class Options(NamedTuple):
    """The playbook's variables, without their prefix."""

    pods_file: str | None = None
    baseline_file: str | None = None
    default_namespace: str | None = None
    fail_on: str | None = None


def validate(
    hosts: Sequence[str],
    all_hosts: Sequence[str],
    variables_of: Callable[[str], Variables],
    definitions: Definitions | None,
    options: Options,
) -> FleetReport:
    """`hosts` are those of the run, and `all_hosts` those of the inventory."""
    fail_on = parse_word(options.fail_on or "mistakes", "cpuburst_fail_on", FAIL_ON, "a choice")
    namespace = parse_namespace(options.default_namespace, "cpuburst_default_namespace")
    checker, cluster, baseline, warnings = Checker(definitions), None, None, list[Note]()
    variables = {
        host: variables_of(host)
        for host in dict.fromkeys([*hosts, *(all_hosts if options.pods_file else ())])
    }
    checks = {host: checker.check_host(host, variables[host]) for host in hosts}
    if options.pods_file:
        dump = read_pod_dump(options.pods_file, namespace or "default")
        cluster = Cluster(dump.pods, {host: _names(host, each) for host, each in variables.items()})
        source = Source(short_path(options.pods_file))
        warnings += [
            Note(code, "", cause, source) for code, cause in _doubts(dump, cluster, hosts, namespace)
        ]
    if options.baseline_file and (baseline := read_baseline(options.baseline_file)) is None:
        cause = "is from an older release and lacks the policies, so no changes are shown"
        warnings.append(Note("old_baseline", "", cause, Source(short_path(options.baseline_file))))
    document = review(checks, warnings, cluster, baseline)
    return FleetReport(document, as_text(document), failure(document, fail_on))


def _names(host: str, variables: Variables) -> HostNames:
    name, addresses = "", []
    # The host's own check reports what is wrong with its name, and an address is only a help.
    with contextlib.suppress(BadInput):
        name = str(node_name(host, variables) or "")
    for key in _ADDRESSES:
        with contextlib.suppress(BadInput):
            addresses.append(str(variables.get(key) or ""))
    return HostNames(name, tuple(addresses))


def _doubts(
    dump: PodDump, cluster: Cluster, hosts: Sequence[str], namespace: str
) -> Iterator[tuple[str, str]]:
    """Where the counts rest on a guess."""
    yield from (("unreadable_pod", cause) for cause in dump.unreadable)
    if dump.without_namespace and not namespace:
        yield (
            "no_namespace",
            f"names no namespace for {some_of(dump.without_namespace, 3)}, so we take 'default'; "
            "set cpuburst_default_namespace",
        )
    if cluster.unknown_nodes and (free := [host for host in hosts if host in cluster.hosts_without_node]):
        yield (
            "unknown_node",
            f"no host of the inventory has the name or address of {some_of(cluster.unknown_nodes, 3)}, "
            f"so the pods there count under the policy of each of {some_of(free, 3)}; set burst_node_name",
        )


@dataclass
class _Reach:
    """Of one rule, in all the policies that have it."""

    hosts: set[str] = field(default_factory=set)
    # By key, as a pod that is on no host yet is seen under every policy.
    containers: dict[object, Placed] = field(default_factory=dict)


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
    in_use = {(name, origin) for (name, origin, _gives), reach in reaches.items() if reach.containers}
    warned += [each for policy in policies for each in _idle_warnings(policy, checks, in_use)]
    document = {
        "hosts": [_host(host, check, hashes.get(host)) for host, check in checks.items()],
        "policies": policies,
        "rules": [_rule(*key, reach, has_pods=cluster is not None) for key, reach in reaches.items()],
        "mistakes": _grouped((note, [host]) for host, check in checks.items() for note in check.mistakes),
        "warnings": _grouped(warned),
    }
    if baseline is None:
        return document | {"changes": None, "losses": None}
    return document | changes(baseline, setups(document), cluster)


def _host(host: str, check: HostCheck, digest: str | None) -> dict[str, Any]:
    error = str(check.mistakes[0]) if check.mistakes else None
    row = {"host": host, "result": check.result, "error": error, "policy_hash": digest, "mode": check.mode}
    return row | {"mode_source": str(check.mode_source) or None}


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
    for each in cluster.containers(policy, hosts):
        decision, where = each.decision, {"host": each.host, "workload": each.pod.workload}
        containers.append(decision_row(each.pod, decision) | where | {"replicas": each.replicas})
        if decision.annotation or decision.rule:
            reach_of[None if decision.annotation else decision.rule].containers[each.key] = each
    # Against all pods, also finished ones, as their like can be scheduled to these hosts tomorrow.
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
    extra = extra_cpus(reach.containers.values())
    in_cluster = {
        "containers": sum(each.replicas for each in reach.containers.values()),
        "namespaces": sorted({each.pod.namespace for each in reach.containers.values()}),
        "extra_cpus": "unlimited" if math.isinf(extra) else round(extra, 3),
    }
    return row | (in_cluster if has_pods else dict.fromkeys(in_cluster))


def _idle_warnings(
    policy: Mapping[str, Any], checks: Mapping[str, HostCheck], in_use: set[tuple[str, RuleOrigin]]
) -> Iterator[tuple[Note, list[str]]]:
    origins = checks[policy["hosts"][0]].origins
    for idle in policy["idle_rules"] or ():
        cause = _IDLE_CAUSES[idle["cause"]] + some_of(list(idle["shadowed_by"]), 3)
        origin = origins.get(idle["rule"], RuleOrigin())
        # A canary is meant to shadow the rule that other hosts follow. Only a line shows it to be the same.
        is_followed = origin.source.line and (idle["rule"], origin) in in_use
        if idle["cause"] != "shadowed" or not is_followed:
            yield Note(idle["cause"], "", cause, origin.source, idle["rule"]), policy["hosts"]


def _grouped(notes: Iterable[tuple[Note, list[str]]]) -> list[dict[str, Any]]:
    hosts_of_note: dict[Note, dict[str, None]] = {}
    for note, hosts in notes:
        hosts_of_note.setdefault(note, {}).update(dict.fromkeys(hosts))
    return [note.row() | {"hosts": list(hosts)} for note, hosts in hosts_of_note.items()]
