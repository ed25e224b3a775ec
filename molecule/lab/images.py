"""Guest disk images, built from Debian's packages."""

from __future__ import annotations

from pathlib import Path

from lab.cache import cached
from lab.commands import as_root, run
from lab.guests import Guest
from lab.paths import FILES

BASE_PACKAGES = (
    "ca-certificates",
    "dbus",
    "git",
    "initramfs-tools",
    "iproute2",
    "linux-image-cloud-amd64",
    "openssh-server",
    "procps",
    "python3",
    "systemd-sysv",
    "udev",
    "zstd",
)
NODE_PACKAGES = ("containerd", "containernetworking-plugins", "iptables")


def guest_image(guest: Guest) -> Path:
    """A folder with disk.raw, vmlinuz and initrd.img."""
    script = FILES / "build-image.sh"
    packages = [*BASE_PACKAGES, *(NODE_PACKAGES if guest.in_cluster else ()), *guest.runtimes]
    packages += guest.extra_packages
    options = [f"--include={','.join(packages)}", *(f"--aptopt={option}" for option in guest.apt_options)]

    def build(folder: Path) -> None:
        run(*as_root(), "sh", script, folder, guest.name, *options)

    return cached(guest.name, script.read_text() + repr(options), build)
