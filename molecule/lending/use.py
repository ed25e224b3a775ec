"""CPU use on a guest over time, as the kernel counts it."""

import json
import shlex
from pathlib import Path

ON_NODE = "/run/sample_use.py"


def pids_in(node, cgroup):
    return [int(pid) for pid in node.sh(f"find {cgroup} -name cgroup.procs | xargs cat").split()]


class Use:
    """Samples now. Times are seconds after the signal, if any; sampling starts at -1."""

    def __init__(self, node, seconds, cgroups, signal=0, pids=()):
        node.put(ON_NODE, Path(__file__).with_name("sample_use.py").read_text())
        arguments = shlex.quote(json.dumps([seconds, cgroups, signal, pids]))
        self._cgroups, self._rows = cgroups, node.json(f"nice -n -15 python3 {ON_NODE} {arguments}")

    def cpus(self, cgroup, start, end):
        column, (first, last) = 1 + self._cgroups.index(cgroup), self._between(start, end)
        return (last[column] - first[column]) / (last[0] - first[0])

    def _between(self, *times):
        return [min(self._rows, key=lambda row: abs(row[0] - time)) for time in times]
