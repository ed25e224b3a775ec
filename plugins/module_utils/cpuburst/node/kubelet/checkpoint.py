"""One of the JSON files in which kubelet keeps its own state."""

from __future__ import annotations

import json
from typing import Any, Callable, Generic, TypeVar

from ...base.errors import WireError
from ...base.files import read_text
from ...base.fingerprint import fingerprint

Content = TypeVar("Content")


class Checkpoint(Generic[Content]):
    """Parsed again only when kubelet has replaced it, so a read usually costs one stat."""

    def __init__(self, path: str, parse: Callable[[Any], Content | None]) -> None:
        self.path = path
        self._parse = parse
        self._cached: tuple[object, Content | None] = (None, None)

    def read(self) -> Content | None:
        """The formats are internal to kubelet, so a shape that we do not know counts as no file."""
        current, cached = fingerprint(self.path), self._cached
        if current != cached[0]:
            try:
                content = self._parse(json.loads(read_text(self.path)))
            except (ValueError, LookupError, TypeError, AttributeError, RecursionError, WireError):
                content = None
            cached = self._cached = (current, content)
        return cached[1]
