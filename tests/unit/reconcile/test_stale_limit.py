"""Limits that cannot be trusted: CRI-O forgets resizes at a restart, and kubelet can change its file."""

import pytest
from cpuburst.reconcile.model import Phase


def resized_and_forgotten(rig, before, after):
    pod = rig.add_pod("web", {"app": before})
    assert rig.resize(pod, app=after)
    pod["app"].quota_us = before * 100
    return pod


@pytest.mark.parametrize(("before", "after"), [(400, 1000), (1000, 400)])
def test_the_cgroup_and_kubelet_outvote_the_runtime(each_rig, before, after):
    each_rig.set_policy({})
    pod = resized_and_forgotten(each_rig, before, after)
    assert each_rig.apply().warnings == []
    assert (each_rig.burst(pod), each_rig.burst(pod["app"])) == (after * 100, after * 100)
    state = each_rig.process().record.load()
    assert (state.pods[pod.uid].phase, state.limits) == (Phase.STEADY, {pod["app"].id: after * 100})
    each_rig.apply()
    assert each_rig.cri.calls["ContainerStatus"] == 1


def test_such_a_container_may_borrow_from_its_real_limit(rig):
    rig.set_policy({"max_quota": "200%"})
    pod = resized_and_forgotten(rig, 400, 1000)
    rig.apply()
    rig.start_agent(False)
    rig.demand[pod["app"].id] = 3
    rig.run(2)
    rig.apply()
    assert (rig.quota(pod["app"]), rig.burst(pod["app"])) == (199_999, 100_000)


def test_kubelet_alone_does_not_outvote_it(rig):
    rig.set_policy({})
    pod = rig.add_pod("web", {"app": 400})
    pod.limits["app"] = 1000
    rig.allocate()
    rig.apply()
    assert rig.process().record.load().limits == {pod["app"].id: 40_000}


def test_the_cgroup_alone_does_not_outvote_it(rig):
    rig.set_policy({})
    pod = rig.add_pod("web", {"app": 400})
    rig.kernel.set_quota(pod["app"].cgroup, 100_000)
    rig.apply()
    assert rig.burst(pod["app"]) == 40_000


def test_a_quota_that_systemd_rounded_up_is_not_taken_for_a_finished_resize(rig):
    rig.set_policy({})
    pod = rig.add_pod("web", {"app": 125})
    rig.kernel.set_quota(pod["app"].cgroup, 13_000)
    pod.limits["app"] = 130
    rig.allocate()
    rig.apply()
    assert rig.burst(pod["app"]) == 12_500
