"""Runs the rivals' loops until it is stopped."""

from __future__ import annotations

import argparse
import itertools
import time
from pathlib import Path

from benchmarks.rivals import home_made, koordinator
from benchmarks.rivals.cgroup import busy_and_total


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--home-made", metavar="POD_CGROUP", type=Path, nargs="*", default=[])
    parser.add_argument("--koordinator", metavar="CONTAINER_CGROUP", type=Path, nargs="*", default=[])
    options = parser.parse_args()
    models = [koordinator.KoordinatorModel(container) for container in options.koordinator]
    began = time.monotonic()
    for second in itertools.count():
        time.sleep(max(began + second - time.monotonic(), 0))
        if second % home_made.INTERVAL_S == 0:
            for pod in options.home_made:
                home_made.give_burst(pod)
        if second % koordinator.INTERVAL_S == 0:
            for model in models:
                model.tick(*busy_and_total(Path("/proc/stat").read_text()))


if __name__ == "__main__":
    main()
