"""Runs on a guest with cgroup v2. Times top-ups beside few and many cgroups of its own, and prints JSON.

Usage: top_up_stopwatch.py ROUNDS WRITES CGROUPS...
"""

from __future__ import annotations

import json
import os
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

ROOT = Path("/sys/fs/cgroup")
BURST = b"50000"


@contextmanager
def pods(count: int) -> Iterator[list[Path]]:
    """Two cgroups each, with a limit of 500m and no process. Yields their burst files."""
    with ExitStack() as removals:
        files = []
        for number in range(count):
            pod = ROOT / f"lab-top-up-{number}"
            for cgroup in (pod, pod / "container"):
                cgroup.mkdir()
                removals.callback(cgroup.rmdir)
                (cgroup / "cgroup.subtree_control").write_text("+cpu")
                (cgroup / "cpu.max").write_text("50000 100000")
                files.append(cgroup / "cpu.max.burst")
                files[-1].write_bytes(BURST)
        yield files


def cpu_us_of_a_write(path: Path, writes: int) -> float:
    with path.open("wb", buffering=0) as file:
        began = time.thread_time()
        for _write in range(writes):
            os.pwrite(file.fileno(), BURST, 0)
        return 1e6 * (time.thread_time() - began) / writes


def main(rounds: int, writes: int, *sizes: int) -> None:
    others = len(list(ROOT.rglob("cpu.max")))
    samples: dict[str, list[float]] = {name: [] for name in ("dev_null", *map(str, sizes))}
    for _round in range(rounds):
        samples["dev_null"].append(cpu_us_of_a_write(Path(os.devnull), writes))
        for size in sizes:
            with pods(size // 2) as files:
                # The kernel lets go of removed cgroups in the background.
                time.sleep(0.5)
                samples[str(size)].append(cpu_us_of_a_write(files[-1], writes))
    print(json.dumps({"other_cgroups": others, "cpu_us": samples}))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
