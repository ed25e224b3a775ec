"""Runs the unit tests of the code that runs on nodes, on the Pythons that nodes have."""

from __future__ import annotations

import subprocess

from lab import paths, pythons
from lab.commands import progress

# These need no more of Ansible than its module_utils, as the oldest Python gets only an old ansible-core.
FOLDERS = ("advise", "agent", "cli", "host", "lending", "policy", "reconcile", "runtime", "step")
REQUIREMENTS = ("pytest", "hypothesis", "grpcio", "grpcio-tools", "protobuf", "ansible-core")


def helper_tests_pass() -> bool:
    codes = []
    for version in (pythons.OLDEST, pythons.NEWEST):
        python = pythons.environment(f"helper-{version}", version, *REQUIREMENTS) / "python"
        progress(f"The helper's unit tests on Python {version}")
        command = [str(python), "-m", "pytest", "-q", *(f"tests/unit/{folder}" for folder in FOLDERS)]
        codes.append(subprocess.run(command, cwd=paths.CHECKOUT, check=False).returncode)
    return not any(codes)
