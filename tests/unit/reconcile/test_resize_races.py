"""Resizes in kubelet's order, and passes that are overtaken by events."""

import time

import pytest
from cpuburst.reconcile import passes
from fakes.cri_server import EXITED

RESIZES = [{"a": 200}, {"a": 1000}, {"a": 100, "b": 700}, {"a": 300, "b": 50}]


def expected(pod):
    quotas = [container.quota_us for container in pod.running]
    return [sum(quotas), *quotas]


def started(rig, **rule):
    rig.set_policy(rule)
    pod = rig.add_pod("web", {"a": 800, "b": 200})
    rig.apply()
    return pod


def raised(rig, nri=False, **rule):
    pod = started(rig, max_quota="300%", **rule)
    rig.start_agent(nri)
    rig.demand[pod["a"].id] = 2
    rig.run(1.5)
    assert rig.quota(pod["a"]) == 239_999
    return pod


def test_without_our_help_burst_blocks_a_downsize(rig):
    assert not rig.resize(started(rig), a=200)


@pytest.mark.parametrize("options", [{}, {"cgroup_version": 1}, {"reset_bug": True}], ids=str)
@pytest.mark.parametrize("allocation_file", [True, False])
def test_with_nri_no_write_of_kubelets_is_refused(make_rig, options, allocation_file):
    rig = make_rig(allocation_file=allocation_file, **options)
    pod = started(rig)
    rig.start_agent(nri=True)

    def with_passes_in_between(*event):
        rig.agent.on_event(*event)
        rig.apply()

    rig.on_event = with_passes_in_between
    for limits in RESIZES:
        assert rig.resize(pod, **limits)
        rig.run(2)
        assert rig.quotas(pod) == rig.bursts(pod) == expected(pod)
    assert rig.agent.loop.drift.contested == []


@pytest.mark.parametrize("trouble", ["lock", "disk"])
def test_nri_makes_room_without_lock_or_space(rig, trouble):
    pod = started(rig)
    rig.start_agent(nri=True)
    if trouble == "lock":
        with rig.lock_held():
            assert rig.resize(pod, a=200)
    else:
        rig.disk_is_full = True
        assert rig.resize(pod, a=200)
        rig.run(10)
        rig.disk_is_full = False
    rig.run(2)
    assert rig.quotas(pod) == rig.bursts(pod) == [40_000, 20_000, 20_000]
    assert rig.agent.loop.drift.contested == []


@pytest.mark.parametrize("by_agent", [True, False])
def test_the_allocation_file_unblocks_kubelets_retry(each_rig, by_agent):
    rig = each_rig
    pod = started(rig)
    if by_agent:
        rig.start_agent()
    react = (lambda: rig.run(0.3)) if by_agent else rig.apply
    for limits in RESIZES:
        rig.resize(pod, **limits)
        react()
        assert rig.actuate(pod)
        react()
        assert rig.quotas(pod) == rig.bursts(pod) == expected(pod)


def test_room_is_made_pod_first_and_before_the_runtime_is_asked(rig):
    pod = started(rig)
    pod.limits["a"] = 200
    rig.allocate()
    seen = []
    rig.writes.clear()
    rig.cri.after["ListContainers"] = lambda: seen.extend(cgroup for cgroup, *_ in rig.writes)
    rig.apply()
    assert seen == [pod.cgroup, pod["a"].cgroup]


def test_a_pod_level_downsize_that_kubelet_tried_only_once_is_finished(rig):
    rig.set_policy({})
    pod = rig.add_pod("web", {"a": 400, "b": 400}, pod_limit=800)
    rig.apply()
    pod.pod_limit = 500
    rig.allocate()
    assert not rig.write_pod_quota(pod)
    rig.apply()
    rig.run(11)
    rig.apply()
    assert rig.quotas(pod) == rig.bursts(pod) == [50_000, 40_000, 40_000]


@pytest.mark.parametrize("seconds_to_stop", [0, 30])
def test_the_pods_quota_is_left_to_kubelet_while_it_has_yet_to_write_it(rig, seconds_to_stop):
    """If kubelet finds its target there it tells systemd nothing, and systemd brings the old quota back."""
    pod = started(rig)
    rig.start_agent(nri=True)
    pod.limits["a"] = 100
    rig.allocate()
    rig.run(0.3 + seconds_to_stop)
    rig.stop(pod, "a")
    rig.run(5)
    rig.apply()
    assert (rig.quota(pod), rig.burst(pod)) == (100_000, 20_000)


def test_a_container_that_is_ending_is_not_reported_as_missing(rig):
    pod = started(rig)
    rig.kernel.remove(pod["a"].cgroup)
    assert rig.apply().warnings == []
    assert "its cgroup was not found" in rig.apply().warnings[0]


def test_a_wrong_pod_quota_that_is_not_our_doing_is_only_reported(rig):
    pod = started(rig)
    rig.kernel.set_quota(pod.cgroup, 300_000)
    assert "does not fit its containers' limits" in rig.apply().warnings[0]
    assert rig.quota(pod) == 300_000


@pytest.mark.parametrize("quota", [60_000, 160_000])
def test_a_wrong_container_quota_that_stops_scaling_is_reported(rig, quota):
    pod = started(rig, burst="50%", max_quota="300%")
    rig.kernel.set_quota(pod["a"].cgroup, quota)
    rig.start_agent()
    rig.demand[pod["a"].id] = 2
    rig.run(1.5)
    assert rig.quota(pod["a"]) == quota
    (warning,) = rig.status()["warnings"]
    assert f"web/a: its quota of {quota} us is not its limit of 80000 us, so it is not scaled" in warning
    rig.kernel.set_quota(pod["a"].cgroup, 80_000)
    assert rig.apply().warnings == []


def test_neither_a_loan_nor_a_resize_under_way_is_a_wrong_container_quota(rig):
    pod = raised(rig)
    assert rig.apply().warnings == []
    pod.limits["a"] = 1000
    rig.allocate()
    rig.run(0.3)
    rig.kernel.set_quota(pod["a"].cgroup, 100_000)
    assert rig.apply().warnings == []


def test_a_wrong_container_quota_is_none_of_our_business_without_scaling(rig):
    pod = started(rig)
    rig.kernel.set_quota(pod["a"].cgroup, 160_000)
    assert rig.apply().warnings == []


def test_a_downsize_that_restarts_the_container(make_rig):
    rig = make_rig(allocation_file=False)
    pod = started(rig)
    rig.start_agent(nri=True)
    pod.limits["a"] = 100
    rig.stop(pod, "a")
    assert rig.write_pod_quota(pod)
    rig.start(pod, "a")
    assert rig.bursts(pod) == [30_000, 20_000, 10_000]


def test_an_announced_resize_that_never_happens_expires(make_rig):
    rig = make_rig(allocation_file=False)
    pod = started(rig)
    rig.start_agent(nri=True)
    rig.on_event("UpdateContainer", pod, pod["a"], 10_000)
    rig.apply()
    assert rig.bursts(pod) == [30_000, 10_000, 20_000]
    rig.run(12)
    assert rig.bursts(pod) == expected(pod)


def test_a_pass_keeps_off_a_pod_that_changed_after_it_looked(rig):
    rig.set_policy({})
    pod = rig.add_pod("web", {"a": 800, "b": 200}, start=False)
    rig.start_agent(nri=True)
    rig.start(pod, "a")
    rig.cri.after["ListContainers"] = lambda: rig.start(pod, "b")
    assert rig.apply().is_unfinished
    assert rig.bursts(pod) == expected(pod)
    rig.cri.after["ListPodSandbox"] = lambda: rig.resize(pod, a=1000)
    rig.apply()
    assert rig.bursts(pod) == [120_000, 100_000, 20_000]


def test_a_stop_during_a_passes_look_holds_up_no_other_pod(rig):
    rig.set_policy({})
    system, pod = rig.add_pod("dns", namespace="kube-system"), rig.add_pod("web")
    rig.start_agent()
    rig.set_policy()
    rig.apply()
    rig.set_policy({})
    rig.on_event = rig.agent.on_event
    rig.cri.after["ListContainers"] = lambda: rig.stop(system, "app")
    assert (rig.apply().is_unfinished, rig.bursts(pod)) == (False, [40_000, 40_000])


def test_disable_during_a_passes_look_wins(rig):
    rig.set_policy({})
    rig.add_pod("web")
    rig.cri.after["ListPodSandbox"] = rig.disable
    assert (rig.apply().state, rig.writes) == ("disabled", [])


def test_a_writer_that_signals_overtook_corrects_itself(rig):
    rig.set_policy({})
    pod = rig.add_pod("web")
    rig.once_before_write(
        pod.cgroup, lambda: rig.process().resize_hints.announce(pod.uid, pod["app"].id, 10_000)
    )
    rig.apply()
    assert rig.bursts(pod) == [10_000, 10_000]
    rig.now += 30
    rig.once_before_write(pod.cgroup, lambda: rig.write("var/lib/cpuburst/disabled", ""))
    rig.apply()
    assert rig.bursts(pod) == [0, 0]


def test_the_oneshot_looks_again_after_an_event_that_systemd_would_lose(rig):
    rig.set_policy({})
    rig.cri.after["ListPodSandbox"] = lambda: rig.add_pod("late")
    passes.apply_until_quiet(rig.process())
    assert rig.bursts(rig.pods[0]) == [40_000, 40_000]


@pytest.mark.parametrize("nri", [True, False])
@pytest.mark.parametrize("limit", [200, 1000, 2400])
def test_a_resize_during_scaling_wins_and_is_the_new_base(each_rig, nri, limit):
    rig = each_rig
    pod = raised(rig, nri)
    pod.limits["a"] = limit
    rig.allocate()
    if not nri:
        rig.run(0.1)
    assert rig.actuate(pod)
    rig.run(2)
    assert rig.quotas(pod) == rig.bursts(pod) == expected(pod)
    rig.demand[pod["a"].id] = 3
    rig.run(22)
    assert limit * 100 < rig.quota(pod["a"]) < limit * 300
    rig.kill_agent()
    rig.release()
    assert rig.quotas(pod) == expected(pod)


@pytest.mark.parametrize("allocation_file", [True, False])
def test_on_v1_a_raised_sibling_does_not_block_the_downsize_of_an_unmatched_one(make_rig, allocation_file):
    rig = make_rig(cgroup_version=1, allocation_file=allocation_file)
    pod = raised(rig, nri=True, match={"containers": "a"})
    assert rig.resize(pod, b=100)
    assert rig.quotas(pod) == [90_000, 80_000, 10_000]


@pytest.mark.parametrize("limit", [900, 1500])
def test_a_resize_that_lands_just_before_our_write_of_the_quota_is_not_lost(rig, limit):
    pod = raised(rig)
    rig.once_before_write(pod["a"].cgroup, lambda: rig.resize(pod, a=limit))
    rig.kill_agent()
    rig.release()
    rig.apply()
    assert rig.quotas(pod) == rig.bursts(pod) == expected(pod)


def test_a_resize_that_lands_just_before_our_raise_is_not_lost(rig):
    pod = started(rig, max_quota="300%")
    rig.start_agent()
    rig.demand[pod["a"].id] = 2
    rig.once_before_write(pod.cgroup, lambda: rig.resize(pod, a=900))
    rig.run(4)
    assert rig.quotas(pod) == rig.bursts(pod) == [110_000, 90_000, 20_000]


def test_a_finished_init_container_never_counts_towards_the_pods_quota(rig):
    rig.set_policy({"max_quota": "300%", "lend_by": "raise"})
    pod = rig.add_pod("web", {"a": 400, "b": 100}, init_limits={"setup": 300}, start=False)
    rig.start_agent(nri=True)
    rig.start(pod, "b")
    rig.start(pod, "setup")
    rig.stop(pod, "setup")
    rig.demand[rig.start(pod, "a").id] = 1
    rig.cri.stop()
    rig.run(1.5)
    assert rig.quota(pod) > 50_000
    rig.demand.clear()
    rig.run(11)
    assert rig.disable() == []
    assert rig.quota(pod) == 50_000


@pytest.mark.parametrize("was_granted", [True, False])
def test_a_pass_that_looked_before_the_last_container_stopped_does_not_block_the_downsize(rig, was_granted):
    rig.has_allocation_file = False
    rig.set_policy({})
    rig.start_agent()
    pod = rig.add_pod("web", {"app": 800})
    if was_granted:
        rig.apply()

    def stop_and_keep_the_cgroup_for_now():
        pod["app"].state = EXITED
        rig.agent.on_event("StopContainer", pod, pod["app"], None)

    rig.cri.after["ListContainers"] = stop_and_keep_the_cgroup_for_now
    rig.apply()
    pod.limits["app"] = 100
    assert rig.write_pod_quota(pod)


def test_a_container_that_ends_during_its_first_pass_is_not_reported_as_missing(rig):
    rig.set_policy({})
    pod = rig.add_pod("job")
    rig.cri.after["ListContainers"] = lambda: rig.stop(pod, "app")
    assert rig.apply().warnings == []


def test_nor_is_one_whose_end_the_runtime_has_yet_to_notice(rig):
    rig.set_policy({})
    pod = rig.add_pod("job")
    pod["app"].created_at = time.time_ns()
    rig.kernel.remove(pod["app"].cgroup)
    assert rig.apply().warnings == []


def test_on_v1_a_pod_that_is_first_seen_in_mid_downsize_gets_no_loan_that_blocks_it(make_rig):
    rig = make_rig(cgroup_version=1)
    rig.set_policy({"max_quota": "300%"})
    rig.start_agent()
    rig.run(1.5)
    pod = rig.add_pod("web", {"app": 800})
    pod.limits["app"] = 200
    rig.allocate()
    assert rig.update(pod, pod["app"], 20_000)
    rig.apply()
    rig.demand[pod["app"].id] = 2
    rig.run(1.5)
    assert rig.write_pod_quota(pod)
