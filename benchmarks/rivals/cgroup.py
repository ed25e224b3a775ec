"""The few kernel counters that the rivals read, on cgroup v2."""

from __future__ import annotations

from pathlib import Path


def read_quota(cgroup: Path) -> int:
    """Raises ValueError if there is none."""
    return int((cgroup / "cpu.max").read_text().split()[0])


def throttled_periods(cgroup: Path) -> int:
    words = (cgroup / "cpu.stat").read_text().split()
    return int(words[words.index("nr_throttled") + 1])


def busy_and_total(proc_stat: str) -> tuple[int, int]:
    """The node's CPU time in ticks, from the text of /proc/stat."""
    ticks = [int(word) for word in proc_stat.split()[1:9]]
    idle, iowait = ticks[3:5]
    return sum(ticks) - idle - iowait, sum(ticks)
