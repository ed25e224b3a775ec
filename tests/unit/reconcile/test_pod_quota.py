"""The pod's own quota: kubelet writes it once, and adds to it what its allocation file does not show."""

import pytest


@pytest.fixture(params=[False, True], ids=["init containers left out", "init containers allocated"])
def start(request, rig):
    rig.allocates_init_containers = request.param
    rig.set_policy({})

    def start(limits, init=None, overhead=0):
        fields = {"init_limits": {"setup": init} if init else {}, "overhead": overhead}
        pod = rig.add_pod("web", limits, start=False, runtime_handler="crun" if overhead else "", **fields)
        if init:
            rig.start(pod, "setup")
            assert rig.apply().warnings == []
            rig.stop(pod, "setup")
        for name in limits:
            rig.start(pod, name)
        assert rig.apply().warnings == []
        rig.now += 11
        assert rig.apply().warnings == []
        return pod

    return start


def race(rig, pod, **limits):
    """The containers' burst is gone in time for kubelet, and the pod's is not."""
    for name in limits:
        rig.kernel.set_burst(pod[name].cgroup, 0)
    assert not rig.resize(pod, **limits)
    assert rig.refused.pop() == pod.cgroup


def settle(rig):
    rig.apply()
    rig.now += 11
    return rig.apply().warnings


@pytest.mark.parametrize(
    ("init", "overhead", "quota"),
    [(None, 0, 30_000), (None, 250, 55_000), (100, 0, 30_000), (500, 0, 50_000), (500, 250, 75_000)],
)
def test_a_raced_downsize_is_finished(rig, start, init, overhead, quota):
    pod = start({"a": 800, "b": 100}, init, overhead)
    race(rig, pod, a=200)
    assert settle(rig) == []
    assert (rig.quota(pod), rig.burst(pod)) == (quota, 30_000)


def test_also_the_second_time_and_after_the_runtime_has_removed_the_init_container(rig, start):
    pod = start({"a": 1600}, 300, 50)
    pod.containers.remove(pod["setup"])
    for limit, quota in ((800, 85_000), (100, 35_000)):
        race(rig, pod, a=limit)
        assert (settle(rig), rig.quota(pod)) == ([], quota)


@pytest.mark.parametrize("overhead", [0, 250])
def test_a_container_that_is_away_is_neither_overhead_nor_an_init_container(rig, start, overhead):
    pod = start({"a": 800, "b": 100}, overhead=overhead)
    rig.stop(pod, "b")
    rig.apply()
    race(rig, pod, a=200)
    assert (settle(rig), rig.quota(pod)) == ([], 30_000 + overhead * 100)


@pytest.mark.parametrize("overhead", [0, 250])
def test_an_init_container_with_the_largest_limit_is_no_wrong_quota(rig, start, overhead):
    pod = start({"a": 400}, 900, overhead)
    pod.limits["a"] = 200
    rig.allocate()
    rig.apply()
    assert rig.actuate(pod)
    assert (settle(rig), rig.quota(pod)) == ([], 90_000 + overhead * 100)


def test_nor_is_one_that_ran_beside_a_sidecar(rig, start):
    pod = start({"a": 400, "sidecar": 100}, 900)
    rig.kernel.set_quota(pod.cgroup, 100_000)
    assert settle(rig) == []
    pod.limits["a"] = 200
    rig.allocate()
    rig.apply()
    assert rig.update(pod, pod["a"], 20_000)
    assert (settle(rig), rig.quota(pod)) == ([], 100_000)


def test_an_init_containers_limit_is_asked_for_once(rig, start):
    start({"a": 400}, 900)
    assert rig.cri.calls["ContainerStatus"] == 2


def test_a_resize_that_takes_minutes_gets_a_warning(rig, start):
    pod = start({"a": 400})
    pod.limits["a"] = 200
    rig.allocate()
    assert settle(rig) == []
    rig.now += 180
    (warning,) = rig.apply().warnings
    assert "default/web: its resize has not finished after 3 minutes" in warning
    assert rig.actuate(pod)
    assert settle(rig) == []
    pod.limits["a"] = 100
    rig.allocate()
    assert settle(rig) == []
