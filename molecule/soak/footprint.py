"""What the agent's process holds."""

from __future__ import annotations

import re
from typing import NamedTuple

from lab.node import Node
from soak.faults import FIND_AGENT


class Footprint(NamedTuple):
    pid: int
    rss_kib: int
    cgroup_files: int  # These come and go with pods.
    other_files: int
    dead_cgroup_files: int

    def __str__(self) -> str:
        files = f"{self.cgroup_files} cgroup files and {self.other_files} others open"
        return f"agent {self.pid}: RSS {self.rss_kib} KiB, {files}"


def footprint(node: Node) -> Footprint:
    output = node.sh(
        f"{FIND_AGENT} && cat /proc/$pid/status && find /proc/$pid/fd -type l -printf '%l\\n' |"
        ' while read -r file; do [ -e "$file" ] && echo "live $file" || echo "dead $file"; done'
    )
    status = dict(re.findall(r"^(Pid|VmRSS):\s+(\d+)", output, re.MULTILINE))
    if "VmRSS" not in status:
        raise AssertionError("the agent has just ended")
    files = re.findall(r"^(live|dead) (.*)", output, re.MULTILINE)
    in_cgroups = [state for state, path in files if path.startswith("/sys/fs/cgroup/")]
    others = len(files) - len(in_cgroups)
    return Footprint(
        int(status["Pid"]), int(status["VmRSS"]), len(in_cgroups), others, in_cgroups.count("dead")
    )
