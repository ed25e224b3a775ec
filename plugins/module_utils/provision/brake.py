"""Whether a node is switched off, in whole or in part."""

from __future__ import annotations

from ..cpuburst.base.paths import NodePaths


def brake_state(paths: NodePaths) -> str:
    return "disabled" if paths.is_disabled() else "enabled"
