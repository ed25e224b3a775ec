"""Groups the nodes' containers by workload, which a pod's name and labels show.

The neediest replica speaks for all.
"""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from ...module_utils.cpuburst.advise.verdict import VERDICTS
from ...module_utils.cpuburst.advise.watch import Row, rank
from ...module_utils.cpuburst.policy.pods import PodFilter

Workload = dict[str, Any]

_FINE_REASONS = (
    *("helped", "throttled_earlier", "rarely_throttled", "not_throttled"),
    *("idle", "no_limit", "too_little_data"),
)
# One rule serves all replicas, so it has the most that any of them needs.
_HIGHEST = ("max_quota_percent", "startup_quota_percent", "startup_s")
_FIRST = ("language", "quota_budget_s", "lend_by", "priority")
_OF_ONE_POD = ("pod_uid", "container_id")

# Kubernetes cuts a generated name to this length, and then adds five random characters.
_LONGEST_STEM = 58
_TEMPLATE_HASHES = {"Deployment": "pod-template-hash", "Rollout": "rollouts-pod-template-hash"}
# A template hash has a character for each digit of a 32-bit number.
_HASH_LENGTHS = (10, 9, 8, 7, 6)
_STATEFUL_LABEL = "statefulset.kubernetes.io/pod-name"
_DAEMON_LABEL = "pod-template-generation"
_JOB_LABELS = ("job-name", "batch.kubernetes.io/job-name")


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


class Owner(NamedTuple):
    kind: str
    name: str


def is_kubernetes_name(name: str) -> bool:
    return re.fullmatch(r"[a-z0-9][-a-z0-9.]{0,252}", name) is not None


def owner_of(row: Mapping[str, Any], node_names: Iterable[str]) -> Owner:
    pod, labels = row["pod"], row["labels"]
    # Kubelet gives a static pod a hash for a uid, and adds the node's name to its name.
    if re.fullmatch(r"[0-9a-f]{32}", row["pod_uid"]):
        found = (re.fullmatch(rf"(.+)-{re.escape(name.lower())}(\..*)?", pod) for name in node_names if name)
        return Owner("StaticPod", next((match[1] for match in found if match), pod))
    if job := labels.get(_job_label(labels)):
        # A CronJob names each Job after the minute of its start.
        scheduled = re.fullmatch(r"(.+)-[0-9]{8}", job)
        return Owner("CronJob", scheduled[1]) if scheduled else Owner("Job", job)
    if _STATEFUL_LABEL in labels and (numbered := re.fullmatch(r"(.+)-[0-9]{1,5}", pod)):
        return Owner("StatefulSet", numbered[1])
    for kind, label in _TEMPLATE_HASHES.items():
        if label in labels and (name := _name_before(pod, f"-{labels[label]}-")):
            return Owner(kind, name)
    if _DAEMON_LABEL in labels and (name := _name_before(pod, "-")):
        return Owner("DaemonSet", name)
    return Owner("Pod", pod)


def _job_label(labels: Mapping[str, str]) -> str:
    return next((label for label in _JOB_LABELS if label in labels), _JOB_LABELS[0])


def _name_before(pod: str, suffix: str) -> str | None:
    stem = pod[:-5]
    if len(stem) == _LONGEST_STEM:
        suffix = next(suffix[:n] for n in range(len(suffix), -1, -1) if stem.endswith(suffix[:n]))
    return stem.removesuffix(suffix) if stem.endswith(suffix) else None


def pod_match(owner: Owner, rows: list[Mapping[str, Any]], has_namesake: bool) -> dict[str, Any]:
    """Matches the workload's pods of today and of later rollouts.

    `has_namesake`: another workload's name is ours plus a suffix, which a wildcard must not take for a hash.
    """
    labels = rows[0]["labels"]
    stem = [*owner.name, "-"]
    if owner.kind in _TEMPLATE_HASHES:
        label = _TEMPLATE_HASHES[owner.kind]
        lengths = sorted({*_HASH_LENGTHS, *(len(row["labels"][label]) for row in rows)}, reverse=True)
        any_but_dash = "[!-]" if has_namesake else "?"
        stems = [_cut([*stem, *[any_but_dash] * length, "-"]) for length in lengths]
        return {"pods": [f"{each}?????" for each in dict.fromkeys(stems)], "labels": label}
    if owner.kind == "StatefulSet":
        ordinals = [f"{owner.name}-{'[0-9]' * digits}" for digits in range(1, 6)]
        return {"pods": ordinals, "labels": _STATEFUL_LABEL}
    if owner.kind == "DaemonSet":
        return {"pods": [f"{_cut(stem)}?????"], "labels": _DAEMON_LABEL}
    if owner.kind == "CronJob":
        return {"pods": [_cut([*stem, *["[0-9]"] * 8, "-"]) + "*"], "labels": _job_label(labels)}
    if owner.kind == "Job":
        return {"labels": {_job_label(labels): owner.name}}
    return {"pods": sorted({row["pod"] for row in rows})}


def _cut(characters: list[str]) -> str:
    return "".join(characters[:_LONGEST_STEM])
