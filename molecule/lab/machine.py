"""One guest in QEMU, and the way in by SSH."""

from __future__ import annotations

import shlex
import shutil
from dataclasses import dataclass
from pathlib import Path

from lab import paths
from lab.commands import run, tool
from lab.control_plane import ADDRESS_IN_GUEST, PORT_IN_GUEST, ControlPlane
from lab.daemons import Daemon, free_port
from lab.emulator import qemu_command
from lab.errors import LabError
from lab.guests import Guest
from lab.images import guest_image
from lab.seed import write_seed
from lab.waiting import wait_for


@dataclass(frozen=True)
class Machine:
    guest: Guest
    folder: Path

    @property
    def running(self) -> bool:
        return self._qemu.pid() is not None

    @property
    def ssh_port(self) -> int:
        return int((self.folder / "ssh-port").read_text())

    @property
    def ssh_options(self) -> list[str]:
        settings = (
            f"IdentityFile={self.folder / 'key'}",
            "IdentitiesOnly=yes",
            "BatchMode=yes",
            f"UserKnownHostsFile={self.folder / 'known_hosts'}",
            f"HostKeyAlias={self.guest.name}",
            "ControlMaster=auto",
            "ControlPersist=30m",
            # In the cache, because a socket's path must be short.
            f"ControlPath={paths.CACHE}/.ssh-{self.ssh_port}",
            "ServerAliveInterval=10",
            "ServerAliveCountMax=12",
            "KexAlgorithms=curve25519-sha256",
            "Ciphers=chacha20-poly1305@openssh.com",
            "Compression=no",
        )
        return ["-F", "/dev/null", *(word for setting in settings for word in ("-o", setting))]

    def ssh_command(self, *options: str) -> list[str]:
        return [tool("ssh"), *self.ssh_options, *options, "-p", str(self.ssh_port), "root@127.0.0.1"]

    def start(self, control_plane: ControlPlane, *, outlive_us: bool) -> None:
        image = guest_image(self.guest)
        shutil.rmtree(self.folder, ignore_errors=True)
        self.folder.mkdir()
        (self.folder / "ssh-port").write_text(str(free_port()))
        key, host_key = self.folder / "key", self.folder / "host-key"
        for path in (key, host_key):
            run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", path)
        (self.folder / "known_hosts").write_text(
            f"{self.guest.name} {host_key.with_suffix('.pub').read_text()}"
        )
        disk, seed = self.folder / "disk.qcow2", self.folder / "seed.raw"
        run("qemu-img", "create", "-q", "-f", "qcow2", "-F", "raw", "-b", image / "disk.raw", disk)
        write_seed(seed, self.guest, key, host_key, control_plane)

        network = f"user,model=virtio-net-pci,restrict=on,ipv6=off,hostfwd=tcp:127.0.0.1:{self.ssh_port}-:22"
        if self.guest.in_cluster:
            # QEMU's plain forward carries one connection only; a command is run for each.
            relay = shlex.join([tool("nc.openbsd"), "-N", "127.0.0.1", str(control_plane.port)])
            network += f",guestfwd=tcp:{ADDRESS_IN_GUEST}:{PORT_IN_GUEST}-cmd:{relay}"
        kernel: list[str | Path] = ["-kernel", image / "vmlinuz", "-initrd", image / "initrd.img"]
        kernel += ["-append", self.guest.command_line("/dev/vda")]
        self._qemu.start(
            *qemu_command(),
            *("-smp", "2", "-m", "3072", "-nodefaults", "-display", "none"),
            *("-serial", f"file:{self.folder / 'console.log'}"),
            *(() if self.guest.grub else kernel),
            *("-drive", f"file={disk},if=virtio,format=qcow2,cache=unsafe"),
            *("-drive", f"file={seed},if=virtio,format=raw,readonly=on"),
            *("-device", "virtio-rng-pci", "-nic", network),
            outlive_us=outlive_us,
        )

    def wait_for_command(self, command: str) -> None:
        """Try a command in the booting guest until it succeeds."""

        def failure() -> str:
            self._qemu.require_running()
            try:
                run(*self.ssh_command("-o", "ConnectTimeout=4"), command)
            except LabError as error:
                return str(error).splitlines()[-1]
            return ""

        what = f"`{command}` on {self.guest.name} (see {self.folder / 'console.log'})"
        wait_for(failure, 300, until="".__eq__, what=what, interval=1)

    def stop(self) -> None:
        self._qemu.stop()
        for name in ("disk.qcow2", "seed.raw"):
            (self.folder / name).unlink(missing_ok=True)

    @property
    def _qemu(self) -> Daemon:
        return Daemon(self.folder / "qemu.pid")
