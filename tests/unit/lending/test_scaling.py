"""Raises and node_threshold, from the counters to the cgroup files."""

import contextlib
import random

import pytest
from cpuburst.util.errors import RuntimeUnavailable

BASE, MOST = [40_000, 40_000], [119_999, 119_999]


def idle(rig, **rule):
    rig.set_policy({"max_quota": "300%", **rule}, node_threshold="50%")
    pod = rig.add_pod("web")
    rig.start_agent()
    rig.run(1.5)
    return pod


def raised(rig, **rule):
    pod = idle(rig, **rule)
    rig.demand[pod["app"].id] = 2
    rig.run(0.2)
    assert rig.quotas(pod) == MOST
    return pod


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("has_burst", [True, False])
def test_up_within_two_periods_steady_through_spikes_and_back_after_quiet(make_rig, version, has_burst):
    rig = make_rig(cgroup_version=version, has_burst=has_burst)
    pod = raised(rig)
    assert rig.row(pod["app"])["quota_raised"]
    rig.writes.clear()
    for cores, seconds in [(0, 4), (1, 0.3)] * 5:
        rig.demand[pod["app"].id] = cores
        rig.run(seconds)
    assert rig.writes == []
    assert rig.bursts(pod) == (BASE if has_burst else [None, None])
    rig.demand.clear()
    rig.run(11)
    assert rig.quotas(pod) == BASE


def test_burst_survives_our_own_quota_writes_on_a_kernel_with_the_reset_bug(make_rig):
    rig = make_rig(reset_bug=True)
    pod = raised(rig)
    assert rig.bursts(pod) == BASE
    rig.release()
    assert rig.bursts(pod) == BASE


def test_both_of_cruns_levels_are_raised_and_count_once(each_rig):
    rig = each_rig
    rig.set_policy({"max_quota": "300%"})
    pod = rig.add_pod("web", start=False)
    scope = f"{pod.cgroup}/crio-1f.scope"
    rig.demand[rig.start(pod, "app", container_id="1f", cgroups=[scope, f"{scope}/container"]).id] = 2
    rig.start_agent()
    rig.run(1.5)
    assert [*rig.quotas(pod), rig.kernel.quota(f"{scope}/container")] == [119_999] * 3
    assert rig.disable() == []
    assert [*rig.quotas(pod), rig.kernel.quota(f"{scope}/container")] == [40_000] * 3


def test_the_threshold_takes_back_within_five_seconds_and_lends_again_after_three_below_it(rig):
    pod = raised(rig)
    rig.other_load = 4
    rig.run(5)
    assert rig.quotas(pod) == BASE
    rig.other_load = 3.3
    rig.run(3)
    assert rig.quotas(pod) == BASE
    rig.run(2)
    assert rig.quotas(pod) == MOST


def test_a_node_that_passes_the_threshold_for_moments_keeps_lending(rig):
    raised(rig)
    rig.writes.clear()
    for other_load, seconds in [(5, 1.5), (1, 2)] * 6:
        rig.other_load = other_load
        rig.run(seconds)
    assert rig.writes == []


def test_short_lulls_do_not_keep_a_busy_node_lending(rig):
    pod = raised(rig)
    for other_load, seconds in [(5, 2.5), (1, 1)] * 3:
        rig.other_load = other_load
        rig.run(seconds)
    assert rig.quotas(pod) == BASE


def test_a_full_node_takes_back_within_two_seconds(rig):
    pod = raised(rig)
    rig.other_load = rig.cpus
    rig.run(2)
    assert rig.quotas(pod) == BASE


def test_our_own_loan_does_not_close_the_node(rig):
    rig.other_load = 3.3
    raised(rig)
    rig.writes.clear()
    rig.run(10)
    assert rig.writes == []


def test_a_spent_budget_takes_back_from_that_container_alone(rig):
    rig.set_policy(
        {"match": {"pods": "web"}, "max_quota": "300%", "quota_budget": "5s"}, {"max_quota": "300%"}
    )
    pod, other = rig.add_pod("web"), rig.add_pod("other")
    rig.start_agent()
    rig.run(1.5)
    rig.demand.update({pod["app"].id: 2, other["app"].id: 2})
    rig.run(4)
    assert rig.quotas(pod) == MOST
    rig.run(3)
    assert (rig.quotas(pod), rig.quotas(other)) == (BASE, MOST)
    rig.demand[pod["app"].id] = 0
    rig.run(5)
    rig.demand[pod["app"].id] = 2
    rig.run(0.2)
    assert rig.quotas(pod) == MOST


@pytest.mark.parametrize("trouble", ["none", "runtime", "lock", "disk"])
@pytest.mark.parametrize("end", ["release", "disable", "threshold"])
def test_taking_back_needs_no_runtime_lock_or_space(each_rig, end, trouble):
    rig = each_rig
    pod = raised(rig)
    rig.disk_is_full = trouble == "disk"
    if trouble == "runtime":
        rig.cri.stop()
    with rig.lock_held() if trouble == "lock" else contextlib.nullcontext():
        if end == "release":
            rig.kill_agent()
            assert rig.release() == []
        elif end == "disable":
            assert rig.disable() == []
        else:
            rig.other_load = 6
        rig.run(5 if end == "threshold" else 2)
    assert rig.quotas(pod) == BASE


@pytest.mark.parametrize("rules", [[], [{}]], ids=["no rule", "no scaling"])
def test_a_changed_policy_takes_back(each_rig, rules):
    pod = raised(each_rig)
    each_rig.set_policy(*rules)
    each_rig.run(0.5)
    assert each_rig.quotas(pod) == BASE


def test_a_pass_takes_back_what_a_dead_agent_left_even_with_the_runtime_down(each_rig):
    pod = raised(each_rig)
    each_rig.kill_agent()
    each_rig.cri.stop()
    with pytest.raises(RuntimeUnavailable):
        each_rig.apply()
    assert each_rig.quotas(pod) == each_rig.bursts(pod) == BASE


@pytest.mark.parametrize("command", ["apply", "disable"])
def test_a_raised_quota_is_known_as_ours_after_the_record_was_lost(each_rig, command):
    pod = raised(each_rig)
    each_rig.kill_agent()
    each_rig.lose_record()
    getattr(each_rig, command)()
    assert each_rig.quotas(pod) == BASE


@pytest.mark.parametrize("trouble", ["lock", "disk"])
def test_when_no_record_can_be_kept_the_end_of_one_loan_ends_all_in_the_pod(each_rig, trouble):
    rig = each_rig
    rig.set_policy({"max_quota": "300%"})
    pod = rig.add_pod("web", {"a": 400, "b": 100})
    rig.start_agent()
    rig.demand.update({pod["a"].id: 2, pod["b"].id: 2})
    rig.run(1.5)
    rig.disk_is_full = trouble == "disk"
    with rig.lock_held() if trouble == "lock" else contextlib.nullcontext():
        rig.demand[pod["b"].id] = 0
        rig.run(11)
    assert rig.quotas(pod) == [50_000, 40_000, 10_000]


def test_a_pass_leaves_a_live_agents_loan_alone(rig):
    pod = raised(rig)
    rig.apply()
    assert rig.quotas(pod) == MOST


def test_a_quota_that_systemd_put_back_is_raised_again(rig):
    pod = raised(rig)
    rig.kernel.set_quota(pod["app"].cgroup, 40_000)
    rig.run(2)
    assert rig.quotas(pod) == MOST


def test_a_quota_that_someone_else_set_is_the_new_base(rig):
    pod = raised(rig)
    rig.kernel.set_quota(pod["app"].cgroup, 70_000)
    rig.run(2)
    rig.disable()
    assert rig.quotas(pod) == [40_000, 70_000]


def test_a_pod_goes_back_to_its_limit_when_its_raised_container_stops(each_rig):
    pod = raised(each_rig)
    each_rig.stop(pod, "app")
    each_rig.run(2)
    assert (each_rig.quota(pod), each_rig.burst(pod)) == (40_000, 0)


@pytest.mark.parametrize(("used_us", "quotas"), [(39_000, BASE), (60_000, MOST)])
def test_a_container_that_lives_on_its_burst_is_raised_before_it_is_throttled(each_rig, used_us, quotas):
    pod = idle(each_rig)
    each_rig.kernel.account(pod["app"].cgroup, used_us)
    each_rig.run(0.1)
    assert each_rig.quotas(pod) == quotas


def test_a_latecomer_is_served_from_the_loans_of_others(make_rig):
    rig = make_rig(cpus=2)
    early = [rig.add_pod(f"early-{number}") for number in range(4)]
    pod = idle(rig)
    for each in early:
        rig.kernel.account(each["app"].cgroup, 60_000)
    rig.run(0.1)
    assert [rig.quota(each["app"]) for each in early] == [84_999] * 4
    rig.demand[pod["app"].id] = 2
    rig.run(0.2)
    assert rig.quota(pod["app"]) > max(rig.quota(each["app"]) for each in early)


def test_throttling_at_the_pods_level_alone_raises_a_busy_container(each_rig):
    pod = idle(each_rig)
    for _period in range(2):
        each_rig.kernel.account(pod["app"].cgroup, 30_000)
        each_rig.kernel.account(pod.cgroup, 30_000, throttled=True)
        each_rig.run(0.1)
    assert each_rig.quotas(pod) == MOST


@pytest.mark.parametrize("tenths", range(6))
@pytest.mark.parametrize(("other_load", "seconds"), [(6, 4), (8, 1.5)])
def test_a_node_that_got_busy_while_nobody_borrowed_lends_nothing(rig, other_load, seconds, tenths):
    pod = idle(rig)
    rig.other_load = other_load
    rig.run(seconds + tenths / 10)
    rig.writes.clear()
    rig.demand[pod["app"].id] = 2
    rig.run(2)
    assert rig.writes == []


def test_shares_that_waver_rewrite_a_quota_about_once_a_second(rig):
    rig.set_policy({"max_quota": "1000%"})
    apps = [rig.add_pod(f"web-{number}", {"app": 200})["app"] for number in range(8)]
    rig.demand.update({app.id: 2 for app in apps})
    rig.start_agent()
    rig.run(3)
    rig.writes.clear()
    noise = random.Random(1)
    for _tick in range(100):
        rig.other_load = noise.uniform(0.5, 2.5)
        rig.demand.update({app.id: noise.uniform(0.1, 0.6) for app in apps[:4]})
        rig.run(0.1)
    assert 5 <= [write[0] for write in rig.writes].count(apps[-1].cgroup) <= 13
