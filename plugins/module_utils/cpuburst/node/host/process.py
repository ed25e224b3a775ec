"""What /proc tells about one process. A process that is gone, or hidden by our sandbox, tells nothing."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterator
from typing import NamedTuple

from ...util.files import list_dir, read_text
from ...util.paths import NodePaths


class Process(NamedTuple):
    folder: str

    @property
    def name(self) -> str:
        return read_text(self.folder + "/comm")

    @property
    def program(self) -> str:
        """Its name, or its parent's if that has started itself again through /proc/self/exe."""
        return self.parent.name if (name := self.name) == "exe" else name

    @property
    def arguments(self) -> list[str]:
        return read_text(self.folder + "/cmdline").split("\0")

    @property
    def binary(self) -> str:
        return _link(self.folder + "/exe")

    @property
    def parent(self) -> Process:
        found = re.search(r"^PPid:\s+([0-9]+)", read_text(self.folder + "/status"), re.M)
        return Process(f"{os.path.dirname(self.folder)}/{found[1] if found else 0}")

    def open_files(self) -> set[str]:
        """With its working directory."""
        # Its descriptors are many, and are hidden from us whenever its binary is.
        names = ["cwd", *(f"fd/{number}" for number in list_dir(self.folder + "/fd"))] if self.binary else []
        return {_link(f"{self.folder}/{name}") for name in names}

    def socket_paths(self) -> list[str]:
        """The paths to which its Unix sockets were bound."""
        held = self.open_files()
        if not held:
            return []
        rows = (line.split(None, 7) for line in read_text(self.folder + "/net/unix").split("\n"))
        return [row[7] for row in rows if len(row) == 8 and f"socket:[{row[6]}]" in held]

    @property
    def is_the_nodes_own(self) -> bool:
        """Anyone may give a process any name. The node's run as root, in no pod and in our PID namespace."""
        is_outsider = re.search(
            r"^(Uid:\s+[1-9]|NSpid:\s+[0-9]+[ \t]+[0-9])", read_text(self.folder + "/status"), re.M
        )
        return not is_outsider and "kubepods" not in read_text(self.folder + "/cgroup")


def processes_named(paths: NodePaths, names: Collection[str]) -> Iterator[Process]:
    proc = paths.at("/proc")
    processes = (Process(f"{proc}/{pid}") for pid in sorted(filter(str.isdigit, list_dir(proc)), key=int))
    return (one for one in processes if one.name in names)


def _link(path: str) -> str:
    try:
        return os.readlink(path)
    except OSError:
        return ""
