"""How old a container is and which language runtime it runs, from its processes in /proc.

Command lines, environments and memory can hold secrets, and are never read. Nothing that a tenant has named
leaves this file: the answer is a number and one of a few fixed words.
"""

from __future__ import annotations

import contextlib
import itertools
import os
import re
import struct
import threading
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ...util.files import read_text
from ...util.paths import NodePaths

_MOST_PROCESSES, _MOST_THREADS = 32, 128
_PROGRAM_TIMEOUT_S = 0.5
_BY_PROGRAM = {"java": "jvm", "dotnet": "dotnet", "node": "nodejs", "nodejs": "nodejs"}
# For a launcher with a name of its own. A thread has its program's name until it takes another.
_BY_THREAD = _BY_PROGRAM | {
    "VM Thread": "jvm",
    ".NET Finalizer": "dotnet",
    "V8Worker": "nodejs",
    "node-V8Worker": "nodejs",
}
# These go on reading their quota after their start, so `lend_by: auto` never raises it.
SIZING_THEMSELVES = frozenset(_BY_THREAD.values())

_ELF_64_LITTLE_ENDIAN = b"\x7fELF\x02\x01"
# Where the table of sections is, how many there are, and which of them holds their names.
_HEADER = struct.Struct("<40xQ12xHH")
# Where a section's name is, where the section is, and its size.
_SECTION = struct.Struct("<I20xQQ24x")
_MOST_SECTIONS, _MOST_BYTES = 256, 256 << 10


class Processes(NamedTuple):
    age_s: float | None = None  # Of the oldest.
    language: str | None = None  # Of the one that has used most CPU, so not of a shell or an init.


class _Process(NamedTuple):
    used_ticks: int
    started_tick: int
    folder: str


class ProcessReader:
    def __init__(self, paths: NodePaths) -> None:
        self._paths = paths
        self._reading: threading.Thread | None = None

    def describe(self, cgroup_folders: Iterable[str]) -> Processes:
        pids = (pid for folder in cgroup_folders for pid in _pids(folder))
        found = [each for pid in itertools.islice(pids, _MOST_PROCESSES) if (each := self._process(pid))]
        uptime = read_text(self._paths.at("/proc/uptime")).split()
        if not found or not uptime:
            return Processes()
        started_s = min(each.started_tick for each in found) / os.sysconf("SC_CLK_TCK")
        busiest = max(found).folder
        language = _by_name(busiest) or self._by_program(busiest)
        return Processes(max(float(uptime[0]) - started_s, 0), language)

    def _process(self, pid: str) -> _Process | None:
        folder = self._paths.at(f"/proc/{pid}")
        # The name, in brackets, can hold anything.
        fields = read_text(folder + "/stat").rpartition(")")[2].split()
        return _Process(int(fields[11]) + int(fields[12]), int(fields[19]), folder) if fields else None

    def _by_program(self, folder: str) -> str | None:
        """In a thread, and one at a time: the file can lie on a mount that never answers."""
        if self._reading and self._reading.is_alive():
            return None
        answer: list[str | None] = [None]

        def read() -> None:
            with contextlib.suppress(OSError), open(folder + "/exe", "rb", buffering=0) as program:
                answer[0] = go_language(program.fileno())

        self._reading = threading.Thread(target=read, daemon=True)
        self._reading.start()
        self._reading.join(_PROGRAM_TIMEOUT_S)
        return answer[0]


def _pids(cgroup_folder: str) -> list[str]:
    try:
        with open(cgroup_folder + "/cgroup.procs", encoding="ascii") as file:
            return [line.strip() for line in itertools.islice(file, _MOST_PROCESSES)]
    except OSError:
        return []


def _by_name(folder: str) -> str | None:
    try:
        program = os.path.basename(os.readlink(folder + "/exe"))
    except OSError:
        # That link takes CAP_SYS_PTRACE, which the names of processes and threads do not.
        program = read_text(folder + "/comm")
    if program in _BY_PROGRAM:
        return _BY_PROGRAM[program]
    return next(filter(None, map(_BY_THREAD.get, _thread_names(folder))), None)


def _thread_names(folder: str) -> Iterator[str]:
    with contextlib.suppress(OSError), os.scandir(folder + "/task") as threads:
        for thread in itertools.islice(threads, _MOST_THREADS):
            yield read_text(thread.path + "/comm")


def sizes_itself(paths: NodePaths, cgroup_folders: Iterable[str]) -> bool:
    """Whether a container runs one of SIZING_THEMSELVES. It reads names alone, which never makes us wait."""
    pids = (pid for folder in cgroup_folders for pid in _pids(folder))
    names = (name for pid in pids for name in _thread_names(paths.at(f"/proc/{pid}")))
    return any(name in _BY_THREAD for name in itertools.islice(names, 2 * _MOST_THREADS))


def go_language(descriptor: int) -> str | None:
    """By what sets its number of threads: `go-automaxprocs`, `go-1.25` for the quota, or `go` for neither."""
    info = _section(descriptor, b".go.buildinfo\0")
    if not info.startswith(b"\xff Go buildinf:"):
        return None
    if b"\ndep\tgo.uber.org/automaxprocs\t" in info:
        return "go-automaxprocs"
    # From Go 1.18 the version follows a header of 32 bytes. An older go.mod switches the new behaviour off.
    version = re.search(rb"go1\.([0-9]{1,3})", info[32:64])
    return "go-1.25" if version and int(version[1]) >= 25 and b"containermaxprocs=0" not in info else "go"


def _section(descriptor: int, name: bytes) -> bytes:
    """The file is a tenant's, so every size in it is bounded."""

    def read(offset: int, size: int) -> bytes:
        return os.pread(descriptor, min(size, _MOST_BYTES), offset)

    header = read(0, _HEADER.size)
    if not header.startswith(_ELF_64_LITTLE_ENDIAN):
        return b""
    try:
        table, count, names_index = _HEADER.unpack(header)
        sections = list(_SECTION.iter_unpack(read(table, min(count, _MOST_SECTIONS) * _SECTION.size)))
        names = read(*sections[names_index][1:])
        return next((read(offset, size) for at, offset, size in sections if names.startswith(name, at)), b"")
    except (struct.error, IndexError, OverflowError, OSError):
        return b""
