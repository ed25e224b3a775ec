"""Labels and annotations as the API server last showed them. The agent writes them; every pass reads them."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import TypedDict

from ..policy.pods import Pod
from ..util.files import read_bytes, write_atomically

FORMAT = 1


class Metadata(TypedDict):
    labels: dict[str, str]
    annotations: dict[str, str]


class LiveMetadata:
    def __init__(self, path: str) -> None:
        self._path = path
        self._cached: tuple[bytes | None, dict[str, Metadata]] = (None, {})

    def read(self) -> Mapping[str, Metadata]:
        """By pod UID."""
        data, cached = read_bytes(self._path), self._cached
        if data != cached[0]:
            try:
                cached = (data, dict(json.loads(data or b"")["pods"]))
            except (ValueError, LookupError, TypeError):
                cached = (data, {})
            self._cached = cached
        return cached[1]

    def write(self, pods: Mapping[str, Metadata]) -> None:
        write_atomically(self._path, json.dumps({"version": FORMAT, "pods": pods}).encode())


def refreshed(pod: Pod, metadata: Mapping[str, Metadata]) -> Pod:
    live = metadata.get(pod.uid)
    return pod._replace(labels=live["labels"], annotations=live["annotations"]) if live else pod
