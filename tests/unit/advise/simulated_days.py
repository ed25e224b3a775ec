"""A node's days in seconds: `python simulated_days.py DAYS PODS` prints the sampler's memory as they pass.

The sampler is unchanged, but reads once a minute. Each trace still gets all its slots.
"""

import contextlib
import json
import sys
import time
from pathlib import Path
from unittest import mock

if __name__ == "__main__":
    sys.path += [str(Path(__file__).parents[1]), str(Path(__file__).parents[3] / "plugins/module_utils")]

from cpuburst.advise import sampler, trace
from cpuburst.node.observer import Observer
from cpuburst.node.settings import Settings
from cpuburst.util.paths import NodePaths
from fakes.node import FakeNode

MINUTE, HOUR, DAY, EPOCH = 60, 3600, 86_400, 1_800_000_000


class Days:
    def __init__(self, fake):
        self.fake = fake
        self.now = 0.0
        self.saved = None
        self.stop_at = float("inf")
        self.millicores = {}  # What each pod uses, by name.
        self._serial = 0

    def add(self, workload, used=24, limit=2000, request=1000, **fields):
        self._serial += 1
        fields.setdefault("labels", {"pod-template-hash": "7c5ddbdf54"})
        pod = self.fake.add_pod(f"{workload}-7c5ddbdf54-{self._serial:05}", {"app": limit}, **fields)
        pod["app"].shares = request * 1024 // 1000
        self.millicores[pod.name] = used
        return pod

    def remove(self, pod):
        self.fake.remove_pod(pod)
        del self.millicores[pod.name]

    def sample(self, seconds, each_minute=lambda now: None, is_on_time=True):
        """As the unit does it: from what was saved, if anything."""
        booted_at = self.now

        def sleep(seconds):
            self.now += seconds
            for pod in self.fake.pods:
                self.fake.kernel.account(pod["app"].cgroup, round(self.millicores[pod.name] * seconds * 1000))
            each_minute(round(self.now))

        def save(report):
            self.saved = json.dumps(report)

        observer = Observer(NodePaths(str(self.fake.root)), Settings(), clock=lambda: self.now - booted_at)
        saving = sampler.Saving(self.saved and json.loads(self.saved), save, lambda: self.now >= self.stop_at)
        late = (
            mock.patch.object(trace, "_LATE_SLOTS", 10 * MINUTE) if is_on_time else contextlib.nullcontext()
        )
        with mock.patch.object(sampler, "_TICK_S", MINUTE), late:
            return sampler.sample_node(
                observer, seconds, sleep=sleep, saving=saving, wall_clock=lambda: EPOCH + self.now
            )


def main(days, count):
    with FakeNode() as fake:
        node = Days(fake)
        pods, jobs = [node.add(f"web{n}") for n in range(count)], []

        def each_minute(now):
            # A rollout each hour, and every five minutes a Job whose name never comes back.
            if now % HOUR == 0:
                index = now // HOUR % count
                node.remove(pods[index])
                pods[index] = node.add(f"web{index}")
            if now % (5 * MINUTE) == 0:
                jobs.append(node.add("job", labels={"job-name": f"job{now}"}))
            elif jobs and now % (5 * MINUTE) == MINUTE:
                node.remove(jobs.pop())
            if now % DAY == 0:
                status = dict(line.split(":") for line in Path("/proc/self/status").read_text().splitlines())
                print(
                    f"day {now // DAY}: RSS {status['VmRSS'].strip()}, file {len(node.saved)} bytes",
                    flush=True,
                )

        report = node.sample(days * DAY, each_minute)
    print(f"{len(report['containers'])} rows, {report['warnings']}, {time.process_time():.0f} CPU seconds")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
