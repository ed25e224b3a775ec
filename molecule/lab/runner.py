"""Runs Molecule scenarios, on fresh guests or on those that are up."""

from __future__ import annotations

import subprocess
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from lab import paths
from lab.commands import progress, tool
from lab.daemons import dying_with_us
from lab.errors import LabError
from lab.fleet import temporary_guests
from lab.node import inventory_hosts
from lab.plan import Boot
from lab.playbook import run_playbook
from lab.target import Target
from lab.workload import PROGRAM_ON_NODE, workload_files

# Each checkpoint of the soak may wait for longer than its round took.
_TIME_LIMITS = {"soak": "2h"}


@dataclass(frozen=True)
class Outcome:
    scenario: str
    hosts: str
    passed: bool
    seconds: float


def require_scenarios(names: Sequence[str]) -> None:
    """Molecule passes a scenario whose playbook or tests are missing."""
    for name in names:
        for pattern in ("molecule.yml", "converge.yml", "**/test_*.py"):
            if not any((paths.SCENARIOS / name).glob(pattern)):
                raise LabError(f"scenario {name} has no {pattern} in {paths.SCENARIOS / name}")


def run_boots(
    boots: Sequence[Boot], kubernetes: str, image: Path | None, binary: Path | None
) -> list[Outcome]:
    require_scenarios([name for boot in boots for name in boot.scenarios])
    outcomes = []
    for boot in boots:
        with temporary_guests(boot.guests, boot.kubernetes or kubernetes, image, binary) as target:
            outcomes += run_scenarios(boot.scenarios, target)
    return outcomes


def run_scenarios(names: Sequence[str], target: Target) -> list[Outcome]:
    require_scenarios(names)
    hosts = " + ".join(inventory_hosts(target))
    outcomes = []
    for name in names:
        progress(f"Scenario {name} on {hosts}")
        started = time.monotonic()
        passed = _molecule_test(name, target)
        outcomes.append(Outcome(name, hosts, passed, time.monotonic() - started))
    return outcomes


def _molecule_test(name: str, target: Target) -> bool:
    base_config = paths.CHECKOUT / ".config" / "molecule" / "config.yml"
    command = [tool("molecule"), f"--base-config={base_config}", "test", f"--scenario-name={name}"]
    command += ["--destroy=never", "--no-command-borders"]
    # Molecule's saved state would skip steps for a guest that it has never seen.
    with tempfile.TemporaryDirectory() as state:
        environment = {**target.environment(), "MOLECULE_EPHEMERAL_DIRECTORY": state}
        # timeout also passes the signal on to its process group: Ansible and pytest end with us.
        limit = [*dying_with_us("TERM"), tool("timeout"), "--kill-after=10", _TIME_LIMITS.get(name, "1h")]
        with subprocess.Popen(
            [*limit, *command], cwd=paths.CHECKOUT, env=environment, stdin=subprocess.DEVNULL
        ) as molecule:
            try:
                return molecule.wait() == 0
            finally:
                molecule.terminate()


def install_workload(target: Target) -> None:
    """Give the user's own nodes what the lab's guests get at boot."""
    inventory_hosts(target)
    progress("Importing the workload image")
    variables = {"lab_workload_folder": str(workload_files()), "lab_workload_program": PROGRAM_ON_NODE}
    result = run_playbook(target, paths.SCENARIOS / "shared" / "workload.yml", variables)
    if result.rc != 0:
        raise LabError(f"could not import the workload image:\n{result.output}")


def summary(outcomes: Sequence[Outcome]) -> str:
    lines = [
        f"{'passed' if outcome.passed else 'FAILED'}  {outcome.scenario} on {outcome.hosts}"
        f" ({outcome.seconds:.0f} s)"
        for outcome in outcomes
    ]
    passed = sum(outcome.passed for outcome in outcomes)
    return "\n".join([*lines, f"scenarios: {passed} passed, {len(outcomes) - passed} failed"])
