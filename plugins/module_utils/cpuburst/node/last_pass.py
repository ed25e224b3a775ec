"""Lets the oneshot leave a pass to the agent. It imports next to nothing."""

from __future__ import annotations

import os
import time

from ..base.fingerprint import changed_within, fingerprint
from ..base.paths import NodePaths

# The agent touches its files every few seconds for as long as all its work succeeds.
_AGENT_SEEN_WITHIN_S = 6
# An agent that has just frozen still looks healthy, and may delay a pass by this much.
_WAIT_FOR_AGENT_S, _POLL_S = 3.0, 0.1


def stamp_of(files: list[str]) -> str:
    """When a pass began, and what it then saw of its triggers."""
    return f"{time.monotonic()}\n{_fingerprints(files)}"


def pass_is_needless(paths: NodePaths) -> bool:
    """Whether a healthy agent watches the cgroups, and a clean pass has seen all that has changed."""
    if os.path.exists(paths.pass_required_flag):
        return False
    asked_at = time.monotonic()
    while not (_is_fresh(paths.agent_status) and _last_pass_covers(paths, asked_at)):
        if not _is_fresh(paths.agent_passes_flag) or time.monotonic() > asked_at + _WAIT_FOR_AGENT_S:
            return False
        time.sleep(_POLL_S)
    return True


def _last_pass_covers(paths: NodePaths, moment: float) -> bool:
    try:
        with open(paths.last_pass, encoding="utf-8", errors="replace") as file:
            began_at, seen = float(file.readline()), file.read()
    except (OSError, ValueError):
        return False
    files = [line.partition("\t")[2] for line in seen.splitlines()]
    return bool(files) and (moment < began_at < time.monotonic() or seen == _fingerprints(files))


def _fingerprints(files: list[str]) -> str:
    return "".join(f"{fingerprint(path)}\t{path}\n" for path in files)


def _is_fresh(path: str) -> bool:
    return changed_within(path, _AGENT_SEEN_WITHIN_S)
