"""The benchmark's own cgroups, on v1 and v2, with the values that kubelet would write."""

from __future__ import annotations

import os
from dataclasses import dataclass
from pathlib import Path

CPUS = os.cpu_count() or 1
PERIOD_US = 100_000


@dataclass(frozen=True)
class Cgroup:
    """On v2 both folders are the same one, and on v1 they can be."""

    cpu: Path
    cpuacct: Path

    def __truediv__(self, name: str) -> Cgroup:
        return Cgroup(self.cpu / name, self.cpuacct / name)

    @property
    def folders(self) -> list[Path]:
        return list(dict.fromkeys((self.cpu, self.cpuacct)))

    @property
    def is_v2(self) -> bool:
        return (self.cpu / "cgroup.controllers").exists()

    def create(self, request_m: int, limit_m: int | None = None) -> Cgroup:
        for folder in self.folders:
            folder.mkdir()
        shares = min(max(request_m * 1024 // 1000, 2), 262144)
        if self.is_v2:
            (self.cpu.parent / "cgroup.subtree_control").write_text("+cpu")
            (self.cpu / "cpu.weight").write_text(str(1 + (shares - 2) * 9999 // 262142))
        else:
            (self.cpu / "cpu.shares").write_text(str(shares))
        if limit_m:
            self.set_quota(limit_m * PERIOD_US // 1000)
        return self

    def remove(self) -> None:
        """With all below it. The kernel refuses while any of them has a process."""
        for top in self.folders:
            for folder, _folders, _files in os.walk(top, topdown=False):
                os.rmdir(folder)

    def enter(self) -> None:
        for folder in self.folders:
            (folder / "cgroup.procs").write_text("0")

    def command(self, *words: str) -> list[str]:
        """One that runs in this cgroup from its first instruction."""
        script = 'echo 0 >"$1/cgroup.procs" && echo 0 >"$2/cgroup.procs" && shift 2 && exec "$@"'
        return ["sh", "-c", script, "sh", str(self.cpu), str(self.cpuacct), *words]

    def quota(self) -> int:
        return int(self._file("cpu.cfs_quota_us", "cpu.max").read_text().split()[0])

    def set_quota(self, quota_us: int | None) -> None:
        self._file("cpu.cfs_quota_us", "cpu.max").write_text(str(quota_us or ("max" if self.is_v2 else -1)))

    def burst(self) -> int:
        return int(self._file("cpu.cfs_burst_us", "cpu.max.burst").read_text())

    def set_burst(self, burst_us: int) -> None:
        self._file("cpu.cfs_burst_us", "cpu.max.burst").write_text(str(burst_us))

    def throttled_periods(self) -> int:
        return self._stat("nr_throttled")

    def used_s(self) -> float:
        if self.is_v2:
            return self._stat("usage_usec") / 1e6
        return int((self.cpuacct / "cpuacct.usage").read_text()) / 1e9

    def _stat(self, key: str) -> int:
        return int(dict(line.split() for line in (self.cpu / "cpu.stat").read_text().splitlines())[key])

    def _file(self, v1: str, v2: str) -> Path:
        return self.cpu / (v2 if self.is_v2 else v1)
