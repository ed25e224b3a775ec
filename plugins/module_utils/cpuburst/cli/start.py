"""The process's first and last lines."""

from __future__ import annotations

import contextlib
import io
import os
import sys

from .main import main


def run() -> None:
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
