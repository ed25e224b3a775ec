"""The process's first and last lines."""

from __future__ import annotations

import os
import sys

from ..base.paths import NodePaths
from ..node.last_pass import pass_is_needless

# As cpuburst.service runs us.
_ONESHOT = ["apply", "--quiet", "--linger", "5"]


def run() -> None:
    # Loading the rest would be most of what the timer costs.
    arguments, more = sys.argv[1:5], sys.argv[5:]
    is_oneshot = arguments == _ONESHOT and (not more or (more[0], len(more)) == ("--root", 2))
    if is_oneshot and pass_is_needless(NodePaths(*more[1:])):
        os._exit(0)

    import contextlib
    import io

    from .main import main

    # NRI tells us containers' environments, and a crash reporter can ignore LimitCORE. Before systemd 240,
    # even the watchdog ends us with a core dump.
    with contextlib.suppress(OSError), open("/proc/self/coredump_filter", "wb", buffering=0) as dumped:
        dumped.write(b"0")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    code = main()
    with contextlib.suppress(OSError):
        sys.stdout.flush()
    # The path unit is blind until we are gone, so skip the interpreter's tidying up.
    os._exit(code)
