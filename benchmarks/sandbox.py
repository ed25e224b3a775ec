"""Usage, as root: python -m benchmarks.sandbox COMMAND...

Runs the command in a cgroup of its own, whose two folders it appends to the arguments, and with its own
processes, mounts and network. All of that ends with the command, with a signal, or with our standard input.
"""

from __future__ import annotations

import contextlib
import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

from benchmarks.cgroups import Cgroup

MOUNT = Path("/sys/fs/cgroup")
IS_V2 = (MOUNT / "cgroup.controllers").exists()
NAME = "cpuburst-bench"
# The kernel kills a PID namespace with its first process, and these tie that process's life to ours.
_ISOLATE = "setpriv --pdeathsig KILL unshare --mount --net --pid --mount-proc --kill-child"


def command(*words: str) -> list[str]:
    """On v2 the tree is systemd's, which hands us a branch and removes it afterwards."""
    scope = (
        f"systemd-run --scope --quiet --collect --unit={NAME}-{time.time_ns()} -p Delegate=yes".split()
        if IS_V2
        else []
    )
    checkout = Path(__file__).parents[1]
    search = f"PYTHONPATH={checkout}:{checkout}/tests/unit"
    return [*scope, "env", search, sys.executable, "-B", "-m", "benchmarks.sandbox", *words]


def run(top: Cgroup, words: list[str]) -> int:
    # In a process group of its own, so that Ctrl-C reaches only us.
    child = subprocess.Popen(
        [*_ISOLATE.split(), *words, str(top.cpu), str(top.cpuacct)],
        stdin=subprocess.DEVNULL,
        process_group=0,
    )

    def follow_caller() -> None:
        while os.read(0, 4096):
            pass
        child.kill()

    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: child.kill())
    threading.Thread(target=follow_caller, daemon=True).start()
    return int(child.wait() != 0)


def remove_when_empty(cgroup: Cgroup) -> None:
    """A killed process stays for as long as its quota keeps it from ending."""
    for _try in range(600):
        with contextlib.suppress(OSError):
            return cgroup.remove()
        time.sleep(0.1)
    cgroup.remove()


def main(words: list[str]) -> int:
    if IS_V2:
        scope = MOUNT / Path("/proc/self/cgroup").read_text().split("0::/")[1].strip()
        if not scope.name.startswith(NAME):
            sys.exit(f"{scope} is not the benchmark's own cgroup")
        # A cgroup that gives its children a controller can hold no process.
        (scope / "sandbox").mkdir()
        Cgroup(scope / "sandbox", scope / "sandbox").enter()
        return run(Cgroup(scope, scope), words)
    top = Cgroup((MOUNT / "cpu").resolve(), (MOUNT / "cpuacct").resolve()) / f"{NAME}-{os.getpid()}"
    try:
        for folder in top.folders:
            folder.mkdir()
        return run(top, words)
    finally:
        remove_when_empty(top)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
