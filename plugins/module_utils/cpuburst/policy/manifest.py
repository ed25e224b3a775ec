"""One pod, from its manifest or from what the API server says of it."""

from __future__ import annotations

from typing import Any, TypeVar

from ..util.errors import BadInput
from ..util.text import printable, quoted
from ..util.units import DEFAULT_PERIOD_US, millicores, quota_us
from .pods import QOS_CLASSES, Container, Pod, is_sandbox_handler

LONGEST_PREFIX = 58

_Kind = TypeVar("_Kind", dict[str, Any], list[Any], str)
_KIND_NAMES = {dict: "a map", list: "a list", str: "a string"}


def field(parent: object, key: str, kind: type[_Kind], place: str) -> _Kind:
    if not isinstance(parent, dict):
        raise BadInput(place, f"must be a map, not {quoted(parent)}")
    value = parent.get(key)
    if value is None:
        return kind()
    if not isinstance(value, kind):
        raise BadInput(f"{place}.{printable(str(key))}", f"must be {_KIND_NAMES[kind]}, not {quoted(value)}")
    return value


def generated_name(prefix: str) -> str:
    """As the API server makes it, with an x for each random character."""
    return prefix[:LONGEST_PREFIX] + "xxxxx"


def name_of(owner: object, place: str) -> str:
    if name := field(owner, "name", str, place):
        return name
    if prefix := field(owner, "generateName", str, place):
        return generated_name(prefix)
    raise BadInput(f"{place}.name", "is missing or empty")


def _text_map(metadata: dict[str, Any], key: str, place: str) -> dict[str, str]:
    values = field(metadata, key, dict, place)
    return {name: field(values, name, str, f"{place}.{key}") for name in values}


def read_pod(item: object, place: str) -> Pod:
    """Also reads a template. The namespace and the name are empty where the manifest has none."""
    metadata, spec = field(item, "metadata", dict, place), field(item, "spec", dict, place)
    if "node_name" in spec or "init_containers" in spec:
        cause = "has the keys of Python's client; write it with ApiClient().sanitize_for_serialization"
        raise BadInput(f"{place}.spec", cause)
    parts = {
        f"{place}.spec.{key}[{n}]": container
        for key in ("initContainers", "containers")
        for n, container in enumerate(field(spec, key, list, f"{place}.spec"))
    }
    if not parts:
        raise BadInput(f"{place}.spec.containers", "is missing or empty")
    handler = field(spec, "runtimeClassName", str, f"{place}.spec")
    status = field(item, "status", dict, place)
    in_force = _limits_in_force(status, f"{place}.status")
    # Not from the status, where the pod's own limit can be a quota that we raised.
    pod_limit = _cpu_limit(spec, f"{place}.spec")
    obstacle = "sandboxed_runtime" if is_sandbox_handler(handler) else None
    phase, containers = field(status, "phase", str, f"{place}.status"), []
    for part_place, part in parts.items():
        name = name_of(part, part_place)
        milli = in_force.get(name, _cpu_limit(part, part_place)) or pod_limit
        containers.append(
            Container(
                name,
                limit_us=quota_us(milli, DEFAULT_PERIOD_US) if milli else None,
                period_us=DEFAULT_PERIOD_US if milli else None,
                obstacle=obstacle,
                stage=_stage(part, part_place.startswith(f"{place}.spec.init"), phase),
            )
        )
    qos = field(status, "qosClass", str, f"{place}.status")
    if qos not in QOS_CLASSES:
        qos = _qos({f"{place}.spec": spec} if spec.get("resources") else parts)
    node_name = field(spec, "nodeName", str, f"{place}.spec")
    node_ip = field(status, "hostIP", str, f"{place}.status")
    place += ".metadata"
    return Pod(
        uid=field(metadata, "uid", str, place),
        namespace=field(metadata, "namespace", str, place),
        name=field(metadata, "name", str, place),
        labels=_text_map(metadata, "labels", place),
        annotations=_text_map(metadata, "annotations", place),
        runtime_handler=handler,
        qos=qos,
        containers=tuple(containers),
        node_name=node_name,
        node_ip=node_ip,
    )


def _stage(container: dict[str, Any], is_init: bool, phase: str) -> str:
    if phase in ("Succeeded", "Failed"):
        return "finished"
    if not is_init:
        return "app"
    if container.get("restartPolicy") == "Always":
        return "sidecar"
    return "finished" if phase == "Running" else "init"


def _limits_in_force(status: dict[str, Any], place: str) -> dict[str, int | None]:
    """During a resize, the spec has only what was asked for."""
    limits = {}
    for key in ("initContainerStatuses", "containerStatuses"):
        for index, container in enumerate(field(status, key, list, place)):
            at = f"{place}.{key}[{index}]"
            name = field(container, "name", str, at)
            if container.get("resources") is not None:
                limits[name] = _cpu_limit(container, at)
    return limits


def _resources(owner: object, kind: str, place: str) -> dict[str, Any]:
    return field(field(owner, "resources", dict, place), kind, dict, f"{place}.resources")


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
        for name in ("cpu", "memory"):
            pairs.append((millicores(requests.get(name, limits.get(name))), millicores(limits.get(name))))
    if not any(request or limit for request, limit in pairs):
        return "BestEffort"
    return "Guaranteed" if all(limit and request == limit for request, limit in pairs) else "Burstable"
