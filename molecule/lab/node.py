"""A machine under test, reached through testinfra."""

from __future__ import annotations

import base64
import contextlib
import json
import os
import shlex
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path, PurePosixPath
from typing import Any

import testinfra  # type: ignore[import-untyped, unused-ignore]

from lab.commands import run
from lab.errors import LabError
from lab.target import Target
from lab.waiting import wait_for

# Below the kernel's limit for one argument, once encoded.
_CHUNK_BYTES = 48_000


def inventory_hosts(target: Target) -> tuple[str, ...]:
    """The inventory's host names. None is an error, since every play passes on no hosts."""
    inventory = target.inventory
    hosts = _hosts_in(inventory, inventory.stat().st_mtime_ns) if inventory.exists() else ()
    if not hosts:
        raise LabError(f"{inventory} names no host; `make up` starts a guest")
    return hosts


@cache
def _hosts_in(inventory: Path, _version: int) -> tuple[str, ...]:
    """Every boot of a run writes its inventory to the same path."""
    groups = json.loads(run("ansible-inventory", "-i", inventory, "--list"))
    return tuple(sorted({host for group in groups.values() for host in group.get("hosts", ())}))


@dataclass(frozen=True)
class Result:
    rc: int
    stdout: str
    stderr: str


class Node:
    def __init__(self, name: str, target: Target) -> None:
        # testinfra starts Ansible's tools with this process's environment.
        os.environ.update(target.environment())
        self.name = name
        self.host: Any = testinfra.get_host(f"ansible://{name}", ansible_inventory=str(target.inventory))

    def __repr__(self) -> str:
        return f"Node({self.name})"

    def run(self, command: str) -> Result:
        """Run a POSIX shell command as root, whatever its exit code."""
        if not self._logs_in_as_root:
            command = f"sudo -n sh -c {shlex.quote(command)}"
        done = self.host.run(command)
        return Result(done.rc, done.stdout, done.stderr)

    def sh(self, command: str) -> str:
        """Run a command that must succeed, and return its stripped output."""
        result = self.run(command)
        if result.rc != 0:
            raise AssertionError(
                f"`{command[:500]}` exited with {result.rc} on {self.name}:\n{result.stdout}{result.stderr}"
            )
        return result.stdout.strip()

    def json(self, command: str) -> Any:
        return json.loads(self.sh(command))

    def put(self, path: str, content: str | bytes, mode: int = 0o644) -> None:
        """Write a file and rename it into place, as Ansible does."""
        data = content.encode() if isinstance(content, str) else content
        target = PurePosixPath(path)
        draft = shlex.quote(str(target.with_name(f".{target.name}.lab")))
        chunks = [data[start : start + _CHUNK_BYTES] for start in range(0, len(data), _CHUNK_BYTES)] or [b""]
        steps = [f"echo {base64.b64encode(chunk).decode()} | base64 -d >>{draft}" for chunk in chunks]
        steps[0] = f"mkdir -p {shlex.quote(str(target.parent))} && : >{draft} && {steps[0]}"
        steps[-1] += f" && chmod {mode:o} {draft} && mv {draft} {shlex.quote(path)}"
        for step in steps:
            self.sh(step)

    def reboot(self, timeout: float = 300) -> None:
        """Reboot, and wait until systemd has finished starting up. Pods come back later."""
        read_boot_id = "cat /proc/sys/kernel/random/boot_id"
        old_boot = self.sh(read_boot_id)

        def boot_id() -> str:
            # testinfra raises RuntimeError when SSH itself fails.
            with contextlib.suppress(RuntimeError):
                return self.run(read_boot_id).stdout.strip() or old_boot
            return old_boot

        with contextlib.suppress(RuntimeError):
            self.sh("systemctl reboot")
        wait_for(boot_id, timeout, until=old_boot.__ne__, what=f"{self.name} to reboot", interval=1)
        wait_for(
            lambda: self.run("systemctl is-system-running").stdout.strip(),
            timeout,
            until=lambda state: state in ("running", "degraded"),
            what=f"{self.name} to finish booting",
            interval=1,
        )

    @cached_property
    def cgroup_mode(self) -> str:
        """`v1`, `hybrid` or `v2`."""
        return self.sh(
            "cd /sys/fs/cgroup; if [ -e cgroup.controllers ]; then echo v2;"
            " elif [ -e unified/cgroup.controllers ]; then echo hybrid; else echo v1; fi"
        )

    @cached_property
    def _logs_in_as_root(self) -> bool:
        return bool(self.host.check_output("id -u") == "0")
