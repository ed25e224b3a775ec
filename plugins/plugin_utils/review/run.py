"""A run of the playbook validate. One task checks all hosts, as Ansible starts a process for each task."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from typing import Any

from ...module_utils.cpuburst.base.errors import BadInput
from ..fleet.hosts import FleetReport
from ..inventory.check import Checker, node_name
from ..inventory.notes import Note, Source, short_path
from ..inventory.variables import Variables
from ..pod_dump import read_pod_dump
from .changes import read_baseline
from .cluster import Cluster
from .lines import failure
from .report import review
from .terminal import as_text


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
