"""The cpu controller as a tree of plain files, with the kernel's rules for writing them."""

import errno
import os
import shutil
import time
from collections import Counter


def _refuse(code):
    raise OSError(code, os.strerror(code))


def overwrite(path, text):
    """In place and never empty, as a reader may keep the file open or run in another thread."""
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT, 0o644)
    try:
        os.ftruncate(descriptor, os.write(descriptor, f"{text}\n".encode()))
    finally:
        os.close(descriptor)


class FakeKernel:
    """Cgroups are named by their path below the mount. A quota of None is unlimited."""

    def __init__(self, root, version=2, has_burst=True, reset_bug=False):
        self.unified, self.has_burst, self.reset_bug = version == 2, has_burst, reset_bug
        self.mount = root / "sys/fs/cgroup" / ("" if self.unified else "cpu,cpuacct")
        self._quota_file = "cpu.max" if self.unified else "cpu.cfs_quota_us"
        self._burst_file = "cpu.max.burst" if self.unified else "cpu.cfs_burst_us"
        self._counters, self._throttled_us, self._pressure_us = {}, Counter(), Counter()
        # Whether a write refills one quota, and by cgroup what was used since the last refill.
        self.refills, self.drawn = True, {}
        self.mount.mkdir(parents=True, exist_ok=True)
        if self.unified:
            overwrite(self.mount / "cgroup.controllers", "cpuset cpu io memory pids")
        else:
            (self.mount.parent / "cpu").symlink_to("cpu,cpuacct")
            self._fill("", None, 100_000)

    def create(self, cgroup, quota=None, period=100_000):
        parent = os.path.dirname(cgroup)
        if parent and not self.exists(parent):
            self.create(parent)
        (self.mount / cgroup).mkdir(exist_ok=True)
        self._fill(cgroup, quota, period)

    def remove(self, cgroup):
        shutil.rmtree(self.mount / cgroup, ignore_errors=True)
        self._counters = {k: v for k, v in self._counters.items() if not f"{k}/".startswith(f"{cgroup}/")}

    def exists(self, cgroup):
        return cgroup in self._counters

    def quota(self, cgroup):
        text = self._read(cgroup, self._quota_file).split()[0]
        return None if text in ("max", "-1") else int(text)

    def period(self, cgroup):
        return int(self._read(cgroup, "cpu.max" if self.unified else "cpu.cfs_period_us").split()[-1])

    def burst(self, cgroup):
        return int(self._read(cgroup, self._burst_file)) if self.has_burst else None

    def values(self):
        return {cgroup: (self.quota(cgroup), self.burst(cgroup)) for cgroup in self._counters}

    def set_burst(self, cgroup, burst):
        if not self.has_burst:
            _refuse(errno.ENOENT)
        if not 0 <= burst <= (self.quota(cgroup) or burst):
            _refuse(errno.EINVAL)
        overwrite(self.mount / cgroup / self._burst_file, burst)

    def set_quota(self, cgroup, quota):
        burst = (self.burst(cgroup) or 0) // (1000 if self.reset_bug else 1)
        if quota is not None and (quota < max(burst, 1000) or not self._fits_hierarchy(cgroup, quota)):
            _refuse(errno.EINVAL)
        self._write_quota(cgroup, quota, self.period(cgroup))
        if self.reset_bug:
            self.set_burst(cgroup, burst)

    def write(self, cgroup, name, text):
        """A write to a control file."""
        if name == self._burst_file:
            self.set_burst(cgroup, int(text))
        else:
            assert name == self._quota_file
            assert text.split()[1:] in ([], [str(self.period(cgroup))]), "the period must never change"
            self.set_quota(cgroup, int(text.split()[0]))
        if self.refills:
            self.drawn.pop(cgroup, None)

    def account(self, cgroup, used_us, throttled=False, ends_period=True, throttled_us=1000):
        self._throttled_us[cgroup] += throttled * throttled_us
        periods, throttles, usage = self._counters[cgroup]
        self._counters[cgroup] = (periods + ends_period, throttles + throttled, usage + used_us)
        self._write_counters(cgroup)

    def stall(self, cgroup, time_us):
        """A cgroup has pressure figures from the first call on. Its threads also queue for each other."""
        self._pressure_us[cgroup] += time_us
        lines = (("some", 2 * self._pressure_us[cgroup]), ("full", self._pressure_us[cgroup]))
        text = "\n".join(f"{kind} avg10=0.00 avg60=0.00 avg300=0.00 total={us}" for kind, us in lines)
        overwrite(self.mount / cgroup / "cpu.pressure", text)

    def _fits_hierarchy(self, cgroup, quota):
        if self.unified:
            return True
        above = [self.quota(other) for other in self._counters if cgroup.startswith(other + "/")]
        below = [self.quota(other) for other in self._counters if other.startswith(cgroup + "/")]
        return max(filter(None, below), default=0) <= quota <= min(filter(None, above), default=quota)

    def _fill(self, cgroup, quota, period):
        self._write_quota(cgroup, quota, period)
        if not self.unified:
            overwrite(self.mount / cgroup / "cpu.cfs_period_us", period)
        if self.has_burst:
            overwrite(self.mount / cgroup / self._burst_file, 0)
        self._counters[cgroup] = (0, 0, 0)
        self._write_counters(cgroup)

    def _write_quota(self, cgroup, quota, period):
        text = f"{quota or 'max'} {period}" if self.unified else quota or -1
        overwrite(self.mount / cgroup / self._quota_file, text)

    def _write_counters(self, cgroup):
        periods, throttles, usage = self._counters[cgroup]
        lines = [f"nr_periods {periods}", f"nr_throttled {throttles}", *["nr_bursts 0"] * self.has_burst]
        if self.unified:
            lines += [f"usage_usec {usage}", f"throttled_usec {self._throttled_us[cgroup]}"]
        else:
            lines.append(f"throttled_time {self._throttled_us[cgroup] * 1000}")
            overwrite(self.mount / cgroup / "cpuacct.usage", usage * 1000)
        overwrite(self.mount / cgroup / "cpu.stat", "\n".join(lines))

    def _read(self, cgroup, name):
        """Unlike a cgroup's, a plain file is empty for a moment while a helper's process writes it."""
        with open(f"{self.mount}/{cgroup}/{name}") as file:
            deadline = time.monotonic() + 5
            while not (text := file.read()) and time.monotonic() < deadline:
                time.sleep(0.001)
            return text
