"""Runs on a node with cgroup v2. Watches a pod's cgroups until its service answers, and prints JSON.

Usage: watch_start.py POD_UID INTERVAL_S. Times are seconds since boot, as in /proc/uptime.
"""

from __future__ import annotations

import glob
import json
import os
import select
import socket
import sys
import time

PATIENCE_S = 240


def now() -> float:
    return time.clock_gettime(time.CLOCK_BOOTTIME)


def read(path: str) -> str:
    file = os.open(path, os.O_RDONLY)
    try:
        return os.read(file, 4096).decode().strip()
    finally:
        os.close(file)


class Watch:
    def __init__(self, pod_uid: str) -> None:
        self._pattern = f"/sys/fs/cgroup/kubepods*/*burstable*/*pod{pod_uid.replace('-', '[-_]')}*"
        self._cgroups: list[str] = []
        self.looks: list[tuple[float, dict[str, str]]] = []

    def look(self) -> None:
        # The pod, its sandbox and its container. Searching costs an emulated node much more than reading.
        if len(self._cgroups) < 3:
            self._cgroups = glob.glob(f"{self._pattern}/cpu.max") + glob.glob(f"{self._pattern}/*/cpu.max")
        self.looks.append((now(), {os.path.dirname(file): read(file) for file in self._cgroups}))
        if now() > self.looks[0][0] + PATIENCE_S:
            sys.exit(f"no answer within {PATIENCE_S} s")


def main(pod_uid: str, interval_s: float) -> None:
    watch = Watch(pod_uid)
    watch.look()
    while (client := socket.socket()).connect_ex(("127.0.0.1", 8080)):
        client.close()
        time.sleep(interval_s)
        watch.look()
    # The port opens well before the service can answer, so the interval does not add to the time.
    client.sendall(b"GET /report HTTP/1.0\r\n\r\n")
    while not select.select([client], [], [], interval_s)[0]:
        watch.look()
    answered = now()
    watch.look()
    stats = {cgroup: read(f"{cgroup}/cpu.stat") for cgroup in watch.looks[-1][1]}
    answer = client.makefile().read()
    print(json.dumps({"answered": answered, "answer": answer, "looks": watch.looks, "stats": stats}))


if __name__ == "__main__":
    main(sys.argv[1], float(sys.argv[2]))
