"""Other agents that can write CPU burst or quota on a node."""

from __future__ import annotations

from ...base.files import list_dir, read_text
from ...base.paths import NodePaths

_PRODUCT_OF_PROCESS = {"katalyst-agent": "Katalyst", "koordlet": "Koordinator", "vc-agent": "Volcano"}


def find_other_agents(paths: NodePaths) -> list[str]:
    """That one runs does not prove that its burst feature is on."""
    proc = paths.at("/proc")
    running = {read_text(f"{proc}/{pid}/comm") for pid in list_dir(proc) if pid.isdigit()}
    return [product for process, product in _PRODUCT_OF_PROCESS.items() if process in running]
