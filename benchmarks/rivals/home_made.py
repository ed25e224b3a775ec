"""The common home-made fix: every 5 s, give each container burst, and forget its pod."""

from __future__ import annotations

import contextlib
from pathlib import Path

from benchmarks.rivals.cgroup import read_quota

INTERVAL_S = 5


def give_burst(pod: Path) -> None:
    for container in pod.glob("*.scope"):
        # Containers come and go, and the sandbox has no quota.
        with contextlib.suppress(OSError, ValueError):
            quota, burst = read_quota(container), container / "cpu.max.burst"
            # A write refills the quota, which would hide throttling.
            if int(burst.read_text()) != quota:
                burst.write_text(str(quota))
