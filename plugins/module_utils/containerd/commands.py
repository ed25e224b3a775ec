"""Runs a program with a deadline."""

# There is no AnsibleModule at hand here.
# pylint: disable=ansible-bad-function
from __future__ import annotations

import subprocess


def output_of(*argv: str, timeout: float = 60) -> str | None:
    """None if the program failed. Its stderr is dropped, as containerd's can quote the config."""
    try:
        return subprocess.run(
            argv, stdin=subprocess.DEVNULL, capture_output=True, check=True, timeout=timeout, errors="replace"
        ).stdout
    except (OSError, subprocess.SubprocessError):
        return None
