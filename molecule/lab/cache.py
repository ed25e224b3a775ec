"""Build results that are kept between runs, keyed by their recipe."""

from __future__ import annotations

import fcntl
import hashlib
import shutil
from collections.abc import Callable
from pathlib import Path

from lab import paths
from lab.commands import progress


def cached(name: str, recipe: str, build: Callable[[Path], None]) -> Path:
    """The folder that `build` fills. It appears whole or not at all."""
    folder = paths.CACHE / f"{name}-{hashlib.sha256(recipe.encode()).hexdigest()[:12]}"
    paths.CACHE.mkdir(parents=True, exist_ok=True)
    with (paths.CACHE / f".{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.exists():
            progress(f"Building {name} (kept for next time in {paths.CACHE})")
            partial = paths.CACHE / f".{name}.partial"
            shutil.rmtree(partial, ignore_errors=True)
            partial.mkdir()
            try:
                build(partial)
                partial.rename(folder)
            finally:
                shutil.rmtree(partial, ignore_errors=True)
    return folder
