"""The helper, run inside the test's process against a FakeNode, on a fake clock and with faults to order."""

import collections
import contextlib
import errno
import gc
import os
import time
from unittest import mock

from cpuburst.agent.service import Agent
from cpuburst.node import policy_store
from cpuburst.node.cgroup import polling
from cpuburst.node.cgroup.controller import CpuController
from cpuburst.node.observer import Observer
from cpuburst.node.runtime import nri
from cpuburst.node.settings import load_settings
from cpuburst.policy.pods import Pod
from cpuburst.reconcile import passes, reconciler, record, undo, wording
from cpuburst.reconcile.events import Release
from cpuburst.reconcile.inputs import from_nri
from cpuburst.report.status import node_report
from cpuburst.util.files import take_lock
from cpuburst.util.paths import NodePaths

from .node import FakeNode

_KINDS = {
    "StartContainer": nri.START,
    "UpdateContainer": nri.UPDATE,
    "PostUpdateContainer": nri.POST_UPDATE,
    "StopContainer": nri.STOP,
}
TICK_S = 0.1


class Killed(BaseException):
    """The process ends here, with no chance to tidy up."""


def wait_until(condition):
    """For what another thread or process does. Only a broken test reaches the deadline."""
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def _fail(code, path=None):
    raise OSError(code, os.strerror(code), path)


class Rig(FakeNode):
    def __init__(self, **options):
        super().__init__(**options)
        self.paths = NodePaths(str(self.root))
        self.now = 1000.0
        # The helper's writes to cgroups, as (cgroup, file, text).
        self.writes = []
        # Called with the cgroup, or the file's path, before each write of the helper's.
        self.before_write = lambda target: None
        self.disk_is_full = False
        self.agent = None
        # Cores that containers try to use, by container id, and cores that the rest of the node uses.
        self.demand, self.other_load = {}, 0
        self.used_us = collections.Counter()
        self._exits = contextlib.ExitStack()

    def __enter__(self):
        write_file = record.write_atomically

        def write_cgroup(controller, cgroup, name, text):
            self.before_write(cgroup)
            if not self.kernel.exists(cgroup):
                _fail(errno.ENOENT)
            self.kernel.write(cgroup, name, text)
            self.writes.append((cgroup, name, text))

        def write_state(path, *content):
            self.before_write(path)
            if self.disk_is_full:
                _fail(errno.ENOSPC, path)
            write_file(path, *content)

        def read_open_file(descriptor, *extent):
            # Unlike a plain file, a removed cgroup's cannot be read through an open descriptor.
            return os.pread(descriptor, *extent) if os.fstat(descriptor).st_nlink else _fail(errno.ENODEV)

        def write_open_file(descriptor, data, _offset):
            path = os.path.relpath(os.readlink(f"/proc/self/fd/{descriptor}"), self.kernel.mount)
            write_cgroup(None, *os.path.split(path), data.decode().strip())

        for patch in (
            mock.patch.object(CpuController, "_write", write_cgroup),
            mock.patch.object(polling, "pread", read_open_file),
            mock.patch.object(polling, "pwrite", write_open_file),
            mock.patch.object(record, "write_atomically", write_state),
            mock.patch.object(policy_store, "write_atomically", write_state),
            mock.patch.object(os, "fsync", lambda descriptor: None),
            # It would walk all of pytest's objects.
            mock.patch.object(gc, "collect"),
        ):
            self._exits.enter_context(patch)
        return super().__enter__()

    def __exit__(self, *exception):
        self.kill_agent()
        self._exits.close()
        super().__exit__(*exception)

    def process(self):
        """The helper as a new process sees the node."""
        return reconciler.Reconciler(Observer(self.paths, load_settings(self.paths), clock=lambda: self.now))

    def apply(self):
        return passes.apply(self.process())

    def disable(self):
        return wording.failures(undo.disable(self.process()))

    def enable(self):
        undo.enable(self.paths)

    def release(self):
        return wording.failures(undo.release(self.process()))

    def status(self):
        return node_report(self.process())

    def row(self, container):
        return next(row for row in self.status()["containers"] if row["container_id"] == container.id)

    def lose_record(self):
        os.unlink(self.paths.record)

    def bursts(self, pod):
        """Of the pod, then of each running container."""
        return [self.burst(owner) for owner in (pod, *pod.running)]

    def quotas(self, pod):
        return [self.quota(owner) for owner in (pod, *pod.running)]

    def once_before_write(self, target, action):
        def hook(written):
            if written == target:
                self.before_write = lambda target: None
                action()

        self.before_write = hook

    @contextlib.contextmanager
    def lock_held(self):
        """By a frozen process. Waits for it run out at once."""
        descriptor = take_lock(self.paths.lock, 60)
        try:
            with mock.patch.object(reconciler, "take_lock", lambda path, wait_s: take_lock(path, 0)):
                yield
        finally:
            os.close(descriptor)

    def start_agent(self, nri=False):
        self.agent = RiggedAgent(self.process(), nri)
        if nri:
            self.on_event = self.agent.on_event
        self.agent.tick()

    def kill_agent(self):
        if self.agent:
            self.agent.kill()
        self.agent, self.on_event = None, lambda *event: None

    def run(self, seconds, steps=1):
        """Lets time pass, in so many steps a period: the workloads run, and then the agent ticks."""
        for _ in range(round(seconds / TICK_S)):
            self.kernel.drawn.clear()
            for steps_left in reversed(range(steps)):
                self.now += TICK_S / steps
                used = sum(self._run_step(pod, steps, not steps_left) for pod in self.pods) * steps / 100_000
                self.account_cpu(TICK_S / steps, min(used + self.other_load, self.cpus))
                if self.agent:
                    self.agent.tick()

    def sleep(self, seconds):
        """Lets time pass with nothing running. The agent wakes only when it has asked to."""
        until = self.now + seconds
        while self.agent.wake_at <= until:
            self.now = max(self.now, self.agent.wake_at)
            self.agent.tick()
        self.now = until

    def cpus_used(self, seconds, *containers, steps=5):
        """Runs for so long, and gives what each container has used."""
        before = [self.used_us[container.id] for container in containers]
        self.run(seconds, steps)
        return [(self.used_us[each.id] - old) / 1e6 / seconds for each, old in zip(containers, before)]

    def _run_step(self, pod, steps, ends_period):
        total, drawn = 0, self.kernel.drawn
        for container in pod.running:
            if wanted := round(self.demand.get(container.id, 0) * 100_000 / steps):
                levels = [level for level in (pod.cgroup, *container.cgroups) if self.kernel.quota(level)]
                used = max(
                    min([wanted, *(self.kernel.quota(each) - drawn.get(each, 0) for each in levels)]), 0
                )
                drawn.update({level: drawn.get(level, 0) + used for level in levels})
                for cgroup in container.cgroups:
                    self.kernel.account(cgroup, used, ends_period and used < wanted, ends_period)
                self.used_us[container.id] += used
                total += used
        if total:
            self.kernel.account(pod.cgroup, total, ends_period=ends_period)
        return total


def handle_nri(reconciler, message):
    if (event := from_nri(reconciler, message)) is not None:
        reconciler.handle(event, 0)


class RiggedAgent(Agent):
    """The real agent, whose turns, messages and background work a test runs in its own thread."""

    def __init__(self, reconciler, nri):
        self._lock = take_lock(reconciler.observer.paths.agent_lock, 0)
        super().__init__(reconciler)
        self.nri.state = "connected" if nri else "off"
        self.wake_at, self.is_runtime_slow = 0, False
        reconciler.handle(Release())

    def kill(self):
        os.close(self._lock)
        self.loop._reader.close_files()

    def tick(self):
        """Until nothing is left to do at this moment."""
        self.wake_at = self.turn()
        while not (self.background.empty() or self.is_runtime_slow):
            self.background.get()()
            self.deliver()
        self.deliver()

    def deliver(self):
        while self.loop.receive(0):
            self.wake_at = self.turn()

    def on_event(self, name, pod, container, quota):
        seen = Pod(pod.uid, pod.namespace, pod.name, pod.labels, pod.annotations, pod.runtime_handler)
        quota = quota if name == "UpdateContainer" else container.quota_us
        self.loop.on_nri(nri.Event(_KINDS[name], seen, container.id, container.name, quota), 0)
        while self.loop.receive(0):
            pass
