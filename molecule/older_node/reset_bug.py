"""Runs on the guest and plays the reset bug: whoever writes a cgroup's quota, its burst is divided by 1000.

Usage: reset_bug.py LOG CGROUP...
"""

import ctypes
import os
import struct
import sys
from pathlib import Path

IN_MODIFY = 2
EVENT = struct.Struct("iIII")


def main(log: str, *cgroups: str) -> None:
    libc = ctypes.CDLL(None)
    events = libc.inotify_init()
    watched = {
        libc.inotify_add_watch(events, f"{path}/cpu.max".encode(), IN_MODIFY): path for path in cgroups
    }
    with Path(log).open("w", buffering=1) as resets:
        while True:
            cgroup = watched[EVENT.unpack(os.read(events, EVENT.size))[0]]
            burst = Path(cgroup, "cpu.max.burst")
            burst.write_text(str(int(burst.read_text()) // 1000))
            print(cgroup, file=resets)


if __name__ == "__main__":
    main(*sys.argv[1:])
