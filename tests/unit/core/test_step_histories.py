"""Searches histories of starts, stops, resizes, late lists and crashes for one that harms a pod."""

import dataclasses

import pytest
from cpuburst.core import events, grants
from cpuburst.policy.parse import parse_policy
from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule, run_state_machine_as_test
from model_node import ModelNode

LIMITS = st.sampled_from([5_000, 20_000, 40_000, 80_000])
PODS = st.fixed_dictionaries({"a": LIMITS}, optional={"b": LIMITS})
# Each with the share of its limit that containers a and b get as burst.
POLICIES = st.sampled_from(
    [
        ([{"match": "all", "max_quota": "300%"}], 1, 1),
        ([{"match": "all", "burst": "50%", "max_quota": "200%"}], 0.5, 0.5),
        ([{"match": {"containers": "a"}, "max_quota": "300%"}], 1, 0),
        ([], 0, 0),
    ]
)
DEATHS = st.none() | st.integers(0, 8)
PICKS = st.integers(0, 3)
# What the helper does at each of a resize's pauses.
INTERRUPTIONS = st.lists(
    st.sampled_from(["nothing", "look", "finish", "both", "lend"]), min_size=4, max_size=4
)


class Histories(RuleBasedStateMachine):
    @initialize(
        kernel=st.sampled_from(["v2", "v1", "reset bug"]),
        signals=st.sampled_from([(True, False), (True, True), (False, True)]),
        policy=POLICIES,
        limits=PODS,
    )
    def boot(self, kernel, signals, policy, limits):
        self.node, self.lists = ModelNode(kernel, *signals), []
        self.change_policy(policy)
        self.add_pod(limits)
        self.node.handle(self.node.listed())

    def pick(self, number):
        pods = list(self.node.pods.values())
        pod = pods[number % len(pods)]
        return pod, sorted(pod.limits)[number // 2 % len(pod.limits)]

    @rule(policy=POLICIES)
    def change_policy(self, policy):
        self.node.policy, self.shares = parse_policy({"rules": policy[0]}), dict(zip("ab", policy[1:]))
        # The reconciler drops a list that was decided by another policy.
        self.lists.clear()

    @rule(limits=PODS)
    def add_pod(self, limits):
        if len(self.node.pods) == 2:
            self.node.remove_pod(self.pick(0)[0])
        self.node.add_pod(dict(limits))

    @rule(number=PICKS)
    def restart_container(self, number):
        pod, name = self.pick(number)
        self.node.kernel.remove(self.node.stop(pod, name))
        self.node.start(pod, name)

    @rule()
    def ask_the_runtime(self):
        self.lists.append(self.node.listed())

    @rule(number=PICKS, dies_after=DEATHS)
    def finish_a_pass(self, number, dies_after):
        if self.lists:
            self.node.handle(self.lists.pop(number % len(self.lists)), dies_after)

    @rule(number=PICKS, share=st.sampled_from([0, 0.5, 2]), dies_after=DEATHS)
    def lend(self, number, share, dies_after):
        pod, name = self.pick(number)
        loans = {pod.running[name]: int(share * pod.limits[name])} if share and name in pod.running else {}
        self.node.handle(events.Lend({pod.uid: loans}), dies_after)
        if dies_after is not None:
            self.node.handle(events.Release())
            self.assert_quotas_are_the_limits()

    @rule(number=PICKS, limit=LIMITS, restarts=st.booleans(), interruptions=INTERRUPTIONS)
    def resize(self, number, limit, restarts, interruptions):
        pod, name = self.pick(number)
        if self.node.kernel.kind == "v1" and not self.node.allocation_file:
            # A known limit: kubelet can write the pod's quota before NRI tells us, and a loan blocks that.
            self.node.handle(events.Release())
            interruptions = [each for each in interruptions if each != "lend"] + ["nothing"] * 4
        for _pause, act in zip(self.node.resize(pod, name, limit, restarts), [*interruptions, "nothing"]):
            if act in ("finish", "both"):
                self.finish_a_pass(0, None)
            if act in ("look", "both"):
                self.ask_the_runtime()
            if act == "lend":
                self.lend(number + 2, 2, None)

    @rule(seconds=st.sampled_from([1, 11]))
    def wait(self, seconds):
        self.node.now += seconds
        self.node.handle(events.Check(may_raise=True))

    @rule(dies_after=DEATHS)
    def undo(self, dies_after):
        self.node.disabled = True
        self.node.handle(events.Check(), dies_after)
        self.node.handle(events.Check())
        self.assert_quotas_are_the_limits()
        assert not any(self.node.kernel.burst.values()), "burst was left"
        self.node.disabled = False

    @rule()
    def calm_down(self):
        self.node.handle(events.Release())
        for _pass in range(2):
            self.node.now += 11
            self.node.handle(self.node.listed())
        self.assert_quotas_are_the_limits()
        for pod in self.node.pods.values():
            bursts = {key: pod.limits[name] * self.shares[name] for name, key in pod.running.items()}
            assert self.node.kernel.burst.items() >= (bursts | {pod.uid: sum(bursts.values())}).items()

    @invariant()
    def no_container_is_below_its_limit_or_above_its_maximum(self):
        for pod in self.node.pods.values():
            for name, key in pod.running.items():
                assert pod.limits[name] <= self.node.kernel.quota[key] <= 3 * pod.limits[name]

    def assert_quotas_are_the_limits(self):
        for pod in self.node.pods.values():
            limits = {key: pod.limits[name] for name, key in pod.running.items()}
            assert self.node.kernel.quota.items() >= (limits | {pod.uid: sum(pod.limits.values())}).items()


def search(examples, *phases):
    chosen = settings(
        max_examples=examples,
        stateful_step_count=25,
        phases=[Phase.generate, *phases],
        deadline=None,
        database=None,
        report_multiple_bugs=False,
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(seed(1)(lambda: Histories()), settings=chosen)


def test_no_history_blocks_a_resize_or_leaves_anything_after_undo():
    search(300, Phase.shrink)


def test_the_search_finds_the_late_list_that_blocks_a_resize_when_dropped_pods_are_forgotten(monkeypatch):
    stale_pods = grants.stale_pods
    monkeypatch.setattr(
        grants,
        "stale_pods",
        lambda state, listed: stale_pods(
            dataclasses.replace(state, dropped={}, dropped_generation=0), listed
        ),
    )
    with pytest.raises(AssertionError, match="a resize was blocked"):
        search(3000)
