"""Seeded histories of churn, resizes, load, policy changes and crashes."""

import contextlib
import random

import pytest
from cpuburst.util.errors import CpuburstError

# Each rule with the share of its limit that containers a and b get.
POLICIES = [
    ([], 0, 0),
    ([{}], 1, 1),
    ([{"burst": "50%", "max_quota": "200%", "lend_by": "raise"}], 0.5, 0.5),
    ([{"max_quota": "300%", "lend_by": "raise"}], 1, 1),
    ([{"match": {"containers": "a"}, "max_quota": "300%"}], 1, 0),
    ([{"match": {"containers": "a"}, "burst": 0, "max_quota": "300%"}, {"max_quota": "150%"}], 0, 1),
]
LIMITS = [50, 125, 200, 400, 800, 1200]


class History:
    def __init__(self, rig, chance, nri):
        self.rig, self.chance, self.nri = rig, chance, nri
        self.change_policy()
        rig.start_agent(nri)
        self.add_pod()

    def step(self):
        steps = [self.add_pod, self.remove_pod, self.restart, self.change_policy, self.crash, self.switch]
        steps += [self.resize, self.load, self.wait] * 2 + [self.rig.apply, self.rewrite_quota]
        self.chance.choice(steps)()

    def any_pod(self):
        return self.chance.choice(self.rig.pods)

    def add_pod(self):
        if len(self.rig.pods) < 3:
            limits = {name: self.chance.choice(LIMITS) for name in "ab"}
            self.rig.add_pod(f"pod-{self.chance.random()}", limits)
            self.rig.apply()

    def remove_pod(self):
        if len(self.rig.pods) > 1:
            self.rig.remove_pod(self.any_pod())

    def restart(self):
        pod, name = self.any_pod(), self.chance.choice("ab")
        self.rig.stop(pod, name)
        self.rig.run(self.chance.choice([0, 0.3]))
        self.rig.start(pod, name)
        self.rig.apply()

    def change_policy(self):
        rules, *self.shares = self.chance.choice(POLICIES)
        self.rig.set_policy(*rules)

    def crash(self):
        self.rig.kill_agent()
        self.rig.release()
        assert all(self.rig.quotas(pod) == limits_of(pod) for pod in self.rig.pods)
        self.rig.start_agent(self.nri)

    def switch(self):
        self.check_undo()
        self.rig.enable()
        self.rig.apply()

    def resize(self):
        rig, pod = self.rig, self.any_pod()
        names = self.chance.choice(["a", "b", "ab"])
        with self.passes_between_events():
            done = rig.resize(pod, **{name: self.chance.choice(LIMITS) for name in names})
        if self.nri:
            assert done
        else:
            rig.run(0.1)
            assert rig.actuate(pod)
        rig.run(0.1)

    @contextlib.contextmanager
    def passes_between_events(self):
        on_event = self.rig.on_event

        def disturbed(*event):
            on_event(*event)
            if self.chance.random() < 0.3:
                with contextlib.suppress(CpuburstError):
                    self.rig.apply()

        self.rig.on_event = disturbed
        yield
        self.rig.on_event = on_event

    def rewrite_quota(self):
        """As `runc update` does for a change of memory."""
        container = self.chance.choice(self.any_pod().running)
        self.rig.kernel.set_quota(container.cgroup, container.quota_us)

    def load(self):
        for container in self.any_pod().running:
            self.rig.demand[container.id] = self.chance.choice([0, 2, 2])
        self.rig.other_load = self.chance.choice([0, 0, 0, 14])
        self.rig.run(1.5)

    def wait(self):
        self.rig.now += self.chance.choice([0, 11])
        self.rig.run(0.3)

    def check_bounds(self):
        for pod in self.rig.pods:
            for quota, burst, limit in zip(self.rig.quotas(pod), self.rig.bursts(pod), limits_of(pod)):
                assert burst <= limit <= quota <= 3 * limit

    def check_settled(self):
        self.rig.demand.clear()
        self.rig.now += 30
        self.rig.run(2)
        result = self.rig.apply()
        assert (result.failures, result.warnings) == ([], [])
        shares = dict(zip("ab", self.shares))
        for pod in self.rig.pods:
            bursts = [container.quota_us * shares[container.name] for container in pod.running]
            assert (self.rig.quotas(pod), self.rig.bursts(pod)) == (limits_of(pod), [sum(bursts), *bursts])

    def check_undo(self):
        assert self.rig.disable() == []
        for pod in self.rig.pods:
            assert (self.rig.quotas(pod), self.rig.bursts(pod)) == (limits_of(pod), [0, 0, 0])


def limits_of(pod):
    return [pod.quota_us, *(container.quota_us for container in pod.running)]


@pytest.mark.parametrize("seed", range(12))
def test_any_history_stays_in_bounds_settles_and_can_be_undone(make_rig, seed):
    kernel = [{}, {"cgroup_version": 1}, {"reset_bug": True}][seed % 3]
    nri, allocation_file = [(True, True), (True, False), (False, True), (False, True)][seed % 4]
    history = History(make_rig(cpus=16, allocation_file=allocation_file, **kernel), random.Random(seed), nri)
    for _ in range(40):
        history.step()
        history.check_bounds()
    history.check_settled()
    history.check_undo()
