"""Groups the nodes' containers by workload, and finds the match for each one's rule."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import Any

from ...module_utils.cpuburst.advise.limits import size
from ...module_utils.cpuburst.advise.watch import rank
from ...module_utils.cpuburst.advise.workloads import (
    DAEMON_LABEL,
    LONGEST_STEM,
    STATEFUL_LABEL,
    TEMPLATE_HASHES,
    Owner,
    Row,
    WorkloadKey,
    current,
    job_label,
    neediest,
    workload_key,
)
from ...module_utils.cpuburst.policy.pods import PodFilter

Workload = dict[str, Any]

_OF_ONE_ROW = (
    *("pod_uid", "container_id", "started_at", "seen", "running"),
    *("replay_millicores", "replay_with_loans_millicores", "may_borrow"),
)
# A template hash has a character for each digit of a 32-bit number.
_HASH_LENGTHS = (10, 9, 8, 7, 6)


def key_of(workload: Mapping[str, Any]) -> tuple[str, str, str, str]:
    return workload["namespace"], workload["kind"], workload["name"], workload["container"]


def group(samples: Mapping[str, Mapping[str, Any]], only: PodFilter, least_seen_s: float) -> list[Workload]:
    """`samples` holds what `cpuburst advise --json` printed, by host."""
    replicas: dict[WorkloadKey, list[Row]] = defaultdict(list)
    for host, sample in samples.items():
        for row in sample["containers"]:
            replicas[workload_key(row, (sample["hostname"], host))].append({**row, "node": host})
    prefixes = {
        (namespace, owner.name[:index])
        for namespace, owner, _container in replicas
        for index, char in enumerate(owner.name)
        if char == "-"
    }
    workloads = [
        # With one pod sampled, its namesakes are unknown.
        _workload(owner, rows, bool(only.name) or (namespace, owner.name) in prefixes, least_seen_s)
        for (namespace, owner, _container), rows in replicas.items()
    ]
    # Where the policy cannot hold every rule, this order decides.
    return sorted(
        workloads,
        key=lambda each: (rank(each)[:2], -(each["freed_millicores"] or 0), rank(each), key_of(each)),
    )


def _workload(owner: Owner, rows: list[Row], has_namesake: bool, least_seen_s: float) -> Workload:
    worst = neediest(current(rows))
    match = None
    names = (worst["namespace"], worst["container"], *(row["pod"] for row in rows))
    # Anything else could be read as a wildcard.
    if all(map(is_kubernetes_name, names)):
        pods = pod_match(owner, list(rows), has_namesake)
        match = {"namespaces": [worst["namespace"]], **pods, "containers": [worst["container"]]}
    return {
        "kind": owner.kind,
        "name": owner.name,
        **{key: value for key, value in worst.items() if key not in _OF_ONE_ROW},
        "replicas": sum(row["running"] for row in rows) or len({row["pod_uid"] for row in rows}),
        "instances": sum(row["instances"] for row in rows),
        "verdicts": dict(Counter(row["verdict"] for row in current(rows))),
        **size(rows, worst, least_seen_s)._asdict(),
        "match": match,
    }


def is_kubernetes_name(name: str) -> bool:
    return re.fullmatch(r"[a-z0-9][-a-z0-9.]{0,252}", name) is not None


def pod_match(owner: Owner, rows: list[Mapping[str, Any]], has_namesake: bool) -> dict[str, Any]:
    """Matches the workload's pods of today and of later rollouts.

    `has_namesake`: another workload's name is ours plus a suffix, which a wildcard must not take for a hash.
    """
    labels = rows[0]["labels"]
    stem = [*owner.name, "-"]
    if owner.kind in TEMPLATE_HASHES:
        label = TEMPLATE_HASHES[owner.kind]
        lengths = sorted({*_HASH_LENGTHS, *(len(row["labels"][label]) for row in rows)}, reverse=True)
        any_but_dash = "[!-]" if has_namesake else "?"
        stems = [_cut([*stem, *[any_but_dash] * length, "-"]) for length in lengths]
        return {"pods": [f"{each}?????" for each in dict.fromkeys(stems)], "labels": label}
    if owner.kind == "StatefulSet":
        ordinals = [f"{owner.name}-{'[0-9]' * digits}" for digits in range(1, 6)]
        return {"pods": ordinals, "labels": STATEFUL_LABEL}
    if owner.kind == "DaemonSet":
        return {"pods": [f"{_cut(stem)}?????"], "labels": DAEMON_LABEL}
    if owner.kind == "CronJob":
        return {"pods": [_cut([*stem, *["[0-9]"] * 8, "-"]) + "*"], "labels": job_label(labels)}
    if owner.kind == "Job":
        return {"labels": {job_label(labels): owner.name}}
    return {"pods": sorted({row["pod"] for row in rows})}


def _cut(characters: list[str]) -> str:
    return "".join(characters[:LONGEST_STEM])
