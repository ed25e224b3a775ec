"""The pods that a workload would have, with the names and labels that its controller would give them."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import Any

from ..util.errors import BadInput
from ..util.text import quoted
from .manifest import LONGEST_PREFIX, field, generated_name, name_of, read_pod
from .pods import Pod

# With their API groups, as other projects have kinds of the same names.
WORKLOADS = {
    **dict.fromkeys(("Deployment", "StatefulSet", "DaemonSet", "ReplicaSet"), ("apps", "apps.kruise.io")),
    **dict.fromkeys(("Job", "CronJob"), ("batch",)),
    "Rollout": ("argoproj.io",),
}
# A StatefulSet and an indexed Job give each pod a name of its own, which a rule can match.
MAX_NUMBERED_PODS = 10_000

_HASH = "x" * 10
# A CronJob names each Job after the minute of its start.
_MINUTE = "0" * 8
_HASH_LABELS = {"Deployment": "pod-template-hash", "Rollout": "rollouts-pod-template-hash"}


def pods_of(kind: str, item: object, place: str) -> Iterator[Pod]:
    metadata, spec = field(item, "metadata", dict, place), field(item, "spec", dict, place)
    name, at = name_of(metadata, f"{place}.metadata"), f"{place}.spec"
    workload, namespace = f"{kind}/{name}", field(metadata, "namespace", str, f"{place}.metadata")
    if "workloadRef" in spec and not spec.get("template"):
        raise BadInput(f"{at}.workloadRef", "names no Deployment of this file")
    if kind == "CronJob":
        spec = field(field(spec, "jobTemplate", dict, at), "spec", dict, f"{at}.jobTemplate")
        name, at = f"{name}-{_MINUTE}", f"{at}.jobTemplate.spec"
    pod = read_pod(field(spec, "template", dict, at), f"{at}.template")
    pod = pod._replace(namespace=namespace, workload=workload)
    if kind in ("Job", "CronJob"):
        yield from _of_job(pod, name, spec, at)
    elif kind == "StatefulSet":
        yield from _of_stateful_set(pod, name, spec, at)
    elif kind == "DaemonSet":
        labels = {"controller-revision-hash": _HASH, "pod-template-generation": "1"}
        yield _named(pod, generated_name(f"{name}-"), labels, None)
    else:
        labels = {_HASH_LABELS[kind]: _HASH} if kind in _HASH_LABELS else {}
        prefix = f"{name}-{_HASH}-" if labels else f"{name}-"
        yield _named(pod, generated_name(prefix), labels, _number(spec, "replicas", 1, at))


def _of_stateful_set(pod: Pod, name: str, spec: dict[str, Any], place: str) -> Iterator[Pod]:
    first = _number(field(spec, "ordinals", dict, place), "start", 0, f"{place}.ordinals")
    for index, replicas in _numbered(first, _number(spec, "replicas", 1, place), f"{place}.replicas"):
        labels = {
            "controller-revision-hash": f"{name}-{_HASH}",
            "statefulset.kubernetes.io/pod-name": f"{name}-{index}",
            "apps.kubernetes.io/pod-index": str(index),
        }
        yield _named(pod, f"{name}-{index}", labels, replicas)


def _of_job(pod: Pod, name: str, spec: dict[str, Any], place: str) -> Iterator[Pod]:
    at_once = _number(spec, "parallelism", 1, place)
    at_once = min(at_once, _number(spec, "completions", at_once, place))
    labels: dict[str, str] = {}
    if str(spec.get("manualSelector")).lower() not in ("true", "yes", "on"):
        for prefix in ("", "batch.kubernetes.io/"):
            labels |= {f"{prefix}job-name": name, f"{prefix}controller-uid": _HASH}
    if spec.get("completionMode") != "Indexed":
        yield _named(pod, generated_name(f"{name}-"), labels, at_once)
        return
    for index, replicas in _numbered(0, at_once, f"{place}.parallelism"):
        suffix, labels["batch.kubernetes.io/job-completion-index"] = f"-{index}-", str(index)
        yield _named(pod, generated_name(name[: LONGEST_PREFIX - len(suffix)] + suffix), labels, replicas)


def _named(pod: Pod, name: str, labels: Mapping[str, str], replicas: int | None) -> Pod:
    return pod._replace(name=name, labels={**pod.labels, **labels}, replicas=replicas)


def _numbered(first: int, count: int, place: str) -> list[tuple[int, int]]:
    """Each index with its replicas. A workload that is scaled to zero is still there for a rule to match."""
    if count > MAX_NUMBERED_PODS:
        raise BadInput(place, f"{count:,} is over the limit of {MAX_NUMBERED_PODS:,}")
    return [(first + offset, 1) for offset in range(count)] or [(first, 0)]


def _number(spec: Mapping[str, Any], key: str, default: int, place: str) -> int:
    value = spec.get(key)
    if value is None:
        return default
    # Our reader of YAML leaves numbers as text.
    found = isinstance(value, (int, float, str)) and re.fullmatch(r"([0-9]{1,10})(\.0)?", str(value))
    if not found:
        raise BadInput(f"{place}.{key}", f"must be a whole number, not {quoted(value)}")
    return int(found[1])
