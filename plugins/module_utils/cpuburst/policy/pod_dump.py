"""The pods in what `kubectl get`, `helm template` or `kustomize build` printed."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from ..util.errors import BadInput
from ..util.text import printable, quoted
from .manifest import field, name_of, read_pod
from .pods import Pod
from .templates import WORKLOADS, pods_of

NOT_A_DUMP = "is not the output of `kubectl get pods -o json`, `helm template` or `kustomize build`"

# Where a list has its items: from the API, in what `k8s_info` registers, and in that from a loop.
_LISTS = ("items", "resources", "results")


class PodDump(NamedTuple):
    pods: list[Pod]
    # A sentence for each item that was left out.
    unreadable: list[str]
    # The pods and workloads that were put into the default namespace.
    without_namespace: list[str]


class _Item(NamedTuple):
    place: str
    kind: str
    content: Any

    def text(self, *path: str) -> str:
        """Empty for anything else. What is wrong with an item is said when it is read."""
        value = self.content
        for key in path:
            value = value.get(key) if isinstance(value, dict) else None
        return value if isinstance(value, str) else ""

    @property
    def is_workload(self) -> bool:
        group = self.text("apiVersion").rpartition("/")[0]
        return self.kind in WORKLOADS and group in ("", *WORKLOADS[self.kind])


def parse_pods(documents: Sequence[object], default_namespace: str = "default") -> PodDump:
    """Each document is one object, or a list of them."""
    items = list(_items(documents))
    pods: dict[object, Pod] = {}
    unreadable, without_namespace = [], {}
    for item in _with_pods_of_their_own(items):
        try:
            for pod in _pods(item):
                if not pod.namespace:
                    without_namespace[pod.workload or f"Pod/{pod.name}"] = True
                # Lists can overlap. Manifests have no uid, and each one counts.
                key = (item.text("metadata", "uid") or item.place, pod.namespace, pod.name)
                pods[key] = pod if pod.namespace else pod._replace(namespace=default_namespace)
        except BadInput as error:
            unreadable.append(f"{_title(item, default_namespace)} is left out: {error}")
    if unreadable and not pods:
        raise BadInput("", f"has no pod that can be read; {unreadable[0]}")
    if items and not pods:
        raise BadInput("", f"has no pod and no workload, only other kinds such as {quoted(items[0].kind)}")
    return PodDump(list(pods.values()), unreadable, list(without_namespace))


def _pods(item: _Item) -> list[Pod]:
    if item.is_workload:
        return list(pods_of(item.kind, item.content, item.place))
    pod, metadata = read_pod(item.content, item.place), field(item.content, "metadata", dict, item.place)
    return [pod._replace(name=name_of(metadata, f"{item.place}.metadata"))]


def _items(documents: Sequence[object]) -> Iterator[_Item]:
    if not documents:
        raise BadInput("", "is empty")
    for number, document in enumerate(documents, 1):
        place = f"document {number}" if len(documents) > 1 else ""
        # Helm prints this before a chart that it takes from a registry.
        if isinstance(document, dict) and set(document) == {"Pulled", "Digest"} and place:
            continue
        if isinstance(document, list):
            document = {"items": document}
        if not isinstance(document, dict) or not (place or {"kind", "spec", *_LISTS}.intersection(document)):
            raise BadInput(place, NOT_A_DUMP)
        yield from _within(document, place and f"{place}, ", "", "Pod")


def _within(content: Any, prefix: str, place: str, usual_kind: str) -> Iterator[_Item]:
    """The API leaves out the kind of a list's items, as the list's own kind tells it."""
    kind = _Item(place, "", content).text("kind")
    is_list = isinstance(content, dict) and (not kind or kind.endswith("List")) and place.count("[") < 2
    key = next((key for key in _LISTS if is_list and key in content), None)
    if key is None:
        yield _Item(prefix + (place or (kind or usual_kind).lower()), kind or usual_kind, content)
        return
    for index, each in enumerate(field(content, key, list, prefix + (place or "list"))):
        at = f"{place}{'.' * bool(place)}{key}[{index}]"
        yield from _within(each, prefix, at, kind.removesuffix("List") or "Pod")


def _with_pods_of_their_own(items: Sequence[_Item]) -> Iterator[_Item]:
    """`kubectl get all` has a Deployment, its ReplicaSet and their pods, which must count once."""
    workloads = [item for item in items if item.is_workload]
    uids = {item.text("metadata", "uid") for item in workloads} - {""}
    pods = [item for item in items if item.kind == "Pod"]
    dumped = {item.text("metadata", "namespace") for item in pods if item.text("metadata", "uid")}
    named = [item for item in workloads if item.text("metadata", "name")]
    deployments = {_key(item, "metadata"): item for item in named if item.kind == "Deployment"}
    # A Rollout with a workloadRef runs that Deployment's template in its place.
    replaced = {_key(item, "spec", "workloadRef") for item in workloads}.intersection(deployments)
    yield from pods
    for item in workloads:
        is_dumped = item.text("metadata", "uid") and item.text("metadata", "namespace") in dumped
        is_replaced = item.kind == "Deployment" and _key(item, "metadata") in replaced
        if not (is_dumped or is_replaced or uids.intersection(_owners(item))):
            deployment = deployments.get(_key(item, "spec", "workloadRef"))
            yield _with_template_of(item, deployment) if deployment else item


def _key(item: _Item, *path: str) -> tuple[str, str]:
    return item.text("metadata", "namespace"), item.text(*path, "name")


def _owners(item: _Item) -> Iterator[str]:
    with contextlib.suppress(BadInput):
        for owner in field(field(item.content, "metadata", dict, ""), "ownerReferences", list, ""):
            yield field(owner, "uid", str, "")


def _with_template_of(rollout: _Item, deployment: _Item) -> _Item:
    spec = deployment.content.get("spec")
    template = spec.get("template") if isinstance(spec, dict) else None
    return rollout._replace(
        content=rollout.content | {"spec": rollout.content["spec"] | {"template": template}}
    )


def _title(item: _Item, default_namespace: str) -> str:
    name = item.text("metadata", "name") or item.text("metadata", "generateName")
    title = f"{item.text('metadata', 'namespace') or default_namespace}/{name}"
    return printable(title[:320]) if name else "an item without a name"
