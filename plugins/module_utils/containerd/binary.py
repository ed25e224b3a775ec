"""Questions for the containerd binary on disk."""

from __future__ import annotations

import os
import shutil

from . import commands

# sudo's PATH often lacks the folders that containerd's release archives are unpacked into.
_USUAL_FOLDERS = ("/usr/local/bin", "/usr/bin", "/opt/bin")


def installed_version() -> str | None:
    binary = shutil.which("containerd", path=os.pathsep.join([*os.get_exec_path(), *_USUAL_FOLDERS]))
    return version_of(binary) if binary else None


def version_of(binary: str) -> str | None:
    words = (commands.output_of(binary, "--version") or "").split()
    return words[2] if len(words) > 2 else None  # name, Go package, version, revision


def accepts_config(binary: str, path: str) -> bool:
    return commands.output_of(binary, "--config", path, "config", "dump") is not None
