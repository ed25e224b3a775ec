"""Drift is repaired; another writer is reported, and not fought."""

import errno

import pytest
from cpuburst.reconcile import passes


def watched(rig):
    rig.set_policy({})
    pod = rig.add_pod("web")
    rig.start_agent()
    rig.run(0.1)
    return pod, rig.agent.loop.drift


def test_drift_is_repaired_within_two_seconds_without_the_runtime(each_rig):
    pod, drift = watched(each_rig)
    each_rig.cri.stop()
    each_rig.kernel.set_burst(pod.cgroup, 0)
    each_rig.kernel.set_burst(pod["app"].cgroup, 123)
    each_rig.run(2)
    assert (each_rig.bursts(pod), drift.repairs) == ([40_000, 40_000], 2)


def test_burst_follows_an_upsize_that_nothing_announced(make_rig):
    rig = make_rig(allocation_file=False)
    pod, _drift = watched(rig)
    rig.run(2)
    rig.resize(pod, app=900)
    rig.run(2)
    assert rig.bursts(pod) == [90_000, 90_000]


@pytest.mark.parametrize("divisions", [1, 2, 3])
def test_resets_are_never_blamed_on_another_writer(make_rig, divisions):
    rig = make_rig(reset_bug=True)
    pod, drift = watched(rig)
    for _ in range(12):
        for _ in range(divisions):
            rig.kernel.set_quota(pod["app"].cgroup, 40_000)
        rig.run(2)
        assert rig.burst(pod["app"]) == 40_000
    assert (drift.repairs, drift.contested) == (12, [])


@pytest.mark.parametrize("value", [0, 25_000])
def test_another_writer_is_reported_once_and_answered_rarely(rig, caplog, value):
    pod, drift = watched(rig)
    for _ in range(60):
        rig.kernel.set_burst(pod["app"].cgroup, value)
        rig.run(1)
    assert drift.contested == ["default/web"]
    assert drift.repairs <= 7
    assert caplog.text.count("keeps rewriting") == 1
    rig.run(160)
    assert (drift.contested, rig.burst(pod["app"])) == ([], 40_000)


@pytest.mark.parametrize(("every_s", "contested"), [(1, ["default/web"]), (50, [])])
def test_overwrites_count_also_when_a_pass_is_the_first_to_see_them(rig, every_s, contested):
    pod, drift = watched(rig)
    for _ in range(5):
        rig.run(every_s)
        rig.kernel.set_burst(pod["app"].cgroup, 25_000)
        passes.apply(rig.agent.loop.reconciler)
        assert rig.burst(pod["app"]) == 40_000
    assert (drift.repairs, drift.contested) == (5, contested)


def test_our_own_changes_are_no_repairs(rig):
    pod, drift = watched(rig)
    rig.resize(pod, app=200)
    rig.run(15)
    rig.set_policy({"burst": "50%"})
    rig.run(2)
    assert (rig.burst(pod["app"]), drift.repairs) == (10_000, 0)


def test_a_refused_write_is_not_blamed_on_another_writer(rig):
    pod, drift = watched(rig)

    def refuse(target):
        if target == pod["app"].cgroup:
            raise OSError(errno.EINVAL, "Invalid argument")

    rig.before_write = refuse
    rig.kernel.set_burst(pod["app"].cgroup, 0)
    rig.run(15)
    assert (drift.repairs, drift.contested) == (0, [])


def test_an_unreadable_cgroup_stops_no_other_repair(rig):
    pod, _drift = watched(rig)
    other = rig.add_pod("other")
    rig.apply()
    (rig.kernel.mount / pod.cgroup / "cpu.max").write_text("some nonsense")
    rig.kernel.set_burst(other.cgroup, 40)
    rig.run(2)
    assert rig.burst(other) == 40_000


def test_the_agent_writes_a_lost_record_again_from_memory(rig):
    rig.set_policy({})
    pod = rig.add_pod("web")
    rig.kernel.set_burst(pod.cgroup, 7_000)
    rig.start_agent()
    rig.run(1)
    rig.lose_record()
    rig.run(1)
    rig.disable()
    assert rig.bursts(pod) == [7_000, 0]


def test_resets_that_come_faster_than_the_usual_look_blame_nobody_either(rig):
    rig.set_policy({})
    pod = rig.add_pod("web")
    rig.start_agent()
    for _reset in range(100):
        rig.kernel.write(pod["app"].cgroup, "cpu.max.burst", str(rig.burst(pod["app"]) // 1000))
        rig.run(0.3)
    assert rig.burst(pod["app"]) == 40_000
    assert rig.agent.loop.drift.contested == []


def test_a_long_calm_hides_no_drift(each_rig):
    pod, drift = watched(each_rig)
    for cgroup in (pod.cgroup, pod["app"].cgroup, pod.cgroup):
        each_rig.run(20)
        each_rig.kernel.set_burst(cgroup, 40)
        each_rig.run(2)
        assert each_rig.bursts(pod) == [40_000, 40_000]
    assert drift.repairs == 3


def test_without_nri_a_container_that_returns_from_its_resize_gets_burst(rig):
    rig.set_policy({})
    pod = rig.add_pod("web", {"app": 800, "other": 100})
    rig.start_agent()
    pod.limits["app"] = 200
    rig.allocate()
    rig.stop(pod, "app")
    rig.run(5)
    assert rig.write_pod_quota(pod)
    rig.run(4)
    returned = rig.start(pod, "app")
    rig.write("var/lib/kubelet/actuated_pods_state", "after the restart")
    rig.run(0.1)
    assert rig.burst(returned) == 20_000
