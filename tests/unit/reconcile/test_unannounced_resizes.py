"""Kubelets that resize without an allocation file that we can read, and kubelets that cannot resize."""

import json
import os

import pytest
from cpuburst.node.runtime import nri
from cpuburst.policy.pods import Pod
from cpuburst.reconcile import undo
from cpuburst.reconcile.events import Lend
from cpuburst.reconcile.inputs import from_nri
from cpuburst.util.files import take_lock

ALLOCATED, OLDER = "var/lib/kubelet/allocated_pods_state", "var/lib/kubelet/pod_status_manager_state"


@pytest.fixture(params=["feature gate", "unknown format"])
def make_blind(request, make_rig):
    def make(**options):
        rig = make_rig(allocation_file=False, older_file=request.param == "feature gate", **options)
        if request.param == "unknown format":
            rig.write(ALLOCATED, '{"version": "v3", "data": "{}"}')
        rig.set_policy({"max_quota": "300%"})
        return rig

    return make


@pytest.fixture
def agent():
    """Leaves what a running agent does for other processes to see."""
    locks = []

    def run(rig, nri):
        locks.append(take_lock(rig.paths.agent_lock, 0))
        rig.write("run/cpuburst/agent.json", json.dumps({"nri": nri}))
        return lambda: os.close(locks.pop())

    yield run
    for lock in locks:
        os.close(lock)


def codes(result):
    return {finding.code for finding in result.findings} - {"unknown_allocation_format"}


@pytest.mark.parametrize("state", [None, "off", "deferred"])
def test_without_nri_a_pod_gets_no_burst_and_we_say_so(make_blind, agent, state):
    rig = make_blind()
    if state:
        agent(rig, state)
    pod = rig.add_pod("web")
    result = rig.apply()
    assert (rig.bursts(pod), codes(result)) == ([0, 0], {"no_resize_signal"})
    assert any("they get no burst" in warning for warning in result.warnings)
    assert rig.resize(pod, app=10)


@pytest.mark.parametrize("fate", ["killed", "frozen", "disconnected"])
def test_burst_lasts_as_long_as_the_agent_is_on_nri(make_blind, agent, fate):
    rig = make_blind()
    kill, pod = agent(rig, "connected"), rig.add_pod("web")
    assert (codes(rig.apply()), rig.bursts(pod)) == (set(), [40_000, 40_000])
    if fate == "killed":
        kill()
    elif fate == "frozen":
        os.utime(rig.paths.agent_status, (0, 0))
    else:
        rig.write("run/cpuburst/agent.json", '{"nri": "deferred"}')
    assert not rig.resize(pod, app=399)
    assert codes(rig.apply()) == {"no_resize_signal"}
    assert rig.actuate(pod)
    assert rig.quotas(pod) == [39_900, 39_900]


def test_the_release_after_the_agents_end_takes_its_burst_back_at_once(make_blind, agent):
    rig = make_blind()
    kill, pod = agent(rig, "connected"), rig.add_pod("web")
    rig.apply()
    assert (undo.release(rig.process()), rig.bursts(pod)) == ([], [40_000, 40_000])
    kill()
    assert (undo.release(rig.process()), rig.bursts(pod)) == ([], [0, 0])


def test_on_nri_a_downsize_passes_at_once(make_blind, agent):
    rig = make_blind()
    agent(rig, "connected")
    pod, process = rig.add_pod("web"), rig.process()
    rig.apply()
    seen = Pod(pod.uid, pod.namespace, pod.name, {}, {})
    process.handle(from_nri(process, nri.Event(nri.UPDATE, seen, pod["app"].id, "app", 20_000)))
    assert rig.resize(pod, app=200)


def test_burst_does_not_block_the_downsize_of_a_pod_level_limit_of_which_nri_is_silent(make_blind, agent):
    rig = make_blind()
    agent(rig, "connected")
    pod = rig.add_pod("web", {"a": 400, "b": 300}, pod_limit=800)
    rig.apply()
    assert rig.bursts(pod) == [40_000, 40_000, 30_000]
    pod.pod_limit = 400
    assert rig.write_pod_quota(pod)


@pytest.mark.parametrize("version", [1, 2])
def test_only_on_v1_does_a_pod_go_without_raises(make_blind, agent, version):
    rig = make_blind(cgroup_version=version)
    rig.set_policy({"max_quota": "300%", "lend_by": "raise"})
    agent(rig, "connected")
    pod = rig.add_pod("web", {"a": 400, "b": 100})
    assert codes(rig.apply()) == ({"raises_withheld"} if version == 1 else set())
    rig.process().handle(Lend({pod.uid: {pod["a"].id: 80_000}}))
    assert rig.quota(pod["a"]) == (40_000 if version == 1 else 119_999)
    pod.limits["b"] = 200
    assert rig.write_pod_quota(pod)


def test_a_policy_that_gives_no_burst_loses_nothing_and_gets_no_warning(make_blind):
    rig = make_blind()
    rig.set_policy({"burst": 0, "max_quota": "200%"})
    rig.add_pod("web")
    assert codes(rig.apply()) == set()


def test_after_a_lost_record_the_brake_takes_back_burst_that_is_withheld_by_now(make_blind, agent):
    rig = make_blind()
    kill, pod = agent(rig, "connected"), rig.add_pod("web", {"a": 400, "b": 100})
    rig.apply()
    kill()
    rig.lose_record()
    assert (rig.disable(), rig.bursts(pod)) == ([], [0, 0, 0])


def test_an_unknown_format_is_named_until_kubelet_writes_one_that_we_know(rig):
    rig.set_policy({})
    pod = rig.add_pod("web")
    rig.write(ALLOCATED, '{"version": "v3", "data": "{}"}')
    assert "allocation file has a format that this release does not know" in rig.apply().warnings[0]
    rig.allocate()
    assert (rig.apply().warnings, rig.bursts(pod)) == ([], [40_000, 40_000])


def test_a_kubelet_whose_folder_is_hidden_from_us_may_resize_any_pod(rig, monkeypatch):
    rig.set_policy({})
    pod, stat = rig.add_pod("web"), os.stat

    def sandboxed(path, **options):
        if str(path).startswith(f"{rig.root}/var/lib/kubelet/"):
            raise PermissionError(path)
        return stat(path, **options)

    monkeypatch.setattr(os, "stat", sandboxed)
    assert (codes(rig.apply()), rig.bursts(pod)) == ({"no_resize_signal"}, [0, 0])


def test_the_lender_is_told_that_it_cannot_raise(make_blind):
    rig = make_blind(cgroup_version=1)
    rig.set_policy({"max_quota": "300%", "lend_by": "raise"})
    pod = rig.add_pod("web")
    rig.start_agent()
    rig.demand[pod["app"].id] = 2
    rig.run(2)
    assert (rig.row(pod["app"])["lending"]["refused"], rig.quotas(pod)) == ("cannot_raise", [40_000, 40_000])


def test_the_agent_takes_burst_back_as_soon_as_kubelet_is_given_the_feature_gate(make_rig):
    rig = make_rig(allocation_file=False)
    rig.set_policy({})
    pod = rig.add_pod("web")
    rig.start_agent()
    rig.run(2)
    assert rig.bursts(pod) == [40_000, 40_000]
    rig.write(OLDER, json.dumps({"allocationEntries": {pod.uid: {"app": {"cpu": "10m"}}}}))
    rig.run(2)
    assert rig.bursts(pod) == [0, 0]


def test_the_older_file_of_1_32_is_known_too(make_rig):
    rig = make_rig(allocation_file=False)
    rig.set_policy({})
    admitted, later = rig.add_pod("admitted"), rig.add_pod("after-the-gate-was-switched-off")
    data = {"allocationEntries": {admitted.uid: {"app": {"limits": {"cpu": "400m"}}}}}
    rig.write(OLDER, json.dumps({"data": json.dumps(data), "checksum": 1}))
    rig.apply()
    assert (rig.burst(admitted), rig.burst(later)) == (0, 40_000)


@pytest.mark.parametrize(
    "options",
    [{"allocation_file": False}, {"allocation_file": True, "older_file": True}],
    ids=["cannot resize", "upgraded, with the older file left over"],
)
def test_any_other_kubelet_needs_neither_care_nor_a_warning(make_rig, agent, options):
    rig = make_rig(cgroup_version=1, **options)
    rig.set_policy({"max_quota": "300%"})
    agent(rig, "off")
    pod = rig.add_pod("web", {"a": 400, "b": 100})
    assert (rig.apply().findings, rig.bursts(pod)) == ([], [50_000, 40_000, 10_000])
    rig.process().handle(Lend({pod.uid: {pod["a"].id: 80_000}}))
    assert rig.quota(pod["a"]) == 119_999
