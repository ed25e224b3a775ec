"""The cpu controller's files. Nothing outside this package knows v1 from v2."""

from __future__ import annotations

import errno
import os
import re
from typing import NamedTuple

from ...reconcile.observation import Bandwidth
from ...util.errors import CpuburstError
from ...util.files import list_dir, read_text
from ...util.paths import NodePaths

_V1_CPU_MOUNTS = ("cpu,cpuacct", "cpu", "cpuacct,cpu")
_VANISHED = (errno.ENOENT, errno.ENODEV, errno.ENOTDIR)
_FULL_PRESSURE = re.compile(rb"^full .*total=(\d+)", re.MULTILINE)


class Counters(NamedTuple):
    """None where the kernel does not count it."""

    periods: int | None
    throttled_periods: int | None
    throttled_us: int | None
    bursts: int | None
    usage_us: int | None


def parse_bandwidth(text: bytes) -> Bandwidth:
    """From quota, period and, where there is one, burst."""
    try:
        quota, period, *burst = text.split()
        limited = quota not in (b"max", b"-1")
        return Bandwidth(int(quota) if limited else None, int(period), int(burst[0]) if burst else None)
    except ValueError:
        raise OSError(errno.EINVAL, "its quota or burst is not a number") from None


def vanished(error: OSError) -> bool:
    return error.errno in _VANISHED


def cgroup_mode(paths: NodePaths) -> str | None:
    if os.path.exists(paths.cgroups + "/cgroup.controllers"):
        return "v2"
    if os.path.isdir(paths.cgroups + "/unified"):
        return "hybrid"
    names = list_dir(paths.cgroups)
    return "v1" if any(name in names for name in (*_V1_CPU_MOUNTS, "memory", "systemd")) else None


def find_controller(paths: NodePaths) -> CpuController:
    if cgroup_mode(paths) == "v2":
        if "cpu" in read_text(paths.cgroups + "/cgroup.controllers").split():
            return CpuController(paths.cgroups, unified=True)
    else:
        for name in _V1_CPU_MOUNTS:
            if os.path.isdir(f"{paths.cgroups}/{name}"):
                return CpuController(f"{paths.cgroups}/{name}", unified=False)
    raise CpuburstError(f"no cpu controller is mounted under {paths.cgroups}")


class CpuController:
    """Cgroups are named by their path below the mount. Reads give None for one that has vanished."""

    def __init__(self, mount: str, unified: bool) -> None:
        self.mount = mount
        self.unified = unified
        self._quota_file = "cpu.max" if unified else "cpu.cfs_quota_us"
        self._burst_file = "cpu.max.burst" if unified else "cpu.cfs_burst_us"

    def bandwidth(self, cgroup: str) -> Bandwidth | None:
        fields = (self._read(cgroup, self._quota_file) or b"").split()
        if not self.unified:
            fields += (self._read(cgroup, "cpu.cfs_period_us") or b"").split()
        burst = self._read(cgroup, self._burst_file)
        if len(fields) != 2 or (burst is None and self._read(cgroup, self._quota_file) is None):
            return None
        return parse_bandwidth(b" ".join([*fields, burst or b""]))

    def counters(self, cgroup: str) -> Counters | None:
        words = (self._read(cgroup, "cpu.stat") or b"").split()
        if not words:
            return None
        stat = dict(zip(words[::2], words[1::2]))
        if self.unified:
            throttled, usage = _number(stat.get(b"throttled_usec")), _number(stat.get(b"usage_usec"))
        else:
            # cpuacct is nearly always mounted together with cpu, and then this name links to the same mount.
            usage_ns = self._read(cgroup, "cpuacct.usage") or self._read(
                "../cpuacct/" + cgroup, "cpuacct.usage"
            )
            throttled, usage = _number(stat.get(b"throttled_time"), 1000), _number(usage_ns, 1000)
        return Counters(
            _number(stat.get(b"nr_periods")),
            _number(stat.get(b"nr_throttled")),
            throttled,
            _number(stat.get(b"nr_bursts")),
            usage,
        )

    def pressure_us(self, cgroup: str) -> int | None:
        """For how long it had work for a CPU that ran none of its work, as a mean over its CPUs.

        This is the line `full`, as `some` also counts a cgroup's own threads queuing behind each other.
        None on cgroup v1, before Linux 5.13, and where the kernel was booted without these figures.
        """
        try:
            found = _FULL_PRESSURE.search(self._read(cgroup, "cpu.pressure") or b"")
        except OSError:
            return None
        return int(found[1]) if found else None

    def write_burst(self, cgroup: str, burst_us: int) -> None:
        self._write(cgroup, self._burst_file, str(burst_us))

    def write_quota(self, cgroup: str, quota_us: int, period_us: int) -> None:
        self._write(cgroup, self._quota_file, f"{quota_us} {period_us}" if self.unified else str(quota_us))

    def features(self) -> tuple[bool, bool] | None:
        """Whether the kernel has quotas and burst; None while no cgroup has the controller switched on."""
        # The v2 root has neither file, so there we look at its children.
        for name in sorted(list_dir(self.mount)) if self.unified else ["."]:
            files = list_dir(f"{self.mount}/{name}")
            if self._quota_file in files or "cpu.weight" in files or "cpu.shares" in files:
                return self._quota_file in files, self._burst_file in files
        return None

    def _read(self, cgroup: str, name: str) -> bytes | None:
        try:
            return self._read_file(f"{self.mount}/{cgroup}/{name}")
        except OSError as error:
            if vanished(error):
                return None
            raise

    def _read_file(self, path: str) -> bytes:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            return os.read(descriptor, 4096)
        finally:
            os.close(descriptor)

    def _write(self, cgroup: str, name: str, value: str) -> None:
        descriptor = os.open(f"{self.mount}/{cgroup}/{name}", os.O_WRONLY | os.O_TRUNC)
        try:
            os.write(descriptor, value.encode() + b"\n")
        finally:
            os.close(descriptor)


def _number(text: bytes | None, divisor: int = 1) -> int | None:
    return int(text) // divisor if text and text.strip().isdigit() else None
