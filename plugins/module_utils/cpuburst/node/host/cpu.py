"""How busy the node's CPUs are."""

from __future__ import annotations

from typing import NamedTuple

from ...base.paths import NodePaths


class CpuTimes(NamedTuple):
    """In clock ticks, summed over all CPUs."""

    busy: int
    total: int
    cpus: int


def read_cpu_times(paths: NodePaths) -> CpuTimes | None:
    try:
        with open(paths.at("/proc/stat"), "rb") as file:
            # Guest time is part of user time already. Stolen time is not ours to lend, so it counts as busy.
            ticks = [int(field) for field in file.readline().split()[1:9]]
            cpus = 0
            while file.readline().startswith(b"cpu"):
                cpus += 1
        return CpuTimes(sum(ticks) - ticks[3] - ticks[4], sum(ticks), max(cpus, 1))
    except (OSError, ValueError, IndexError):
        return None
