"""The controller's view of one node. Every file is fetched once."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ...module_utils.containerd.messages import ConfigFile, NriRefusal, Snapshot, result_of


class Node:
    def __init__(self, send: Callable[[str, dict[str, Any]], dict[str, Any]]) -> None:
        self._send = send
        self._seen: Snapshot = {"files": {}, "matches": {}}

    def ask(self, operation: str, **arguments: object) -> Any:
        return result_of(self._send(operation, arguments))

    def remember(self, snapshot: Snapshot) -> None:
        self._seen = {
            "files": snapshot["files"] | self._seen["files"],
            "matches": snapshot["matches"] | self._seen["matches"],
        }

    def file(self, path: str) -> ConfigFile:
        if path not in self._seen["files"]:
            self.remember(self.ask("read", path=path))
        return self._seen["files"][path]

    def text(self, path: str) -> str | None:
        found = self.file(path)
        if found["problem"]:
            raise NriRefusal("unreadable-file", f"cannot read {path}: {found['problem']}. Check that path.")
        return found["text"]

    def matches(self, pattern: str) -> list[str]:
        if pattern not in self._seen["matches"]:
            self.remember(self.ask("read", path=pattern, is_import=True))
        return self._seen["matches"][pattern]
