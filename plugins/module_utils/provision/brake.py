"""Whether a node is switched off, in whole or in part."""

from __future__ import annotations

from ..cpuburst.util.paths import NodePaths


def brake_state(paths: NodePaths) -> str:
    if paths.is_disabled():
        return "disabled"
    return "lending_disabled" if paths.is_lending_disabled() else "enabled"
