"""Runs on the guest. Prints the CPU seconds used so far by cgroups, ten times a second."""

import json
import os
import sys
import time
from pathlib import Path


def used_s(cgroup: Path) -> float:
    if (cgroup / "cpuacct.usage").exists():
        return int((cgroup / "cpuacct.usage").read_text()) / 1e9
    return int((cgroup / "cpu.stat").read_text().split()[1]) / 1e6


def main(seconds: float, cgroups: list[str], signal: int, pids: list[int]) -> None:
    """The signal is sent at time 0, a second after the first sample."""
    rows, zero = [], time.monotonic() + 1
    for step in range(-10, round(seconds * 10) + 1):
        time.sleep(max(zero + step / 10 - time.monotonic(), 0))
        for pid in pids if step == 0 else ():
            os.kill(pid, signal)
        rows.append([time.monotonic() - zero, *(used_s(Path(each)) for each in cgroups)])
    print(json.dumps(rows))


main(*json.loads(sys.argv[1]))
