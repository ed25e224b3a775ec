"""Groups the nodes' containers by workload. The neediest replica speaks for all."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import Any

from ...module_utils.cpuburst.advice.rows import Row, rank
from ...module_utils.cpuburst.advice.verdict import VERDICTS
from ...module_utils.cpuburst.policy.pod_filter import PodFilter
from .owners import Owner, is_kubernetes_name, owner_of, pod_match

Workload = dict[str, Any]

_FINE_REASONS = (
    *("helped", "throttled_earlier", "rarely_throttled", "not_throttled"),
    *("idle", "no_limit", "too_little_data"),
)
# One rule serves all replicas, so it has the most that any of them needs.
_HIGHEST = ("max_quota_percent", "startup_quota_percent", "startup_s")
_FIRST = ("language", "quota_budget_s", "lend_by", "priority")
_OF_ONE_POD = ("pod_uid", "container_id")


def key_of(workload: Mapping[str, Any]) -> tuple[str, str, str, str]:
    return workload["namespace"], workload["kind"], workload["name"], workload["container"]


def group(samples: Mapping[str, Mapping[str, Any]], only: PodFilter) -> list[Workload]:
    """`samples` holds what `cpuburst advise --json` printed, by host."""
    replicas: dict[tuple[str, Owner, str], list[Row]] = defaultdict(list)
    for host, sample in samples.items():
        for row in sample["containers"]:
            owner = owner_of(row, (sample["hostname"], host))
            replicas[row["namespace"], owner, row["container"]].append({**row, "node": host})
    prefixes = {
        (namespace, owner.name[:index])
        for namespace, owner, _container in replicas
        for index, char in enumerate(owner.name)
        if char == "-"
    }
    workloads = [
        # With one pod sampled, its namesakes are unknown.
        _workload(owner, rows, bool(only.name) or (namespace, owner.name) in prefixes)
        for (namespace, owner, _container), rows in replicas.items()
    ]
    return sorted(workloads, key=lambda workload: (rank(workload), key_of(workload)))


def _need(row: Row) -> tuple[int, int, float, float]:
    calm = _FINE_REASONS.index(row["reason"]) if row["verdict"] == "fine" else 0
    asked = row["suggested_limit_millicores"] or row["max_quota_percent"] or 0
    return VERDICTS.index(row["verdict"]), calm, -asked, -row["throttled_share"]


def _workload(owner: Owner, rows: list[Row], has_namesake: bool) -> Workload:
    rows = sorted(rows, key=_need)
    worst = rows[0]
    match = None
    names = (worst["namespace"], worst["container"], *(row["pod"] for row in rows))
    # Anything else could be read as a wildcard.
    if all(map(is_kubernetes_name, names)):
        pods = pod_match(owner, list(rows), has_namesake)
        match = {"namespaces": [worst["namespace"]], **pods, "containers": [worst["container"]]}
    return {
        "kind": owner.kind,
        "name": owner.name,
        **{key: value for key, value in worst.items() if key not in _OF_ONE_POD},
        "replicas": len({row["pod_uid"] for row in rows}),
        "verdicts": dict(Counter(row["verdict"] for row in rows)),
        "wants_burst": any(row["wants_burst"] for row in rows),
        **{key: max(row[key] or 0 for row in rows) or None for key in _HIGHEST},
        **{key: next((row[key] for row in rows if row[key]), None) for key in _FIRST},
        "match": match,
    }
