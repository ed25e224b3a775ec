"""Virtual environments on other versions of Python and of ansible-core than the checkout's own."""

from __future__ import annotations

import shutil
from pathlib import Path

from lab import paths
from lab.cache import cached
from lab.commands import run

OLDEST = "3.9"
NEWEST = "3.15"
UV = paths.CHECKOUT / ".cache" / "uv" / "bin" / "uv"


def interpreter(version: str) -> str:
    """What to give uv as --python. Without micromamba, uv finds or downloads that version itself."""
    if not shutil.which("micromamba"):
        return version

    def build(folder: Path) -> None:
        channel = ("--override-channels", "-c", "conda-forge")
        run("micromamba", "create", "-y", "-q", "-p", folder / "conda", *channel, f"python={version}")

    return str(cached(f"python-{version}", version, build) / "conda" / "bin" / "python")


def environment(name: str, python: str, *requirements: str) -> Path:
    """The bin folder of a cached virtual environment."""

    def build(folder: Path) -> None:
        # Relocatable, as the cache renames the finished folder.
        run(UV, "venv", "--no-project", "--relocatable", "--python", interpreter(python), folder)
        run(UV, "pip", "install", "--compile-bytecode", "--python", folder, *requirements)

    return cached(name, repr((python, requirements)), build) / "bin"
