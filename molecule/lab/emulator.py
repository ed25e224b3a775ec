"""The QEMU that runs guests."""

from __future__ import annotations

import os
import re
from pathlib import Path

from lab.cache import cached
from lab.commands import as_root, run

_UNPACK = (
    "mmdebstrap",
    "--mode=root",
    "--variant=extract",
    "--architectures=amd64",
    "--keyring=/usr/share/keyrings/debian-archive-keyring.gpg",
    "--include=qemu-system-x86",
    "trixie",
)


def qemu_command() -> list[str | Path]:
    has_hardware = re.search(r"\b(vmx|svm)\b", Path("/proc/cpuinfo").read_text())
    if has_hardware and os.access("/dev/kvm", os.R_OK | os.W_OK):
        return ["qemu-system-x86_64", "-accel", "kvm", "-cpu", "host"]
    # Under the emulation of Debian 12's QEMU 7.2, guests panic or hang now and then when their kernel
    # patches its own code, as pods make it do. So trixie's QEMU is unpacked, with its libraries.
    usr = cached("qemu", repr(_UNPACK), _unpack) / "root/usr"
    libraries = usr / "lib/x86_64-linux-gnu"
    return [
        *(libraries / "ld-linux-x86-64.so.2", "--library-path", libraries, usr / "bin/qemu-system-x86_64"),
        *("-L", usr / "share/qemu", "-L", usr / "share/seabios"),
        *("-accel", "tcg,thread=multi,tb-size=1024", "-cpu", "qemu64"),
    ]


def _unpack(folder: Path) -> None:
    run(*as_root(), *_UNPACK, folder / "root", "deb http://deb.debian.org/debian trixie main")
    run(*as_root(), "chown", "--recursive", "--no-dereference", f"--reference={folder}", folder)
