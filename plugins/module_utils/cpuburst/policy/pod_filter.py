"""Narrows a view to one namespace or one pod."""

from __future__ import annotations

import re
from typing import NamedTuple

from ..base.errors import BadInput
from ..base.text import quoted

_NAMESPACE = re.compile(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?")
_POD = re.compile(r"[a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?")


class PodFilter(NamedTuple):
    """Without a namespace it admits every pod."""

    namespace: str = ""
    name: str = ""

    def admits(self, namespace: str, name: str) -> bool:
        return self.namespace in ("", namespace) and self.name in ("", name)

    def __str__(self) -> str:
        """As it ends the sentence "No container of ...", and empty where nothing is left out."""
        if self.name:
            return f"pod {self.namespace}/{self.name}"
        return self.namespace and f"namespace {self.namespace}"


EVERY_POD = PodFilter()


def parse_pod_filter(
    namespace: str | None, pod: str | None, places: tuple[str, str] = ("--namespace", "--pod")
) -> PodFilter:
    """`pod` is NAMESPACE/NAME, or a bare name beside `namespace`, as kubectl takes it."""
    namespace, pod = (namespace or "").strip(), (pod or "").strip()
    if namespace and not _NAMESPACE.fullmatch(namespace):
        raise BadInput(places[0], f"{quoted(namespace)} is not the exact name of one namespace")
    if not pod:
        return PodFilter(namespace)
    home, slash, name = pod.rpartition("/")
    home = home if slash else namespace
    if not (_NAMESPACE.fullmatch(home) and _POD.fullmatch(name)):
        raise BadInput(places[1], f"{quoted(pod)} is not NAMESPACE/NAME with the exact names of one pod")
    if namespace not in ("", home):
        raise BadInput(places[1], f"{quoted(pod)} is not in {quoted(namespace)}, which {places[0]} names")
    return PodFilter(home, name)
