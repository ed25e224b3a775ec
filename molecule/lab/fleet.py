"""A control plane and its guests, with all their state in one folder."""

from __future__ import annotations

import fcntl
import json
import shlex
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from lab import binaries, paths
from lab.commands import progress
from lab.control_plane import ControlPlane
from lab.daemons import Daemon
from lab.errors import LabError
from lab.guests import GUESTS, Guest
from lab.machine import Machine
from lab.seed import IMAGE_ARCHIVE_IN_GUEST
from lab.target import Target

IMPORT_IMAGE = f"ctr -n k8s.io images import {IMAGE_ARCHIVE_IN_GUEST}"


@dataclass(frozen=True)
class Fleet:
    folder: Path
    kubernetes: str = binaries.DEFAULT_KUBERNETES
    outlive_us: bool = True

    @property
    def target(self) -> Target:
        return Target(self.folder / "inventory.yml", self.folder / "kubeconfig", self.kubernetes)

    def running_target(self) -> Target:
        """With the version of Kubernetes that an earlier command has started."""
        return replace(self.target, kubernetes=self._control_plane.running_version() or self.kubernetes)

    @property
    def _control_plane(self) -> ControlPlane:
        return ControlPlane(self.folder / "control-plane", self.target.kubeconfig, self.kubernetes)

    def machine(self, name: str) -> Machine:
        return Machine(GUESTS[name], self.folder / name)

    def running(self) -> list[Machine]:
        return [machine for machine in map(self.machine, GUESTS) if machine.running]

    def up(self, guests: Sequence[Guest]) -> None:
        """Boot the guests that are not running yet, one at a time."""
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        control_plane = self._control_plane
        together = {guest.name: guest for guest in (*guests, *(each.guest for each in self.running()))}
        own_clusters = [name for name, guest in together.items() if guest.platform]
        if not own_clusters:
            self._start(control_plane)
        elif len(together) > 1:
            raise LabError(f"{own_clusters[0]} is a cluster of its own, so it must be the only guest")
        for machine in (Machine(guest, self.folder / guest.name) for guest in guests):
            if not machine.running:
                try:
                    self._boot(machine, control_plane)
                except BaseException:
                    # A half-booted guest would later pass for one that is up.
                    self.down([machine.guest.name])
                    raise
                self._write_inventory()

    def down(self, names: Sequence[str] = ()) -> None:
        """Stop the named guests, or everything."""
        for name in names or GUESTS:
            self.machine(name).stop()
        if not self.running():
            for pid_file in self.folder.glob("*/*.pid"):
                Daemon(pid_file).stop()
        if self.folder.exists():
            self._write_inventory()

    def _start(self, control_plane: ControlPlane) -> None:
        version = control_plane.running_version()
        if version is None:
            self.down()
            shutil.rmtree(control_plane.folder, ignore_errors=True)
            control_plane.start(outlive_us=self.outlive_us)
            control_plane.wait_until_ready()
        elif version != self.kubernetes:
            raise LabError(f"the lab runs Kubernetes {version}; take it down to change to {self.kubernetes}")

    def _boot(self, machine: Machine, control_plane: ControlPlane) -> None:
        guest = machine.guest
        if not guest.platform:
            control_plane.forget_node(guest.name)
        machine.start(control_plane, outlive_us=self.outlive_us)
        progress(f"Booting {guest.name}")
        machine.wait_for_command("true")
        if guest.platform:
            progress(f"Waiting for the cluster on {guest.name}")
            self.target.kubeconfig.write_text(machine.forwarded_kubeconfig(guest.platform.kubeconfig))
            machine.wait_for_command(f"{guest.platform.program} {IMPORT_IMAGE}")
            control_plane.wait_for_node(guest.name)
        elif guest.in_cluster:
            progress(f"Waiting for kubelet on {guest.name}")
            machine.wait_for_command(IMPORT_IMAGE)
            for handler in guest.runtimes:
                control_plane.add_runtime_class(handler)
            control_plane.wait_for_node(guest.name)
        progress(f"{guest.name} is up")

    def _write_inventory(self) -> None:
        hosts = {
            machine.guest.name: {
                "ansible_host": "127.0.0.1",
                "ansible_port": machine.ssh_port,
                "ansible_user": "root",
                "ansible_ssh_common_args": shlex.join(machine.ssh_options),
                "ansible_pipelining": True,
                "ansible_python_interpreter": "/usr/bin/python3",
                "ansible_ssh_timeout": 60,
            }
            for machine in self.running()
        }
        self.target.inventory.write_text(json.dumps({"all": {"hosts": hosts}}, indent=2) + "\n")


@contextmanager
def temporary_guests(
    names: Sequence[str], kubernetes: str, image: Path | None = None, binary: Path | None = None
) -> Iterator[Target]:
    """Fresh guests and a fresh cluster that end with the block, or with this process."""
    fleet = Fleet(paths.RUNNER_LAB, kubernetes, outlive_us=False)
    fleet.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    with (fleet.folder / "lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise LabError("another test run or demo is using this checkout's lab") from None
        try:
            fleet.up([GUESTS[name].given(image, binary) for name in names])
            yield fleet.target
        finally:
            fleet.down()
