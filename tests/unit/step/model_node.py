"""A kernel, a kubelet and the helper's write loop, all in memory, so that `step` can be run very often."""

import itertools
from dataclasses import dataclass, field

from cpuburst.policy.decide import decide
from cpuburst.policy.pods import Container, Pod
from cpuburst.reconcile import events
from cpuburst.reconcile.model import State
from cpuburst.reconcile.observation import Allocation, Bandwidth, BlindSpot, Observation, Signals
from cpuburst.reconcile.resize import SETTLE_S
from cpuburst.reconcile.state_format import decode_state, encode_state
from cpuburst.reconcile.step import cgroups_to_observe, step


class Kernel:
    """A write returns whether it was accepted."""

    def __init__(self, kind):
        self.kind, self.quota, self.burst = kind, {}, {}

    def create(self, cgroup, quota):
        self.quota[cgroup], self.burst[cgroup] = quota, 0

    def remove(self, cgroup):
        del self.quota[cgroup], self.burst[cgroup]

    def set_burst(self, cgroup, burst):
        if is_accepted := burst <= self.quota[cgroup]:
            self.burst[cgroup] = burst
        return is_accepted

    def set_quota(self, cgroup, quota):
        burst = self.burst[cgroup] // (1000 if self.kind == "reset bug" else 1)
        below = [each for key, each in self.quota.items() if key.startswith(cgroup + "/")]
        above = self.quota.get(cgroup.rpartition("/")[0], quota)
        if is_accepted := burst <= quota and (self.kind != "v1" or max([0, *below]) <= quota <= above):
            self.quota[cgroup], self.burst[cgroup] = quota, burst
        return is_accepted


@dataclass
class ModelPod:
    """Its UID is its cgroup, and a container's cgroup is the container's id."""

    uid: str
    millicores: dict  # By name: what kubelet has allocated.
    period: int
    overhead: int
    running: dict = field(default_factory=dict)  # By name: id.
    given: dict = field(default_factory=dict)  # By id: the limit that the runtime has.

    @property
    def limits(self):
        return {name: milli * self.period // 1000 for name, milli in self.millicores.items()}

    @property
    def quota(self):
        return (sum(self.millicores.values()) + self.overhead) * self.period // 1000


class ModelNode:
    def __init__(self, kernel, nri, allocation_file, period=100_000):
        self.kernel, self.nri, self.allocation_file = Kernel(kernel), nri, allocation_file
        self.period, self.unsaved = period, None
        self.pods, self.exited, self.announced = {}, set(), {}
        self.record, self.policy = encode_state(State({})), None
        self.now, self.disabled, self.agent_is_running = 0.0, False, True
        self._serial = itertools.count()

    # The helper.

    def handle(self, event, dies_after=None):
        """As the reconciler does, but the process may die after so many saves and writes."""
        acts, state = itertools.count(), decode_state(self.record)
        for _attempt in range(4):
            result = step(state, event, self._observe(cgroups_to_observe(state, event)), self.now)
            if next(acts) == dies_after:
                return
            if not self.unsaved:
                self.record = encode_state(result.state)
            state = result.state
            if not result.writes:
                return
            for write in result.writes:
                if next(acts) == dies_after:
                    return
                assert getattr(self.kernel, "set_" + write.field)(write.cgroup, write.new_us), write
            event = events.Wrote({write.pod_uid for write in result.writes}, {}, events.may_raise(event))
        raise AssertionError("the writes never end")

    def listed(self):
        decisions = [self._decided(pod, pod.running) for pod in self.pods.values() if pod.running]
        generation = decode_state(self.record).generation
        return events.Listed(
            None,
            decisions,
            generation,
            set(self.exited),
            {},
            set(self.pods),
            [],
            {},
            dict.fromkeys(self.pods, 0),
        )

    def _decided(self, pod, names):
        containers = [
            Container(name, key, pod.given[key], self.period, cgroups=(key,))
            for name, key in pod.running.items()
            if name in names
        ]
        seen = Pod(
            pod.uid,
            "default",
            pod.uid,
            {},
            {},
            "runc" if pod.overhead else "",
            cgroup=pod.uid,
            containers=tuple(containers),
        )
        return seen, decide(self.policy, seen)

    def _observe(self, cgroups):
        kernel, announced = self.kernel, {}
        live = {
            key: Bandwidth(kernel.quota[key], self.period, kernel.burst[key])
            for key in cgroups & {*kernel.quota}
        }
        for key, (quota, until) in self.announced.items():
            if self.now < until:
                announced.setdefault(key.partition("/")[0], {})[key] = quota
        allocations = {
            uid: Allocation(dict(pod.millicores), None)
            for uid, pod in self.pods.items()
            if self.allocation_file
        }
        blind_spot = BlindSpot(() if self.allocation_file else None, self.nri, kernel.kind == "v1")
        signals = Signals(self.disabled, allocations, announced)
        return Observation(live, {}, signals, self.agent_is_running, self.unsaved, blind_spot)

    def _tell(self, event):
        if self.nri:
            self.handle(event)

    # Kubelet and the runtime.

    def add_pod(self, limits, overhead=0):
        pod = ModelPod(f"pod{next(self._serial)}", limits, self.period, overhead)
        self.pods[pod.uid] = pod
        self.kernel.create(pod.uid, pod.quota)
        for name in limits:
            self.start(pod, name)
        return pod

    def remove_pod(self, pod):
        for name in list(pod.running):
            self.kernel.remove(self.stop(pod, name))
        self.kernel.remove(self.pods.pop(pod.uid).uid)

    def start(self, pod, name):
        key = pod.running[name] = f"{pod.uid}/{name}{next(self._serial)}"
        pod.given[key] = pod.limits[name]
        self.kernel.create(key, pod.limits[name])
        self._tell(events.Started(*self._decided(pod, [name])))

    def stop(self, pod, name):
        """Returns its cgroup, which is still there."""
        key = pod.running.pop(name)
        self.exited.add(key)
        self._tell(events.Stopped(pod.uid, key))
        return key

    def resize(self, pod, name, milli, restarts):
        """Pauses wherever the helper can get in between. No write may be refused once it has had a signal."""
        old_total, pod.millicores[name] = pod.quota, milli
        total, limit = pod.quota, pod.limits[name]
        if self.allocation_file:
            self.handle(events.Check([pod.uid]))
        yield
        if total > old_total:
            self._write_pod_quota(pod, total)
            yield
        if restarts:
            cgroup = self.stop(pod, name)
            yield
            # On v1 a child that lingers would block the pod's quota by itself.
            if self.kernel.kind == "v1":
                self.kernel.remove(cgroup)
        else:
            key = pod.running[name]
            if self.nri:
                self.announced[key] = limit, self.now + SETTLE_S
            self._tell(events.Check([pod.uid]))
            yield
            assert self.kernel.set_quota(key, limit), "a resize was blocked"
            pod.given[key] = limit
            self._tell(events.Resized(pod.uid, key))
            yield
        if total < old_total:
            self._write_pod_quota(pod, total)
        if restarts:
            if cgroup in self.kernel.quota:
                self.kernel.remove(cgroup)
            self.start(pod, name)

    def _write_pod_quota(self, pod, quota):
        assert self.kernel.set_quota(pod.uid, quota), "a resize was blocked"
