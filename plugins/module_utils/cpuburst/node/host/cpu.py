"""How busy the node's CPUs are."""

from __future__ import annotations

from collections.abc import Collection
from typing import NamedTuple

from ...util.paths import NodePaths


class CpuTimes(NamedTuple):
    """In clock ticks, summed over some CPUs."""

    busy: int
    total: int
    cpus: int

    def busy_cpus_since(self, earlier: CpuTimes) -> float:
        return self.cpus * min(max((self.busy - earlier.busy) / max(self.total - earlier.total, 1), 0), 1)


def read_cpu_times(paths: NodePaths, only: Collection[int] | None = None) -> CpuTimes | None:
    """Of all CPUs, or only of these."""
    try:
        with open(paths.at("/proc/stat"), "rb") as file:
            whole, each = file.readline(), []
            while (line := file.readline()).startswith(b"cpu"):
                each.append(line)
        if only is None:
            return _times([whole])._replace(cpus=max(len(each), 1))
        return _times([line for line in each if int(line[3 : line.index(b" ")]) in only])
    except (OSError, ValueError, IndexError):
        return None


def _times(lines: list[bytes]) -> CpuTimes:
    # Guest time is part of user time already. Stolen time is not ours to lend, so it counts as busy.
    ticks = [[int(field) for field in line.split()[1:9]] for line in lines]
    total = sum(map(sum, ticks))
    return CpuTimes(total - sum(each[3] + each[4] for each in ticks), total, len(lines))
