"""How busy the machine is."""

from __future__ import annotations

import os
import time
from collections.abc import Callable
from pathlib import Path

from benchmarks.cgroups import CPUS


def busy_s() -> float:
    """A clock of the CPU time that was not idle. The kernel counts idle time, and only samples the rest."""
    ticks = Path("/proc/stat").read_text().split(maxsplit=6)
    return CPUS * time.monotonic() - (int(ticks[4]) + int(ticks[5])) / os.sysconf("SC_CLK_TCK")


def meter(clock: Callable[[], float]) -> Callable[[], float]:
    """Gives the CPUs that a clock of CPU time has counted, on average from now until it is called."""
    used, began = clock(), time.monotonic()
    return lambda: (clock() - used) / (time.monotonic() - began)
