"""Short commands on the host, and progress messages."""

from __future__ import annotations

import os
import shlex
import shutil
import subprocess
import sys
import time
from pathlib import Path

from lab.errors import LabError

_STARTED = time.monotonic()


def progress(message: str) -> None:
    minutes, seconds = divmod(int(time.monotonic() - _STARTED), 60)
    print(f"[lab {minutes:2}:{seconds:02}] {message}", file=sys.stderr, flush=True)


def tool(name: str | Path) -> str:
    """The path of a program, looking also in the virtual environment and in sbin."""
    folders = [str(Path(sys.executable).parent), os.environ.get("PATH", os.defpath), "/usr/sbin", "/sbin"]
    found = shutil.which(name, path=os.pathsep.join(folders))
    if found is None:
        raise LabError(f"{name} is not installed; `make setup` installs what the lab needs")
    return str(found)


def as_root() -> list[str]:
    return [] if os.geteuid() == 0 else ["sudo"]


def run(program: str | Path, *arguments: str | Path, cwd: Path | None = None, stdin: str = "") -> str:
    """Return the command's output, or raise with the end of its error output."""
    command = [tool(program), *map(str, arguments)]
    done = subprocess.run(command, cwd=cwd, input=stdin, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        cause = (done.stderr or done.stdout)[-4000:]
        raise LabError(f"{shlex.join(command)} exited with {done.returncode}:\n{cause}")
    return done.stdout
