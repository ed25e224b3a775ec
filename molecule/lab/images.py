"""Guest disk images, built from Debian's packages."""

from __future__ import annotations

import shlex
from pathlib import Path

from lab import grub
from lab.cache import cached
from lab.commands import as_root, run
from lab.guests import SECURITY_PACKAGES, Guest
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
CLOUD_PACKAGES = ("cloud-init", "ifupdown")


def guest_image(guest: Guest) -> Path:
    """A folder with disk.raw, vmlinuz and initrd.img."""
    script = FILES / "build-image.sh"
    node = [*(NODE_PACKAGES if guest.in_cluster else ()), *guest.runtimes]
    extra = [*guest.extra_packages, *SECURITY_PACKAGES[guest.security]]
    packages = [*BASE_PACKAGES, *(CLOUD_PACKAGES if guest.cloud else node), *extra]
    packages += grub.PACKAGES if guest.grub else ()
    options = [f"--include={','.join(packages)}", *(f"--aptopt={option}" for option in guest.apt_options)]
    recipe = script.read_text() + repr(options)
    if guest.security == "selinux":
        selinux_script = FILES / "set-up-selinux.sh"
        options.append(f'--customize-hook=sh {shlex.quote(str(selinux_script))} "$1"')
        recipe += selinux_script.read_text()
    grub_script, command_line = FILES / "install-grub.sh", guest.command_line(grub.ROOT_DEVICE)

    def build(folder: Path) -> None:
        run(*as_root(), "sh", script, folder, guest.suite, *options)

    def build_with_grub(folder: Path) -> None:
        hook = f'sh {shlex.quote(str(grub_script))} "$1" {shlex.join([str(folder), command_line])}'
        run(*as_root(), "sh", script, folder, guest.suite, *options, f"--customize-hook={hook}")
        grub.make_bootable(folder)

    if guest.grub:
        name = "cloud" if guest.cloud else guest.name
        return cached(name, recipe + grub_script.read_text() + command_line, build_with_grub)
    # Guests that differ only in how they boot share their suite's image.
    return cached(guest.name if extra else guest.suite, recipe, build)
