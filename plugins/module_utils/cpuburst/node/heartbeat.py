"""Tells the oneshot that it may leave the pass to the agent.

The agent touches the file for as long as all its work succeeds. The file names the policy, settings and
off switch of the agent's last pass, so that it does not vouch for any that it has yet to try.
"""

from __future__ import annotations

import os

from ..util.files import changed_within, fingerprint, is_locked, read_text, remove, write_atomically
from ..util.paths import NodePaths

_FRESH_FOR_S = 5


def configuration(paths: NodePaths, policy: str) -> str:
    """Differs once an operator has changed what the node should do."""
    files = (policy, paths.settings, paths.disabled_flag, paths.disabled_until_reboot_flag)
    return str([fingerprint(path) for path in files])


def beat(paths: NodePaths, applied: str | None) -> None:
    """`applied` is the configuration that a pass has brought about, or None if anything is amiss."""
    if applied is None:
        remove(paths.heartbeat)
    elif applied == read_text(paths.heartbeat):
        os.utime(paths.heartbeat)
    else:
        write_atomically(paths.heartbeat, applied.encode())


def agent_is_healthy(paths: NodePaths) -> bool:
    return (
        changed_within(paths.heartbeat, _FRESH_FOR_S)
        and read_text(paths.heartbeat) == configuration(paths, paths.policy)
        and is_locked(paths.agent_lock)
    )
