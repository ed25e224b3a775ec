"""The running system: its cgroup mounts, its versions and its programs."""

# There is no AnsibleModule at hand here.
# pylint: disable=ansible-bad-function
from __future__ import annotations

import os
import re
import shutil
import subprocess

from ..cpuburst.node.host.kernel import read_kernel
from ..cpuburst.util.errors import CpuburstError
from ..cpuburst.util.files import read_text
from ..cpuburst.util.paths import NodePaths

# Kubernetes requires this kernel for cgroup v2; older systemd cannot delegate cpuset.
MIN_KERNEL = (5, 8)
MIN_SYSTEMD = 244
PROGRAM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


class BootRefusal(CpuburstError):
    """The node cannot be moved, or did not move. `cause` is one of a fixed set of words."""

    def __init__(self, cause: str, explanation: str) -> None:
        super().__init__(f"{cause}: {explanation}")
        self.cause = cause


class System:
    def __init__(self, paths: NodePaths) -> None:
        self.paths = paths

    def read(self, path: str) -> str:
        return read_text(self.paths.at(path))

    def exists(self, path: str) -> bool:
        return os.path.exists(self.paths.at(path))

    def find(self, program: str) -> str | None:
        return shutil.which(program, path=":".join(map(self.paths.at, PROGRAM_PATH.split(":"))))

    def run(self, program: str, *arguments: str) -> str:
        found = self.find(program)
        if found is None:
            raise BootRefusal("command-failed", f"{program} is not installed.")
        done = subprocess.run(
            [found, *arguments],
            env={**os.environ, "PATH": PROGRAM_PATH, "LC_ALL": "C"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            check=False,
        )
        if done.returncode:
            command, said = " ".join([program, *arguments]), (done.stderr or done.stdout).strip()[-1000:]
            raise BootRefusal("command-failed", f"`{command}` exited with {done.returncode}: {said}")
        return done.stdout

    def mode(self) -> str:
        """`v2`, `hybrid`, `v1` or `none`, by what is mounted."""
        rows = (line.split() for line in self.read("/proc/self/mounts").splitlines())
        types = {row[1]: row[2] for row in rows if len(row) > 2}
        if types.get("/sys/fs/cgroup") == "cgroup2":
            return "v2"
        if types.get("/sys/fs/cgroup/unified") == "cgroup2":
            return "hybrid"
        return "v1" if "cgroup" in types.values() else "none"

    def require_support_for_v2(self) -> None:
        kernel = read_kernel(self.paths)
        if kernel.series is None or kernel.series < MIN_KERNEL:
            raise BootRefusal(
                "old-kernel",
                f"Kubernetes needs Linux {MIN_KERNEL[0]}.{MIN_KERNEL[1]} or later for cgroup v2,"
                f" and this is {kernel.release}. Boot a newer kernel first.",
            )
        if not self.exists("/run/systemd/system"):
            raise BootRefusal(
                "no-systemd", "systemd is not running, and nothing else reads the kernel argument."
            )
        banner = self.run("systemctl", "--version").partition("\n")[0]
        version = re.match(r"systemd ([0-9]+)", banner)
        if not version or int(version[1]) < MIN_SYSTEMD:
            raise BootRefusal(
                "old-systemd",
                f"cgroup v2 needs systemd {MIN_SYSTEMD} or later, and this is {banner}. Upgrade it first.",
            )
