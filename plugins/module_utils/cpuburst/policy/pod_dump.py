"""The pods in what `kubectl get pods` printed."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

from ..util.errors import BadInput
from ..util.text import printable, quoted
from ..util.units import DEFAULT_PERIOD_US, millicores, quota_us
from .pods import QOS_CLASSES, Container, Pod, is_sandbox_handler

NOT_A_DUMP = "is not the output of `kubectl get pods -o json`"

_Kind = TypeVar("_Kind", dict[str, Any], list[Any], str)
_KIND_NAMES = {dict: "a map", list: "a list", str: "a string"}


class PodDump(NamedTuple):
    pods: list[Pod]
    # A sentence for each item that was left out.
    unreadable: list[str]


def parse_pods(documents: Sequence[object]) -> PodDump:
    """Each document is a list of pods, or one pod."""
    pods: dict[object, Pod] = {}
    unreadable = []
    for place, item in _items(documents):
        try:
            pod = _pod(item, place)
            # Lists can overlap. Manifests have no uid, and each one counts.
            pods[(pod.uid or place, pod.namespace, pod.name)] = pod
        except BadInput as error:
            unreadable.append(f"{_title(item)} is left out: {error}")
    if unreadable and not pods:
        raise BadInput("", f"has no pod that can be read; {unreadable[0]}")
    return PodDump(list(pods.values()), unreadable)


def _items(documents: Sequence[object]) -> Iterator[tuple[str, object]]:
    if not documents:
        raise BadInput("", "is empty")
    for number, document in enumerate(documents, 1):
        place = f"document {number}" if len(documents) > 1 else ""
        if not isinstance(document, dict) or not ("items" in document or "spec" in document or place):
            raise BadInput(place, NOT_A_DUMP)
        within = place and f"{place}, "
        if "items" in document:
            for index, item in enumerate(_get(document, "items", list, f"{within}list")):
                yield f"{within}items[{index}]", item
        else:
            yield f"{within}pod", document


def _title(item: object) -> str:
    with contextlib.suppress(BadInput):
        metadata = _get(item, "metadata", dict, "")
        return printable(f"{_get(metadata, 'namespace', str, '') or 'default'}/{_name(metadata, '')}"[:320])
    return "an item without a name"


def _get(parent: object, key: str, kind: type[_Kind], place: str) -> _Kind:
    if not isinstance(parent, dict):
        raise BadInput(place, f"must be a map, not {quoted(parent)}")
    value = parent.get(key)
    if value is None:
        return kind()
    if not isinstance(value, kind):
        raise BadInput(f"{place}.{printable(str(key))}", f"must be {_KIND_NAMES[kind]}, not {quoted(value)}")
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
    status = _get(item, "status", dict, place)
    in_force = _limits_in_force(status, f"{place}.status")
    # Not from the status, where the pod's own limit can be a quota that we raised.
    pod_limit = _cpu_limit(spec, f"{place}.spec")
    obstacle = "sandboxed_runtime" if is_sandbox_handler(handler) else None
    containers = []
    for part_place, part in parts.items():
        name = _name(part, part_place)
        milli = in_force.get(name, _cpu_limit(part, part_place)) or pod_limit
        containers.append(
            Container(
                name,
                limit_us=quota_us(milli, DEFAULT_PERIOD_US) if milli else None,
                period_us=DEFAULT_PERIOD_US if milli else None,
                obstacle=obstacle,
            )
        )
    qos = _get(status, "qosClass", str, f"{place}.status")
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


def _limits_in_force(status: dict[str, Any], place: str) -> dict[str, int | None]:
    """During a resize, the spec has only what was asked for."""
    limits = {}
    for key in ("initContainerStatuses", "containerStatuses"):
        for index, container in enumerate(_get(status, key, list, place)):
            at = f"{place}.{key}[{index}]"
            name = _get(container, "name", str, at)
            if container.get("resources") is not None:
                limits[name] = _cpu_limit(container, at)
    return limits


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
        for name in ("cpu", "memory"):
            pairs.append((millicores(requests.get(name, limits.get(name))), millicores(limits.get(name))))
    if not any(request or limit for request, limit in pairs):
        return "BestEffort"
    return "Guaranteed" if all(limit and request == limit for request, limit in pairs) else "Burstable"
