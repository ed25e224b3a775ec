"""The playbook validate on a large fleet, against a play with one empty task. It needs no guest."""

from __future__ import annotations

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from lab.paths import CHECKOUT

from benchmarks import large_fleet

ROUNDS = 3
# Prints a command's CPU time and peak memory. A child's peak starts at its parent's, so the parent is small.
_METER = """
import os, sys
_pid, status, usage = os.wait4(os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ), 0)
print(1000 * (usage.ru_utime + usage.ru_stime), usage.ru_maxrss / 1024)
sys.exit(os.waitstatus_to_exitcode(status))
"""
_EMPTY_PLAY = "[{hosts: all, gather_facts: false, tasks: [ansible.builtin.debug: {msg: ''}]}]"
_OUTPUTS = "cpuburst_baseline_file=main.json cpuburst_json_file=pr.json cpuburst_markdown_file=pr.md"
_ARMS = {
    "empty": ["empty.yml"],
    "review": ["cpuburst.node.validate", "-e", f"cpuburst_pods_file=pods.json {_OUTPUTS}"],
    "tenfold": ["cpuburst.node.validate", "-e", f"cpuburst_pods_file=tenfold.json {_OUTPUTS}"],
}


class Run(NamedTuple):
    # Of all its processes.
    cpu_s: float
    wall_s: float
    # Of the largest one.
    peak_mib: float
    # With Ansible's own.
    lines: int


def main() -> None:
    runs: dict[str, list[Run]] = {arm: [] for arm in _ARMS}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        _prepare(folder)
        # In turns, so that whatever else the machine does weighs on all arms alike.
        for _round in range(ROUNDS):
            for arm, arguments in _ARMS.items():
                runs[arm].append(_play(folder, arguments))
    for arm, each in runs.items():
        means = (statistics.fmean(column) for column in zip(*each))
        print(f"{arm}:", ", ".join(f"{field} {mean:.1f}" for field, mean in zip(Run._fields, means)))


def _prepare(folder: Path) -> None:
    """The pull request raises one rule's quota."""
    large_fleet.write_repository(folder)
    (folder / "empty.yml").write_text(_EMPTY_PLAY)
    _play(folder, ["cpuburst.node.validate", "-e", "cpuburst_json_file=main.json"])
    large_fleet.write_team(folder, "team00", "200%")
    large_fleet.write_pods(folder / "pods.json", large_fleet.PODS)
    large_fleet.write_pods(folder / "tenfold.json", 10 * large_fleet.PODS)


def _play(folder: Path, arguments: list[str]) -> Run:
    command = [str(Path(sys.executable).with_name("ansible-playbook")), "-i", "inventory", *arguments]
    environment = os.environ | {"ANSIBLE_COLLECTIONS_PATH": str(CHECKOUT / "collections")}
    began = time.monotonic()
    done = subprocess.run(
        [sys.executable, "-c", _METER, *command],
        cwd=folder,
        env=environment,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        check=True,
    )
    *lines, usage = done.stdout.splitlines()
    cpu_ms, peak_mib = map(float, usage.split())
    return Run(cpu_ms / 1000, time.monotonic() - began, peak_mib, len(lines))


if __name__ == "__main__":
    main()
