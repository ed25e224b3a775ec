"""Runs programs, and puts questions to the runtime's binary on disk."""

# There is no AnsibleModule at hand here.
# pylint: disable=ansible-bad-function
from __future__ import annotations

import os
import shutil
import subprocess

from .messages import Daemon

# sudo's PATH often lacks the folders that containerd's release archives are unpacked into.
_USUAL_FOLDERS = ("/usr/local/bin", "/usr/bin", "/opt/bin")


def output_of(*argv: str, timeout: float = 60) -> str | None:
    """None if the program failed. Its stderr is dropped, as containerd's can quote the config."""
    try:
        return subprocess.run(
            argv, stdin=subprocess.DEVNULL, capture_output=True, check=True, timeout=timeout, errors="replace"
        ).stdout
    except (OSError, subprocess.SubprocessError):
        return None


def installed_version() -> str | None:
    binary = shutil.which("containerd", path=os.pathsep.join([*os.get_exec_path(), *_USUAL_FOLDERS]))
    return version_of(binary) if binary else None


def version_of(binary: str) -> str | None:
    words = (output_of(binary, "--version") or "").split()
    return words[2] if len(words) > 2 else None  # "containerd PACKAGE 1.7.27", or "crio version 1.31.0"


def check_command(daemon: Daemon) -> list[str]:
    """Loads the daemon's config, and starts nothing."""
    path = str(daemon["config_path"])
    # Both runtimes do without their default file, but not without one that they are given.
    config = ["--config", path] if daemon["config_must_exist"] or os.path.exists(path) else []
    if daemon["drop_ins"]:
        return [daemon["binary"], *config, "--config-dir", daemon["drop_ins"], "config"]
    return [daemon["binary"], *config, "config", "dump"]


def accepts_config(daemon: Daemon) -> bool:
    return output_of(*check_command(daemon)) is not None
