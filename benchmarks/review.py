"""The playbook validate on a large fleet, against a play with one empty task. It needs no guest."""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple

from lab.paths import CHECKOUT

from benchmarks import large_fleet
from benchmarks.cost_targets import METER, mean
from benchmarks.verdicts import interval_at_most, verdict

ROUNDS = 3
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


def measure() -> dict[str, Any]:
    runs: dict[str, list[Run]] = {arm: [] for arm in _ARMS}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        _prepare(folder)
        # In turns, so that whatever else the machine does weighs on all arms alike.
        for _round in range(ROUNDS):
            for arm, arguments in _ARMS.items():
                runs[arm].append(_play(folder, arguments))
    return summarise(runs) | {"rounds": ROUNDS, "load_average": round(os.getloadavg()[1], 1)}


def summarise(runs: dict[str, list[Run]]) -> dict[str, Any]:
    def ratio(arm: str, base: str, field: str) -> Any:
        return mean(
            [getattr(ours, field) / getattr(theirs, field) for ours, theirs in zip(runs[arm], runs[base])]
        )

    lines = max(run.lines for run in runs["review"] + runs["tenfold"])
    return {
        "arms": {
            arm: {
                field: mean([getattr(run, field) for run in each])
                for field in ("cpu_s", "wall_s", "peak_mib")
            }
            for arm, each in runs.items()
        },
        "targets": [
            interval_at_most("CPU time, against the empty play", ratio("review", "empty", "cpu_s"), 1.5),
            interval_at_most("elapsed time, against the empty play", ratio("review", "empty", "wall_s"), 1.5),
            interval_at_most("CPU time with ten times the pods", ratio("tenfold", "review", "cpu_s"), 10),
            verdict("lines of output", lines <= 100, lines, 100),
        ],
    }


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
        [sys.executable, "-c", METER, *command],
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
