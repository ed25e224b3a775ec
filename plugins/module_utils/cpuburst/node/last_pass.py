"""Lets the oneshot end at once when a pass would find nothing to do. It imports next to nothing."""

from __future__ import annotations

import os
import time

from ..base.fingerprint import fingerprint
from ..base.paths import NodePaths

# The agent touches its status file every few seconds for as long as all its work succeeds.
_AGENT_SEEN_WITHIN_S = 6


def stamp_of(files: list[str]) -> str:
    return "".join(f"{fingerprint(path)}\t{path}\n" for path in files)


def pass_is_needless(paths: NodePaths) -> bool:
    """Whether a healthy agent watches the cgroups, and no trigger has changed since the last clean pass."""
    try:
        with open(paths.last_pass, encoding="utf-8", errors="replace") as file:
            stamp = file.read()
        agent_seen_s = abs(time.time() - os.stat(paths.agent_status).st_mtime)
    except OSError:
        return False
    files = [line.partition("\t")[2] for line in stamp.splitlines()]
    return bool(files) and stamp == stamp_of(files) and agent_seen_s < _AGENT_SEEN_WITHIN_S
