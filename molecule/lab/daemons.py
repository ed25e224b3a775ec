"""The lab's long-running processes: QEMU, etcd and the API server."""

from __future__ import annotations

import contextlib
import os
import signal
import socket
import subprocess
from dataclasses import dataclass
from pathlib import Path

from lab.commands import tool
from lab.errors import LabError
from lab.waiting import wait_for


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def dying_with_us(signal_name: str = "KILL") -> list[str]:
    """A command prefix: the kernel signals the command when we end, even by SIGKILL."""
    return [tool("setpriv"), "--pdeathsig", signal_name]


def _identity(pid: int) -> str | None:
    """What tells a live process from a later one with the same pid."""
    try:
        state, *fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    except (FileNotFoundError, ProcessLookupError):
        return None
    boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    start_time = fields[18]
    return None if state == "Z" else f"{pid} {start_time} {boot}"


@dataclass(frozen=True)
class Daemon:
    """A process that is found again, also by a later command, through its pid file."""

    pid_file: Path

    def start(self, program: str | Path, *arguments: str | Path, outlive_us: bool) -> None:
        command = [*([] if outlive_us else dying_with_us()), tool(program), *arguments]
        with self._log.open("w") as log:
            process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True
            )
        self.pid_file.write_text(_identity(process.pid) or "")

    def pid(self) -> int | None:
        recorded = self.pid_file.read_text() if self.pid_file.exists() else ""
        if not recorded:
            return None
        pid = int(recorded.split()[0])
        return pid if _identity(pid) == recorded else None

    def require_running(self) -> None:
        if self.pid() is None:
            raise LabError(f"{self.pid_file.stem} has stopped:\n{self._log.read_text()[-2000:]}")

    def stop(self) -> None:
        pid = self.pid()
        if pid is not None:
            # All of the lab's state is disposable, so nothing needs a clean shutdown.
            with contextlib.suppress(ProcessLookupError):
                os.killpg(pid, signal.SIGKILL)
            wait_for(lambda: self.pid() is None, what=f"{self.pid_file.stem} to stop", interval=0.05)
        self.pid_file.unlink(missing_ok=True)

    @property
    def _log(self) -> Path:
        return self.pid_file.with_suffix(".log")
