"""Searches histories of starts, stops, resizes, foreign quotas, late lists and crashes for harm to a pod."""

import dataclasses

import pytest
from cpuburst.policy.parse import parse_policy
from cpuburst.reconcile import events, grants
from cpuburst.reconcile.state_format import decode_state
from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule, run_state_machine_as_test
from model_node import ModelNode

LIMITS = st.sampled_from([50, 125, 375, 400, 800])
# With the shorter ones, kubelet's own quotas can be odd.
PERIODS = st.sampled_from([100_000, 25_000, 33_333])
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
        signals=st.sampled_from([(True, False), (True, True), (False, True), (False, False)]),
        period=PERIODS,
        policy=POLICIES,
        limits=PODS,
    )
    def boot(self, kernel, signals, period, policy, limits):
        self.node, self.lists = ModelNode(kernel, *signals, period), []
        self.change_policy(policy)
        self.add_pod(limits, 0)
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

    @rule(limits=PODS, overhead=st.sampled_from([0, 250]))
    def add_pod(self, limits, overhead):
        if len(self.node.pods) == 2:
            self.node.remove_pod(self.pick(0)[0])
        self.node.add_pod(dict(limits), overhead)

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
        for _pause, act in zip(self.node.resize(pod, name, limit, restarts), [*interruptions, "nothing"]):
            if act in ("finish", "both"):
                self.finish_a_pass(0, None)
            if act in ("look", "both"):
                self.ask_the_runtime()
            if act == "lend":
                self.lend(number + 2, 2, None)

    @rule(number=PICKS, of_the_pod=st.booleans(), oddness=st.sampled_from([0, 1]))
    def someone_else_sets_a_quota(self, number, of_the_pod, oddness):
        self.calm_down()
        (pod, name), kernel = self.pick(number), self.node.kernel
        cgroup = pod.uid if of_the_pod else pod.running[name]
        kubelets = kernel.quota[cgroup]
        foreign = kubelets * 5 // 8 * 2 + oddness
        if kernel.set_quota(cgroup, foreign):
            self.node.handle(self.node.listed())
            self.lend(number, 2, None)
            self.node.handle(events.Release())
            self.wait(11)
            assert kernel.quota[cgroup] == foreign, "someone else's quota was overwritten"
            assert kernel.set_quota(cgroup, kubelets)
            self.node.handle(self.node.listed())

    @rule()
    def nri_comes_or_goes(self):
        self.node.nri = not self.node.nri
        self.calm_down()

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
            has_sign = self.node.nri or self.node.allocation_file
            shares = {name: share * has_sign for name, share in self.shares.items()}
            bursts = {key: int(pod.limits[name] * shares[name]) for name, key in pod.running.items()}
            total = sum(bursts.values())
            if not self.node.allocation_file:
                total = min(total, max(limit * bool(shares[name]) for name, limit in pod.limits.items()))
            assert self.node.kernel.burst.items() >= (bursts | {pod.uid: total}).items()

    @invariant()
    def no_container_is_below_its_limit_or_above_its_maximum(self):
        for pod in self.node.pods.values():
            for name, key in pod.running.items():
                assert pod.limits[name] <= self.node.kernel.quota[key] <= 3 * pod.limits[name]

    def assert_quotas_are_the_limits(self):
        for pod in self.node.pods.values():
            limits = {key: pod.limits[name] for name, key in pod.running.items()}
            assert self.node.kernel.quota.items() >= (limits | {pod.uid: pod.quota}).items()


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


@pytest.fixture
def node():
    node = ModelNode("v2", nri=True, allocation_file=True, period=25_000)
    node.policy = parse_policy({"rules": [{"match": "all", "max_quota": "300%"}]})
    return node


def lend_all(node, pod):
    node.handle(events.Lend({pod.uid: dict.fromkeys(pod.running.values(), 10**6)}))


@pytest.mark.parametrize("is_raised", [False, True])
def test_an_upsize_to_an_odd_quota_is_not_taken_for_our_raise(node, is_raised):
    pod = node.add_pod({"a": 125})
    if is_raised:
        lend_all(node, pod)
    for cgroup in (pod.uid, pod.running["a"]):
        assert node.kernel.set_quota(cgroup, 9375)
    node.handle(events.Release())
    node.handle(events.Check())
    assert set(node.kernel.quota.values()) == {9375}


def test_after_a_lost_record_an_odd_limit_comes_back_exactly(node):
    pod = node.add_pod({"a": 375, "b": 50})
    before = dict(node.kernel.quota)
    lend_all(node, pod)
    assert all(node.kernel.quota[cgroup] > quota for cgroup, quota in before.items())
    node.record = b""
    node.handle(node.listed())
    assert node.kernel.quota == before


@pytest.mark.parametrize("loan", [0, 2000])
def test_while_the_record_cannot_be_saved_a_raise_ends_and_stays_ended(node, loan):
    pod = node.add_pod({"a": 400})
    lend_all(node, pod)
    assert set(node.kernel.quota.values()) == {29_999}
    node.unsaved = "the disk is full"
    for event in (events.Lend({pod.uid: {pod.running["a"]: loan}}), events.Check(may_raise=True)):
        node.handle(event)
        assert set(node.kernel.quota.values()) == {10_000}


def test_the_record_forgets_pods_that_are_gone_and_still_refuses_a_list_that_names_them(node):
    first = node.add_pod({"a": 400})
    late = node.listed()
    node.stop(first, "a")
    for number in range(600):
        node.handle(events.Stopped(f"job{number}", "id"))
    assert len(decode_state(node.record).dropped) < 600
    node.handle(node.listed())
    assert decode_state(node.record).dropped == {}
    node.handle(late)
    assert not any(node.kernel.burst.values())
