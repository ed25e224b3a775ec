"""The agent's loop on a fake clock: when it wakes, and what it does while the runtime is being asked."""

import json
from pathlib import Path
from unittest import mock

import pytest
from cpuburst.node.heartbeat import agent_is_healthy


def errors(rig):
    return rig.status()["agent"]["errors"]


def metric(rig, name):
    lines = Path(rig.paths.metrics).read_text().splitlines()
    return next(float(line.split()[-1]) for line in lines if line.startswith(f"cpuburst_{name} "))


@pytest.mark.parametrize("phase_s", [0, 0.1, 0.2, 0.6, 1.4])
def test_without_nri_a_start_is_served_within_half_a_second(rig, phase_s):
    rig.set_policy({})
    rig.start_agent()
    rig.sleep(phase_s)
    pod = rig.add_pod("web", allocate=False)
    rig.sleep(0.5)
    assert rig.bursts(pod) == [40_000, 40_000]


def test_on_nri_an_idle_agent_wakes_four_times_in_three_seconds_and_lists_every_two_minutes(rig):
    rig.set_policy({})
    rig.add_pod("web")
    rig.start_agent(nri=True)
    rig.sleep(20)
    rig.cri.calls.clear()
    with mock.patch.object(rig.agent, "tick", wraps=rig.agent.tick) as tick:
        rig.sleep(240)
    # Twice more for the passes.
    assert (tick.call_count, rig.cri.calls["ListContainers"]) == (320 + 2, 2)


def test_a_pass_that_waits_for_the_runtime_holds_up_neither_a_start_nor_a_repair(rig):
    rig.set_policy({})
    old = rig.add_pod("old")
    rig.start_agent(nri=True)
    rig.agent.is_runtime_slow = True
    rig.agent.loop.request_pass()
    rig.sleep(1)
    new = rig.add_pod("new")
    rig.kernel.set_burst(old.cgroup, 0)
    rig.sleep(2)
    assert (rig.bursts(old), rig.bursts(new)) == ([40_000, 40_000], [40_000, 40_000])


def test_a_pass_that_hangs_ends_the_heartbeat_until_it_has_finished(rig):
    rig.set_policy({})
    rig.start_agent(nri=True)
    rig.agent.is_runtime_slow = True
    rig.agent.loop.request_pass()
    rig.sleep(35)
    assert (rig.agent.loop.applied, rig.agent.loop.errors) == (None, ["a pass has not finished after 30 s"])
    rig.agent.is_runtime_slow = False
    rig.sleep(2)
    assert rig.agent.loop.applied


def test_a_list_from_before_a_resize_brings_no_top_up_during_it(rig):
    rig.set_policy({"max_quota": "300%", "lend_by": "top-up"})
    pod = rig.add_pod("web")
    rig.start_agent(nri=True)
    rig.demand = {pod["app"].id: 1}
    rig.run(2)
    rig.agent.is_runtime_slow = True
    rig.agent.loop.request_pass()
    rig.run(0.2)
    rig.agent.background.get_nowait()()
    # The list now waits behind the resize, as if its thread had been slower.
    older_list = rig.agent.loop._inbox.get_nowait()
    rig.resize(pod, app=200)
    rig.run(0.1)
    rig.agent.loop._inbox.put(older_list)
    rig.agent.is_runtime_slow = False
    rig.run(1)
    rig.writes.clear()
    rig.run(5)
    assert (rig.row(pod["app"])["resizing"], rig.writes) == (True, [])


def test_the_background_leaves_the_loops_record_and_caches_alone(rig):
    rig.set_policy({})
    rig.write("etc/cpuburst/node.json", json.dumps({"metrics_dir": "/metrics"}))
    rig.add_pod("web")
    rig.start_agent()
    rig.agent.is_runtime_slow = True
    rig.sleep(31)
    loops_own = rig.agent.loop.reconciler
    for _listing_then_metrics in range(2):
        with mock.patch.dict(vars(loops_own), clear=True):
            rig.agent.background.get_nowait()()
        rig.agent.deliver()
    assert (metric(rig, "agent_running"), rig.agent.loop.errors) == (1, [])


def test_it_writes_the_metrics_twice_a_minute_also_when_its_passes_fail(rig):
    rig.set_policy({})
    rig.add_pod("web")
    rig.start_agent()
    rig.write("etc/cpuburst/node.json", json.dumps({"metrics_dir": "/metrics"}))
    rig.sleep(1)
    assert metric(rig, "last_success_timestamp_seconds") > 0
    rig.cri.stop()
    for path in (rig.paths.metrics, rig.paths.last_success):
        Path(path).unlink()
    rig.sleep(30)
    assert metric(rig, "last_success_timestamp_seconds") == 0


def test_a_failed_pass_is_shown_and_tried_again(rig):
    rig.add_pod("web")
    rig.start_agent()
    rig.sleep(2)
    assert "policy.json" in json.loads(Path(rig.paths.agent_status).read_text())["errors"][0]
    rig.set_policy({})
    rig.sleep(2)
    assert (errors(rig), rig.bursts(rig.pods[0])) == ([], [40_000, 40_000])


@pytest.mark.parametrize("obstacle", ["full disk", "held lock"])
def test_a_raise_that_has_ended_stays_ended_while_the_record_cannot_be_saved(each_rig, obstacle):
    rig = each_rig
    rig.set_policy({"max_quota": "300%", "quota_budget": "3s"})
    pod = rig.add_pod("web")
    rig.start_agent()
    rig.demand = {pod["app"].id: 1}
    rig.run(1)
    assert rig.quota(pod["app"]) > 40_000
    with mock.patch.object(rig, "disk_is_full", True) if obstacle == "full disk" else rig.lock_held():
        rig.run(10)
        assert rig.cpus_used(10, pod["app"], steps=1) == [pytest.approx(0.4, abs=0.001)]
        assert errors(rig)
        assert not agent_is_healthy(rig.paths)
    rig.run(8)
    assert (errors(rig), rig.quota(pod["app"]), agent_is_healthy(rig.paths)) == ([], 40_000, True)
