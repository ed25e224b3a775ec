"""CPU time and peak memory of one `apply`."""

from __future__ import annotations

import contextlib
import subprocess
from collections.abc import Sequence
from typing import NamedTuple

from benchmarks.cost_node import PYTHON, full_node, helper_command
from benchmarks.cost_targets import BASELINE, METER, Usage


class Size(NamedTuple):
    pods: int
    rules: int


def usage_of(command: Sequence[str]) -> Usage:
    done = subprocess.run([*PYTHON, "-c", METER, *command], capture_output=True, text=True, check=False)
    if done.returncode:
        raise SystemExit(f"{command} exited with {done.returncode}: {done.stderr}")
    return Usage(*map(float, done.stdout.split()))


def measure_passes(sizes: Sequence[Size], rounds: int) -> tuple[list[Usage], dict[Size, list[Usage]]]:
    """The baseline and a pass that changes nothing at each size, in turn."""
    with contextlib.ExitStack() as stack:
        commands = {}
        for size in sizes:
            node = stack.enter_context(full_node(size.pods))
            # The worst case: every rule is tried on every pod, and only the last one matches.
            misses = [
                {"match": {"namespaces": "def*", "labels": f"tier=web,app=other-{number}"}}
                for number in range(size.rules - 1)
            ]
            node.set_policy(*misses, {})
            commands[size] = helper_command(node, "apply", "--quiet")
            usage_of(commands[size])
            if not all(node.burst(container) for pod in node.pods for container in pod.running):
                raise SystemExit(f"apply left containers without burst at {size}")
        baseline: list[Usage] = []
        passes: dict[Size, list[Usage]] = {size: [] for size in sizes}
        for _round in range(rounds):
            baseline.append(usage_of([*PYTHON, *BASELINE]))
            for size, command in commands.items():
                passes[size].append(usage_of(command))
    return baseline, passes
