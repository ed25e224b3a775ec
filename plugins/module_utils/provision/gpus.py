"""Whether `systemctl daemon-reload` could take GPUs from running containers.

NVIDIA's hook opens a container's device cgroup without telling systemd, which closes it again at a reload:
https://github.com/NVIDIA/nvidia-container-toolkit/issues/48
"""

from __future__ import annotations

import contextlib
import glob
import os
import re
from pathlib import Path

from ..cpuburst.util.paths import NodePaths

_NVIDIA_SIGNS = (
    *(
        f"{folder}/{program}"
        # The last is the GPU operator's.
        for folder in ("/usr/bin", "/usr/local/bin", "/usr/local/nvidia/toolkit")
        for program in ("nvidia-container-runtime", "nvidia-container-runtime-hook")
    ),
    # The toolkit can be installed anywhere, but is of no use without the driver.
    "/proc/driver/nvidia/version",
)
_CONTAINER_ID = re.compile(rb"[0-9a-f]{64}")


def reload_risk(paths: NodePaths) -> str | None:
    """The risk in words, or None if there is none."""
    signs = [sign for sign in _NVIDIA_SIGNS if os.path.exists(paths.at(sign))]
    if not signs or not _containers_run(paths):
        return None
    return (
        f"`systemctl daemon-reload` can take GPUs from running containers on this node, which has {signs[0]}"
    )


def _containers_run(paths: NodePaths) -> bool:
    """Asks no runtime, as it may be down, and Docker's containers are at risk too."""
    for file in glob.iglob(glob.escape(paths.at("/proc")) + "/[0-9]*/cgroup"):
        with contextlib.suppress(OSError):
            if _CONTAINER_ID.search(Path(file).read_bytes()):
                return True
    return False
