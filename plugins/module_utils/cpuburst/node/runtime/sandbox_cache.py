"""Sandboxes as they were decoded, kept from one pass to the next, also across processes."""

from __future__ import annotations

import json

from ...base.files import read_bytes, write_atomically
from ...policy.pods import Pod
from .cri import Cri, Sandbox


class SandboxCache:
    def __init__(self, path: str) -> None:
        self._path = path
        self._known: dict[str, Sandbox] | None = None
        self._saved_keys: set[str] = set()

    def pods_by_sandbox(self, cri: Cri) -> dict[str, Pod]:
        """By sandbox id, oldest first: a pod that was restarted has several."""
        if self._known is None:
            self._known = self._load()
            self._saved_keys = set(self._known)
        self._known = cri.sandboxes(self._known)
        return {each.id: each.pod for each in sorted(self._known.values(), key=lambda each: each.created_at)}

    def save(self) -> None:
        """Call with the lock held."""
        known = self._known
        if known is not None and known.keys() != self._saved_keys:
            rows = {key: [each.created_at, each.id, *each.pod[:6]] for key, each in known.items()}
            write_atomically(self._path, json.dumps(rows, separators=(",", ":")).encode())
            self._saved_keys = set(known)

    def _load(self) -> dict[str, Sandbox]:
        try:
            rows = json.loads(read_bytes(self._path) or b"")
            return {key: Sandbox(row[0], row[1], Pod(*row[2:])) for key, row in rows.items()}
        except (ValueError, LookupError, TypeError, AttributeError):
            return {}
