"""The soak's schedule, and that its checks can fail."""

import pytest
from lab.cgroups import Cgroup, PodCgroups
from soak import oracle, policies
from soak.schedule import ENDS_THE_AGENT, FAULTS, POD_WORK, make_schedule
from soak.shapes import FOREIGN_BURST, manifest

BUSY = manifest("busy", "busy", {"app": 200})


def count_wrong(pod, container, bases):
    outer, inner = (Cgroup("", quota, 100_000, burst, "", {}, None) for quota, burst in (pod, container))
    cgroups = PodCgroups(outer, {"app": inner})
    return len(list(oracle.wrong_values(BUSY, cgroups, policies.Share(50, 200), bases)))


def test_the_seed_alone_decides_the_schedule():
    assert make_schedule(7, 300) == make_schedule(7, 300) != make_schedule(8, 300)


@pytest.mark.parametrize("seed", range(10))
def test_a_short_soak_has_every_kind_of_step(seed):
    (only,) = make_schedule(seed, 45).rounds
    assert {step.kind for step in only.steps} == {*POD_WORK, *FAULTS}


def test_a_long_soak_spares_the_agent_for_its_last_third_and_ends_with_something_to_undo():
    rounds = make_schedule(1, 1800).rounds
    ends_it = [any(step.kind in ENDS_THE_AGENT for step in each.steps) for each in rounds]
    assert ends_it == [not each.spares_the_agent for each in rounds] == [True] * 10 + [False] * 5
    assert [step.subject for step in rounds[-1].steps if step.kind == "policy"][-1] in policies.LAST


def test_each_resize_changes_an_existing_pod_in_the_direction_that_it_names():
    schedule = make_schedule(1, 1800)
    directions = {"resize-up": {True}, "resize-down": {False}, "resize-crosswise": {True, False}}
    limits = {step.subject: step.millicores for step in schedule.residents}
    for step in (step for each in schedule.rounds for step in each.steps if step.kind in POD_WORK):
        assert (step.subject in limits) == (step.kind != "create")
        old = limits.pop(step.subject, {})
        if step.kind in directions:
            grew = {new > old[name] for name, new in step.millicores.items() if new != old[name]}
            assert grew == directions[step.kind]
        if step.kind != "delete":
            limits[step.subject] = step.millicores


@pytest.mark.parametrize(
    ("pod", "container", "wrong"),
    [
        ((20_000, 10_000), (20_000, 10_000), 0),
        ((39_999, 10_000), (39_999, 10_000), 0),
        ((20_000, 10_000), (20_000, 10), 1),
        ((20_000, 0), (20_000, 10_000), 1),
        ((20_000, 10_000), (39_999, 10_000), 1),
        ((40_001, 10_000), (40_001, 10_000), 2),
        ((30_000, 10_000), (30_000, 10_000), 2),
    ],
)
def test_the_oracle_finds_each_wrong_quota_and_burst(pod, container, wrong):
    assert count_wrong(pod, container, oracle.quotas_of_spec(BUSY)) == wrong


@pytest.mark.parametrize(
    ("pod", "container", "wrong"),
    [
        ((45_000, 10_000), (30_000, 10_000), 0),
        ((45_000, 10_000), (30_000, 15_000), 1),
        ((45_000, 10_000), (40_000, 10_000), 1),
        ((20_000, 10_000), (30_000, 10_000), 1),
    ],
)
def test_a_quota_that_the_platform_left_excuses_no_other_value(pod, container, wrong):
    assert count_wrong(pod, container, {"pod": 45_000, "app": 30_000}) == wrong


@pytest.mark.parametrize(
    ("path", "burst", "is_right"),
    [("first", FOREIGN_BURST, True), ("first", 0, False), ("new", 0, True), ("new", FOREIGN_BURST, False)],
)
def test_a_foreign_burst_is_expected_only_in_the_cgroup_that_got_it(path, burst, is_right):
    outer, inner = (
        Cgroup(at, 20_000, 100_000, value, "", {}, None) for at, value in (("", 0), (path, burst))
    )
    cgroups, bases = PodCgroups(outer, {"app": inner}), oracle.quotas_of_spec(BUSY)
    assert any(oracle.wrong_values(BUSY, cgroups, policies.Share(), bases, "first")) != is_right


@pytest.mark.parametrize(
    ("status", "names"),
    [
        ({}, ["app"]),
        ({"observedGeneration": 2}, []),
        ({"observedGeneration": None}, []),
        ({"conditions": [{"type": "PodResizeInProgress"}]}, []),
        ({"containerStatuses": BUSY["spec"]["containers"]}, []),
    ],
)
def test_a_limit_is_misreported_only_once_kubelet_has_nothing_left_to_do(status, names):
    other_limit = manifest("busy", "busy", {"app": 150})["spec"]["containers"]
    settled = {"observedGeneration": 3, "containerStatuses": other_limit}
    pod = BUSY | {"metadata": {"generation": 3}, "status": settled | status}
    assert list(oracle.misreported_limits(pod)) == names


@pytest.mark.parametrize(
    ("pod", "container", "left"),
    [
        (10_000, 20_000, {"app": 20_000}),
        (20_000, 20_000, {"pod": 20_000, "app": 20_000}),
        (39_999, 39_999, {}),
    ],
)
def test_a_resize_leaves_only_a_quota_that_it_asked_for(pod, container, left):
    outer, inner = (Cgroup("", quota, 100_000, 0, "", {}, None) for quota in (pod, container))
    cgroups = PodCgroups(outer, {"app": inner})
    assert oracle.quotas_left_by_a_resize(cgroups, [oracle.quotas_of_spec(BUSY)]) == left
