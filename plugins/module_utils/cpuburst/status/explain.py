"""Decides for the pods in `kubectl get pods -o json`, with no node at hand."""

from __future__ import annotations

from typing import Any, TypeVar

from ..base.errors import BadInput
from ..base.files import MIB, decode_json, read_input
from ..base.text import quoted
from ..base.units import DEFAULT_PERIOD_US, millicores, quota_us
from ..policy.decide import decide
from ..policy.pods import QOS_CLASSES, Container, Pod, is_sandbox_handler
from ..policy.schema import Policy
from .report import Report, decision_row

MAX_PODS_BYTES = 256 * MIB

_Kind = TypeVar("_Kind", dict[str, Any], list[Any], str)
_KIND_NAMES = {dict: "a map", list: "a list", str: "a string"}


def explain(policy: Policy, pods_file: str) -> list[Report]:
    return [decision_row(pod, decision) for pod in read_pods(pods_file) for decision in decide(policy, pod)]


def read_pods(pods_file: str) -> list[Pod]:
    data = read_input("/dev/stdin" if pods_file == "-" else pods_file, MAX_PODS_BYTES)
    try:
        return parse_pods(decode_json(data))
    except BadInput as error:
        raise BadInput(pods_file, str(error)) from None


def parse_pods(document: object) -> list[Pod]:
    if not isinstance(document, dict) or not ("items" in document or "spec" in document):
        raise BadInput("", "is not the output of `kubectl get pods -o json`")
    if "items" not in document:
        return [_pod(document, "pod")]
    return [_pod(item, f"items[{n}]") for n, item in enumerate(_get(document, "items", list, "list"))]


def _get(parent: object, key: str, kind: type[_Kind], place: str) -> _Kind:
    if not isinstance(parent, dict):
        raise BadInput(place, f"must be a map, not {quoted(parent)}")
    value = parent.get(key)
    if value is None:
        return kind()
    if not isinstance(value, kind):
        raise BadInput(f"{place}.{key}", f"must be {_KIND_NAMES[kind]}, not {quoted(value)}")
    return value


def _name(owner: object, place: str) -> str:
    name = _get(owner, "name", str, place) or _get(owner, "generateName", str, place)
    if not name:
        raise BadInput(f"{place}.name", "is missing or empty")
    return name


def _text_map(metadata: dict[str, Any], key: str, place: str) -> dict[str, str]:
    values = _get(metadata, key, dict, place)
    return {name: _get(values, name, str, f"{place}.{key}") for name in values}


def _pod(item: object, place: str) -> Pod:
    if (kind := _get(item, "kind", str, place)) not in ("", "Pod"):
        raise BadInput(f"{place}.kind", f"is {quoted(kind)}; only pods can be explained")
    metadata, spec = _get(item, "metadata", dict, place), _get(item, "spec", dict, place)
    parts = {
        f"{place}.spec.{key}[{n}]": container
        for key in ("initContainers", "containers")
        for n, container in enumerate(_get(spec, key, list, f"{place}.spec"))
    }
    if not parts:
        raise BadInput(f"{place}.spec.containers", "is missing or empty")
    handler = _get(spec, "runtimeClassName", str, f"{place}.spec")
    pod_limit = _cpu_limit(spec, f"{place}.spec")
    containers = []
    for part_place, part in parts.items():
        milli = _cpu_limit(part, part_place) or pod_limit
        containers.append(
            Container(
                _name(part, part_place),
                limit_us=quota_us(milli, DEFAULT_PERIOD_US) if milli else None,
                period_us=DEFAULT_PERIOD_US if milli else None,
                obstacle="sandboxed_runtime" if is_sandbox_handler(handler) else None,
            )
        )
    qos = _get(_get(item, "status", dict, place), "qosClass", str, f"{place}.status")
    if qos not in QOS_CLASSES:
        qos = _qos({f"{place}.spec": spec} if spec.get("resources") else parts)
    node_name = _get(spec, "nodeName", str, f"{place}.spec")
    place += ".metadata"
    return Pod(
        uid=_get(metadata, "uid", str, place),
        namespace=_get(metadata, "namespace", str, place) or "default",
        name=_name(metadata, place),
        labels=_text_map(metadata, "labels", place),
        annotations=_text_map(metadata, "annotations", place),
        runtime_handler=handler,
        qos=qos,
        containers=tuple(containers),
        node_name=node_name,
    )


def _resources(owner: object, kind: str, place: str) -> dict[str, Any]:
    return _get(_get(owner, "resources", dict, place), kind, dict, f"{place}.resources")


def _cpu_limit(owner: object, place: str) -> int | None:
    limit = _resources(owner, "limits", place).get("cpu")
    milli = None if limit is None else millicores(limit)
    if limit is not None and milli is None:
        raise BadInput(f"{place}.resources.limits.cpu", f"{quoted(limit)} is not a CPU quantity")
    return milli


def _qos(owners: dict[str, Any]) -> str:
    """For a manifest that has not been through the API server."""
    pairs = []
    for place, owner in owners.items():
        limits, requests = _resources(owner, "limits", place), _resources(owner, "requests", place)
        pairs += [(requests.get(name, limits.get(name)), limits.get(name)) for name in ("cpu", "memory")]
    if not any(request or limit for request, limit in pairs):
        return "BestEffort"
    equal = all(
        limit and (millicores(request) or request) == (millicores(limit) or limit) for request, limit in pairs
    )
    return "Guaranteed" if equal else "Burstable"
