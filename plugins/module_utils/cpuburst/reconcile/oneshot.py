"""`apply` as the path unit needs it: systemd loses any event that arrives while we run."""

from __future__ import annotations

import time

from ..base.files import fingerprint
from .node import Node
from .passes import Pass, apply

# However busy the node is, the service ends; the next event starts it again.
_LONGEST_STAY_S, _LONGEST_RUN_S = 15.0, 60.0
_POLL_S = 0.05


def apply_until_quiet(node: Node, linger_s: float = 0) -> Pass:
    """Passes until nothing has changed during the last one.

    A pod's events come in a run: its allocation, then each container. Staying for `linger_s` after the
    latest one catches the rest at once, and keeps the blind moment of our exit away from them.
    """
    pod_triggers = (node.paths.container_logs, *node.resize_files)
    triggers = (node.policies.path, *pod_triggers)
    began = time.monotonic()
    while True:
        seen = [fingerprint(path) for path in triggers]
        result = apply(node)
        latest = max((found[1] / 1e9 for found in seen[1:] if found), default=0)
        stay_until = min(
            began + _LONGEST_STAY_S, time.monotonic() + min(linger_s, latest + linger_s - time.time())
        )
        while not result.overtaken and seen == [fingerprint(path) for path in triggers]:
            if time.monotonic() >= stay_until:
                return result
            time.sleep(_POLL_S)
        if time.monotonic() >= began + _LONGEST_RUN_S:
            return apply(node)
