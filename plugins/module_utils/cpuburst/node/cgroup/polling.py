"""Reads and tops up the same cgroups again and again, cheaply."""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Collection, Sequence
from itertools import repeat
from os import pread, pwrite

from ...reconcile.observation import Bandwidth
from .controller import CpuController, parse_bandwidth

_USAGE, _THROTTLED = re.compile(rb"usage_usec (\d+)"), re.compile(rb"nr_throttled (\d+)")
_parse_bandwidth = functools.lru_cache(maxsize=4096)(parse_bandwidth)


class PollingController(CpuController):
    """Keeps files open between uses, as opening is most of the cost. For one thread."""

    def __init__(self, controller: CpuController) -> None:
        super().__init__(controller.mount, controller.unified)
        self._descriptors: dict[str, int] = {}
        # By cgroup, once the long way has read it whole.
        self._bandwidth_files: dict[str, list[int]] = {}
        self._counter_files: dict[str, list[int]] = {}
        self._top_up_files: dict[str, int] = {}
        # By descriptor: what `bandwidth` has read. None if that is not all known.
        self._readings: dict[int, bytes] | None = None

    def close_files(self, cgroups: Collection[str] | None = None) -> None:
        """Of these cgroups, or of all. An open file keeps a removed cgroup in kernel memory."""
        paths = [
            path for each in cgroups or () for path in self._bandwidth_paths(each) + self._counter_paths(each)
        ]
        for path in self._descriptors.keys() & (self._descriptors if cgroups is None else paths):
            self._close(path)
        for cgroup in self._top_up_files.keys() & (self._top_up_files if cgroups is None else cgroups):
            os.close(self._top_up_files.pop(cgroup))

    def top_up(self, cgroup: str) -> None:
        """Writes the burst that is there. Whether that worked shows in what the cgroup uses."""
        try:
            if cgroup not in self._top_up_files:
                self._top_up_files[cgroup] = os.open(f"{self.mount}/{cgroup}/{self._burst_file}", os.O_RDWR)
            file = self._top_up_files[cgroup]
            pwrite(file, pread(file, 64, 0), 0)
        except OSError:
            if cgroup in self._top_up_files:
                os.close(self._top_up_files.pop(cgroup))

    def bandwidth(self, cgroup: str) -> Bandwidth | None:
        try:
            readings = {file: pread(file, 64, 0) for file in self._bandwidth_files[cgroup]}
            if self._readings is not None:
                self._readings |= readings
            return _parse_bandwidth(b" ".join(readings.values()))
        except (KeyError, OSError):
            self._readings = None
        live = super().bandwidth(cgroup)
        if live:
            self._bandwidth_files[cgroup] = self._open_ones(self._bandwidth_paths(cgroup))
        return live

    def forget_bandwidths(self) -> None:
        self._readings = {}

    def bandwidths_are_unchanged(self) -> bool:
        """Whether all that were read since `forget_bandwidths` still hold the same. It parses nothing."""
        if self._readings is None:
            return False
        try:
            return [*map(pread, self._readings, repeat(64), repeat(0))] == [*self._readings.values()]
        except OSError:
            return False

    def usages_us(self, cgroups: Sequence[str]) -> list[int | None]:
        """The first half of `activity` for each, at a fraction of its cost."""
        try:
            texts = map(pread, [self._counter_files[each][-1] for each in cgroups], repeat(400), repeat(0))
            if self.unified:
                return [int(text.partition(b"usage_usec ")[2].partition(b"\n")[0]) for text in texts]
            return [int(text) // 1000 for text in texts]
        except (LookupError, OSError, ValueError):
            return [each[0] if each else None for each in map(self.activity, cgroups)]

    def activity(self, cgroup: str) -> tuple[int, int] | None:
        """Microseconds used and periods throttled, or None: one that cannot be read holds up no other."""
        try:
            files = self._counter_files[cgroup]
            stat = pread(files[0], 1024, 0)
            if throttled := _THROTTLED.search(stat):
                if len(files) > 1:
                    return int(pread(files[1], 64, 0)) // 1000, int(throttled[1])
                if usage := _USAGE.search(stat):
                    return int(usage[1]), int(throttled[1])
        except (KeyError, OSError, ValueError):
            pass
        try:
            counters = self.counters(cgroup)
        except OSError:
            return None
        if counters is None:
            return None
        self._counter_files[cgroup] = self._open_ones(self._counter_paths(cgroup))
        return counters.usage_us or 0, counters.throttled_periods or 0

    def _bandwidth_paths(self, cgroup: str) -> list[str]:
        names = (self._quota_file, "cpu.cfs_period_us", self._burst_file)
        return [f"{self.mount}/{cgroup}/{name}" for name in names]

    def _counter_paths(self, cgroup: str) -> list[str]:
        files = (f"{cgroup}/cpu.stat", f"{cgroup}/cpuacct.usage", f"../cpuacct/{cgroup}/cpuacct.usage")
        return [f"{self.mount}/{file}" for file in files]

    def _open_ones(self, paths: list[str]) -> list[int]:
        return [self._descriptors[path] for path in paths if path in self._descriptors]

    def _close(self, path: str) -> None:
        # The number will be reused for another file.
        self._bandwidth_files.clear()
        self._counter_files.clear()
        self._readings = None
        os.close(self._descriptors.pop(path))

    def _read_file(self, path: str) -> bytes:
        descriptor = self._descriptors.get(path)
        if descriptor is None:
            descriptor = self._descriptors[path] = os.open(path, os.O_RDONLY)
        try:
            return pread(descriptor, 4096, 0)
        except OSError:
            self._close(path)
            raise
