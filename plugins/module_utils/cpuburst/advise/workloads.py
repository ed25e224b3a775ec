"""Which workload a container belongs to, which its pod's name and labels show, and who speaks for it."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from .verdict import VERDICTS

_FINE_REASONS = (
    *("helped", "throttled_earlier", "rarely_throttled", "not_throttled"),
    *("idle", "no_limit", "too_little_data"),
)
# One rule serves all replicas, so it has the most that any of them needs.
_HIGHEST = ("max_quota_percent", "startup_quota_percent", "startup_s")
_FIRST = ("language", "quota_budget_s", "lend_by", "priority")

# Kubernetes cuts a generated name to this length, and then adds five random characters.
LONGEST_STEM = 58
TEMPLATE_HASHES = {"Deployment": "pod-template-hash", "Rollout": "rollouts-pod-template-hash"}
STATEFUL_LABEL = "statefulset.kubernetes.io/pod-name"
DAEMON_LABEL = "pod-template-generation"
_JOB_LABELS = ("job-name", "batch.kubernetes.io/job-name")

Row = dict[str, Any]


class Owner(NamedTuple):
    kind: str
    name: str


WorkloadKey = tuple[str, Owner, str]  # With the namespace and the container's name.


def workload_key(row: Mapping[str, Any], node_names: Iterable[str]) -> WorkloadKey:
    return row["namespace"], owner_of(row, node_names), row["container"]


def owner_of(row: Mapping[str, Any], node_names: Iterable[str]) -> Owner:
    pod, labels = row["pod"], row["labels"]
    # Kubelet gives a static pod a hash for a uid, and adds the node's name to its name.
    if re.fullmatch(r"[0-9a-f]{32}", row["pod_uid"]):
        found = (re.fullmatch(rf"(.+)-{re.escape(name.lower())}(\..*)?", pod) for name in node_names if name)
        return Owner("StaticPod", next((match[1] for match in found if match), pod))
    if job := labels.get(job_label(labels)):
        # A CronJob names each Job after the minute of its start.
        scheduled = re.fullmatch(r"(.+)-[0-9]{8}", job)
        return Owner("CronJob", scheduled[1]) if scheduled else Owner("Job", job)
    if STATEFUL_LABEL in labels and (numbered := re.fullmatch(r"(.+)-[0-9]{1,5}", pod)):
        return Owner("StatefulSet", numbered[1])
    for kind, label in TEMPLATE_HASHES.items():
        if label in labels and (name := _name_before(pod, f"-{labels[label]}-")):
            return Owner(kind, name)
    if DAEMON_LABEL in labels and (name := _name_before(pod, "-")):
        return Owner("DaemonSet", name)
    return Owner("Pod", pod)


def job_label(labels: Mapping[str, str]) -> str:
    return next((label for label in _JOB_LABELS if label in labels), _JOB_LABELS[0])


def _name_before(pod: str, suffix: str) -> str | None:
    stem = pod[:-5]
    if len(stem) == LONGEST_STEM:
        suffix = next(suffix[:n] for n in range(len(suffix), -1, -1) if stem.endswith(suffix[:n]))
    return stem.removesuffix(suffix) if stem.endswith(suffix) else None


def current(rows: Sequence[Row]) -> Sequence[Row]:
    """What a workload did under a limit that it no longer has says little about today's."""
    limits = {row["limit_millicores"] for row in rows if row["running"]}
    return [row for row in rows if row["limit_millicores"] in limits] or rows


def neediest(rows: Sequence[Row]) -> Row:
    """The row that needs most, with a rule that serves them all."""
    rows = sorted(rows, key=_need)
    return {
        **rows[0],
        "wants_burst": any(row["wants_burst"] for row in rows),
        "outlasts_savings": any(row["outlasts_savings"] for row in rows),
        **{key: max(row[key] or 0 for row in rows) or None for key in _HIGHEST},
        **{key: next((row[key] for row in rows if row[key]), None) for key in _FIRST},
    }


def _need(row: Row) -> tuple[int, int, float, float]:
    calm = _FINE_REASONS.index(row["reason"]) if row["verdict"] == "fine" else 0
    asked = row["suggested_limit_millicores"] or row["max_quota_percent"] or 0
    return VERDICTS.index(row["verdict"]), calm, -asked, -row["throttled_share"]
