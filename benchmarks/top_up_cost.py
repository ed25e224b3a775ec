"""What one top-up write costs on a guest. At each, the kernel checks every CPU cgroup."""

from __future__ import annotations

import shlex
from pathlib import Path
from typing import Any

from lab.node import Node, inventory_hosts
from lab.target import Target

from benchmarks import estimates

ROUNDS, WRITES, CGROUPS = 10, 500, (10, 300)
NOTES = (
    "Python writes the same value into an open burst file. dev_null is that call on /dev/null.",
    "The cgroups have a quota and no process. They come on top of the guest's other_cgroups.",
    "Each sample is the writing thread's mean CPU time in one round. The sizes take turns.",
)


def measure(target: Target) -> dict[str, Any]:
    script = (Path(__file__).parent / "top_up_stopwatch.py").read_text()
    command = ["python3", "-IS", "-c", script, *map(str, (ROUNDS, WRITES, *CGROUPS))]
    seen = Node(inventory_hosts(target)[0], target).json(shlex.join(command))
    method = {"rounds": ROUNDS, "writes": WRITES, "other_cgroups": seen["other_cgroups"], "notes": NOTES}
    return {
        "method": method | {"statistics": estimates.GEOMETRIC_MEAN},
        "cpu_us": {size: estimates.geometric_mean(each, digits=1) for size, each in seen["cpu_us"].items()},
    }
