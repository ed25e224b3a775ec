"""The kinds of pod in the soak."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from lab.manifests import Manifest, container, pod_manifest
from soak.policies import ALWAYS_COVERED, EXCLUDED

# Whole percents of a core, which systemd does not round.
WIDE_RANGE = (200, 300, 450, 600, 800)
FOREIGN_BURST = 7_000
# In no shape's range, so a resize to it is news to kubelet whatever it has lost track of.
UNUSED_LIMIT = 130


class Shape(NamedTuple):
    namespace: str
    containers: tuple[str, ...] = ("app",)
    millicores: tuple[int, ...] = WIDE_RANGE  # The limits that it may have.
    command: tuple[str, ...] = ("workload",)
    memory: str | None = None


SHAPES = {
    "single": Shape(ALWAYS_COVERED),
    "pair": Shape(ALWAYS_COVERED, containers=("left", "right")),
    "guaranteed": Shape(ALWAYS_COVERED, millicores=(150, 200, 300), memory="64Mi"),
    "unlimited": Shape(ALWAYS_COVERED, millicores=()),
    # A spike outlasts quota and burst at each of these limits.
    "busy": Shape("scaled", millicores=(100, 150, 200), command=("workload", "spike", "70", "1000")),
    "batch": Shape("batch"),
    "excluded": Shape(EXCLUDED),
    # Has FOREIGN_BURST before any rule covers it.
    "legacy": Shape("legacy"),
}


def manifest(name: str, shape_name: str, millicores: Mapping[str, int]) -> Manifest:
    shape = SHAPES[shape_name]
    limits = {key: f"{milli}m" for key, milli in millicores.items()}
    containers = [
        container(key, limit=limits.get(key), command=shape.command, memory=shape.memory)
        for key in shape.containers
    ]
    return pod_manifest(name, namespace=shape.namespace, containers=containers)
