"""One guest in QEMU, and the way in by SSH."""

from __future__ import annotations

import json
import re
import shlex
import shutil
from dataclasses import dataclass
from pathlib import Path

from lab import cloud_init, paths
from lab.commands import run, tool
from lab.control_plane import ADDRESS_IN_GUEST, PORT_IN_GUEST, ControlPlane
from lab.daemons import Daemon, free_port
from lab.emulator import qemu_command
from lab.errors import LabError
from lab.guests import Guest
from lab.images import guest_image
from lab.seed import write_seed
from lab.waiting import wait_for

# Cloud images come nearly full, and grow into a larger disk.
CLOUD_DISK_BYTES = 20 * 2**30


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
        image = self.guest.image or guest_image(self.guest) / "disk.raw"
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
        _make_overlay(disk, image, CLOUD_DISK_BYTES if self.guest.cloud else 0)
        write_seed(seed, self.guest, key, host_key, control_plane)

        boot: list[str | Path] = []
        if not self.guest.grub:
            boot += ["-kernel", image.parent / "vmlinuz", "-initrd", image.parent / "initrd.img"]
            boot += ["-append", self.guest.command_line("/dev/vda")]
        if self.guest.cloud:
            boot += cloud_init.qemu_options(self.folder / "cloud-init", self.guest, key, host_key)
        self._qemu.start(
            # EL 9 and later refuse to boot on the plain CPU, which is the quickest to emulate.
            *(qemu_command("max") if self.guest.image else qemu_command()),
            *("-smp", "2", "-m", "3072", "-nodefaults", "-display", "none"),
            *("-serial", f"file:{self.folder / 'console.log'}"),
            *("-drive", f"file={disk},if=virtio,format=qcow2,cache=unsafe"),
            *("-drive", f"file={seed},if=virtio,format=raw,readonly=on"),
            *boot,
            *("-device", "virtio-rng-pci", "-nic", self._network(control_plane)),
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

    def forwarded_kubeconfig(self, path: str) -> str:
        """A kubeconfig from the guest's own cluster, pointed at the port that reaches it from here."""
        self.wait_for_command(f"test -s {path}")
        server = f"server: https://127.0.0.1:{(self.folder / 'api-port').read_text()}"
        return re.sub(r"server: \S+", server, run(*self.ssh_command(), f"cat {path}"))

    def stop(self) -> None:
        self._qemu.stop()
        for name in ("disk.qcow2", "seed.raw"):
            (self.folder / name).unlink(missing_ok=True)

    def _network(self, control_plane: ControlPlane) -> str:
        """Closed but for SSH, and for the API server, which is outside the guest or inside it."""
        network = f"user,model=virtio-net-pci,restrict=on,ipv6=off,hostfwd=tcp:127.0.0.1:{self.ssh_port}-:22"
        if self.guest.platform:
            (self.folder / "api-port").write_text(str(api_port := free_port()))
            network += f",hostfwd=tcp:127.0.0.1:{api_port}-:{PORT_IN_GUEST}"
        elif self.guest.in_cluster:
            # QEMU's plain forward carries one connection only; a command is run for each.
            relay = shlex.join([tool("nc.openbsd"), "-N", "127.0.0.1", str(control_plane.port)])
            network += f",guestfwd=tcp:{ADDRESS_IN_GUEST}:{PORT_IN_GUEST}-cmd:{relay}"
        return network

    @property
    def _qemu(self) -> Daemon:
        return Daemon(self.folder / "qemu.pid")


def _make_overlay(disk: Path, image: Path, least_bytes: int) -> None:
    """The image is never written."""
    info = json.loads(run("qemu-img", "info", "--output=json", image))
    size = max(info["virtual-size"], least_bytes)
    run("qemu-img", "create", "-q", "-f", "qcow2", "-F", info["format"], "-b", image, disk, str(size))
