"""The QEMU that runs guests."""

from __future__ import annotations

import os
import re
from pathlib import Path

from lab.binaries import unpack
from lab.cache import cached

_PACKAGE = ("trixie", "qemu-system-x86")


def qemu_command(emulated_cpu: str = "qemu64") -> list[str | Path]:
    has_hardware = re.search(r"\b(vmx|svm)\b", Path("/proc/cpuinfo").read_text())
    if has_hardware and os.access("/dev/kvm", os.R_OK | os.W_OK):
        return ["qemu-system-x86_64", "-accel", "kvm", "-cpu", "host"]
    # Under the emulation of Debian 12's QEMU 7.2, guests panic or hang now and then when their kernel
    # patches its own code, as pods make it do. So trixie's QEMU is unpacked, with its libraries.
    usr = cached("qemu", repr(_PACKAGE), lambda folder: unpack(*_PACKAGE, folder / "root")) / "root/usr"
    libraries = usr / "lib/x86_64-linux-gnu"
    return [
        *(libraries / "ld-linux-x86-64.so.2", "--library-path", libraries, usr / "bin/qemu-system-x86_64"),
        *("-L", usr / "share/qemu", "-L", usr / "share/seabios"),
        *("-accel", "tcg,thread=multi,tb-size=1024", "-cpu", emulated_cpu),
    ]
