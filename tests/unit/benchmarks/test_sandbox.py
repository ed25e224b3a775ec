"""On the machine's own kernel, in a cgroup that the sandbox makes."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from lab.waiting import wait_for

from benchmarks import sandbox

CONTROLLER = Path("/run/systemd/system") if sandbox.IS_V2 else sandbox.MOUNT / "cpu"
pytestmark = pytest.mark.skipif(
    not os.access(CONTROLLER, os.W_OK) or os.geteuid() != 0, reason="needs root, and cgroups to write to"
)

INSIDE = """
import json, subprocess, sys
from pathlib import Path
from benchmarks.cgroups import Cgroup
top = Cgroup(*map(Path, sys.argv[2:]))
(top / "client").create(1000).enter()
container = ((top / "pod").create(100, 300) / "app").create(100, 300)
stray = container.command("sh", "-c", "echo; exec sleep infinity")
subprocess.Popen(stray, stdout=subprocess.PIPE).stdout.readline()
print(json.dumps([container.quota(), *sys.argv[2:]]), flush=True)
exec(sys.argv[1])
"""
WAIT = "import signal; signal.pause()"


@pytest.mark.parametrize(
    ("last_line", "ending", "status"),
    [
        ("pass", None, 0),
        ("sys.exit(3)", None, 1),
        (WAIT, signal.SIGINT, 1),
        (WAIT, signal.SIGTERM, 1),
        (WAIT, signal.SIGHUP, 1),
        (WAIT, "its caller dies", 1),
    ],
    ids=["success", "failure", "SIGINT", "SIGTERM", "SIGHUP", "caller dies"],
)
def test_nothing_is_left_behind(last_line, ending, status):
    command = sandbox.command(sys.executable, "-c", INSIDE, last_line)
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        quota, *folders = json.loads(process.stdout.readline())
        assert quota == 30_000
        if ending:
            assert all(Path(folder, "pod/app/cgroup.procs").read_text() for folder in folders)
            process.stdin.close() if isinstance(ending, str) else process.send_signal(ending)
        assert process.wait() == status
    # The kernel removes no cgroup that has a process.
    wait_for(lambda: not any(map(os.path.exists, folders)))
