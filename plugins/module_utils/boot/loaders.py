"""The kernel argument that chooses the cgroup hierarchy, and two ways to set it: GRUB drop-in and grubby."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod

from ..cpuburst.util.files import remove, write_atomically
from .system import BootRefusal, System

KEY = "systemd.unified_cgroup_hierarchy"
UNIFIED = f"{KEY}=1"

_TRUE = ("1", "yes", "y", "true", "t", "on")

GRUB_CONFIG = "/boot/grub/grub.cfg"
# Read last, as cloud images' drop-ins overwrite these variables.
DROP_IN = "/etc/default/grub.d/zz-cpuburst-cgroup-v2.cfg"
DROP_IN_TEXT = f"""\
# Written by the Ansible role cpuburst.node.cgroup_v2.
# systemd takes the last value. Normal entries end with the second variable, recovery entries with the first.
GRUB_CMDLINE_LINUX="$GRUB_CMDLINE_LINUX {UNIFIED}"
GRUB_CMDLINE_LINUX_DEFAULT="$GRUB_CMDLINE_LINUX_DEFAULT {UNIFIED}"
"""
ALL = "ALL"


def deciding_word(command_line: str) -> str | None:
    """As systemd reads it: the last one wins, and "-" stands for "_"."""
    words = command_line.replace('"', "").replace("'", "").split()
    found = [word for word in words if word.partition("=")[0].replace("-", "_") == KEY]
    return found[-1] if found else None


def asks_for_v2(command_line: str) -> bool | None:
    """None leaves the choice to systemd's default."""
    word = deciding_word(command_line)
    if word is None:
        return None
    _key, has_value, value = word.partition("=")
    return not has_value or value.lower() in _TRUE


class Loader(ABC):
    name: str

    def __init__(self, system: System) -> None:
        self._system = system

    @abstractmethod
    def command_lines(self) -> list[str]:
        """Of this system's boot entries."""

    @abstractmethod
    def originals(self) -> dict[str, str | None]:
        """What `restore` will need."""

    @abstractmethod
    def choose_v2(self) -> None:
        """For every kernel, and for those installed later."""

    @abstractmethod
    def restore(self, originals: dict[str, str | None]) -> None:
        """Works after a `choose_v2` or a `restore` that was cut short."""

    def boots_v2(self) -> bool:
        lines = self.command_lines()
        return bool(lines) and all(map(asks_for_v2, lines))


class GrubDropIn(Loader):
    name = "grub.d"

    def command_lines(self) -> list[str]:
        # Other sections hold memory tests and other systems.
        sections = re.findall(
            r"^### BEGIN /etc/grub\.d/10_linux\w* ###$(.*?)^### END ",
            self._system.read(GRUB_CONFIG),
            re.MULTILINE | re.DOTALL,
        )
        return re.findall(r"^[ \t]*linux(?:efi|16)?[ \t]+\S+(.*)$", "\n".join(sections), re.MULTILINE)

    def originals(self) -> dict[str, str | None]:
        return {}

    def choose_v2(self) -> None:
        write_atomically(self._system.paths.at(DROP_IN), DROP_IN_TEXT.encode(), 0o644)
        self._system.run("update-grub")

    def restore(self, originals: dict[str, str | None]) -> None:
        remove(self._system.paths.at(DROP_IN))
        self._system.run("update-grub")


class Grubby(Loader):
    name = "grubby"

    def command_lines(self) -> list[str]:
        return [arguments for _kernel, arguments in self._entries()]

    def originals(self) -> dict[str, str | None]:
        """grubby overwrites the old value. The default kernel's stands for kernels installed later."""
        words = {kernel: deciding_word(arguments) for kernel, arguments in self._entries()}
        return {ALL: words.get(self._system.run("grubby", "--default-kernel").strip()), **words}

    def choose_v2(self) -> None:
        self._set(ALL, UNIFIED)

    def restore(self, originals: dict[str, str | None]) -> None:
        self._set(ALL, originals[ALL])
        for kernel, _arguments in self._entries():
            if originals.get(kernel, originals[ALL]) != originals[ALL]:
                self._set(kernel, originals[kernel])

    def _set(self, kernel: str, word: str | None) -> None:
        self._system.run("grubby", f"--update-kernel={kernel}", f"--remove-args={KEY}")
        if word:
            self._system.run("grubby", f"--update-kernel={kernel}", f"--args={word}")

    def _entries(self) -> list[tuple[str, str]]:
        entries = []
        for block in re.split(r"^index=.*$", self._system.run("grubby", f"--info={ALL}"), flags=re.MULTILINE):
            fields = dict(re.findall(r'^(kernel|args)="?(.*?)"?$', block, re.MULTILINE))
            if "kernel" in fields:
                entries.append((fields["kernel"], fields.get("args", "")))
        return entries


LOADERS: dict[str, type[Loader]] = {GrubDropIn.name: GrubDropIn, Grubby.name: Grubby}


def find_loader(system: System) -> Loader:
    remedy = f"Add {UNIFIED} to the kernel's command line by the platform's own means."
    # GRUB adds this word. A machine can have GRUB installed and still be booted by something else.
    if "BOOT_IMAGE=" not in system.read("/proc/cmdline"):
        raise BootRefusal("unknown-boot-loader", f"GRUB did not start the running kernel. {remedy}")
    loader: Loader
    if system.find("update-grub") and system.exists(GRUB_CONFIG):
        loader = GrubDropIn(system)
    elif system.find("grubby"):
        loader = Grubby(system)
    else:
        raise BootRefusal(
            "unknown-boot-loader", f"There is no grubby, and no update-grub with {GRUB_CONFIG}. {remedy}"
        )
    if not loader.command_lines():
        raise BootRefusal("unknown-boot-loader", f"{loader.name} has no boot entry for this system. {remedy}")
    return loader
