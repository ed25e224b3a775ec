"""A registration holds up the node's containers, so the agent makes few, and only at safe moments."""

import json

import pytest
from fakes.rig import wait_until


def settings(rig, **values):
    rig.write("etc/cpuburst/node.json", json.dumps(values))


def pending(rig, plug):
    plugin = plug()
    plugin.runtime.accept()
    rig.now += 6
    wait_until(lambda: plugin.link.state == "pending")
    return plugin


@pytest.mark.parametrize("runtime", ["containerd 1.7.26", "containerd v2.0.3", "cri-o 1.31.0", "other 1"])
@pytest.mark.parametrize(("grace_s", "told"), [(31, "31 s"), (None, "an unknown time")])
def test_it_stays_off_while_a_container_may_be_slow_to_stop(rig, plug, runtime, grace_s, told):
    rig.cri.name, rig.cri.version = runtime.split()
    rig.add_pod("quick")
    slow = rig.add_pod("db", grace_s=grace_s)
    plugin = plug()
    assert plugin.stays("deferred")
    assert plugin.link.detail.startswith(f"default/db/app may take {told} to stop")
    slow["app"].state = 2
    assert plugin.connect().link.state == "connected"


@pytest.mark.parametrize(
    ("version", "chosen"),
    [("1.7.25", {}), ("2.0.2", {}), ("2.1.9", {"nri": "always"}), ("2.1.9", {"nri_max_delay": "600"})],
)
def test_it_registers_where_a_slow_stop_does_not_matter_or_is_allowed(rig, plug, version, chosen):
    rig.cri.version = version
    rig.add_pod("db", grace_s=600)
    settings(rig, **chosen)
    assert plug().connect().link.state == "connected"


@pytest.mark.parametrize(
    "runtime",
    ["containerd 1.7.0", "containerd v1.7.13", "containerd 1.7.15-k3s1", "containerd dev", "cri-o 1.30.9"],
)
def test_it_never_registers_with_a_runtime_that_can_deadlock(rig, plug, runtime):
    rig.cri.name, rig.cri.version = runtime.split()
    settings(rig, nri="always")
    assert plug().stays(f"{rig.cri.name}-can-deadlock")


def test_it_does_not_register_while_the_version_cannot_be_asked(rig, plug):
    rig.cri.stop()
    assert plug().stays("disconnected")


def test_off_hangs_up_and_stays_off(plug):
    plugin = plug().connect()
    plugin.link.settings = plugin.link.settings._replace(nri="off")
    assert plugin.stays("off")


def test_disable_and_enable_keep_the_connection(rig, plug):
    plugin = plug().connect()
    rig.disable()
    assert rig.bursts(rig.add_pod("while-off")) == [0, 0]
    rig.enable()
    assert rig.bursts(rig.add_pod("web")) == [40_000, 40_000]
    assert (plugin.link.state, plugin.runtime.has_caller()) == ("connected", False)


def test_a_pending_registration_is_waited_for_however_long_it_takes(rig, plug):
    plugin = pending(rig, plug)
    rig.now += 3600
    plugin.runtime.call("NewMethod", b"")
    plugin.runtime.synchronize()
    wait_until(lambda: plugin.link.state == "connected")
    assert not plugin.runtime.has_caller()


@pytest.mark.parametrize(("was_answered", "pause_s"), [(True, 60), (False, 90)])
def test_a_new_agent_does_not_hold_up_the_node_again_at_once(rig, plug, was_answered, pause_s):
    plugin = pending(rig, plug)
    if was_answered:
        plugin.runtime.synchronize()
        wait_until(lambda: plugin.link.state == "connected")
    plugin.restart()
    rig.now += pause_s - 1
    assert plugin.stays("paused")
    rig.now += 1
    plugin.runtime.hang_up()
    plugin.connect()


def test_it_leaves_the_queue_behind_another_registration(rig, plug):
    plugin = plug()
    wait_until(plugin.runtime.is_called)
    rig.now += 11
    wait_until(lambda: plugin.link.state == "paused")
    assert plugin.runtime.has_caller()
    assert plugin.stays("paused")


def test_it_reconnects_ever_more_slowly_while_synchronize_fails(rig, plug):
    plugin = plug()
    for gap_s in (1, 2, 4, 8):
        plugin.runtime.accept()
        plugin.runtime.hang_up()
        assert plugin.stays("paused")
        rig.now += gap_s - 0.5
        assert plugin.stays("paused")
        rig.now += 0.5
    plugin.connect()
    assert rig.bursts(rig.add_pod("web")) == [40_000, 40_000]


@pytest.mark.parametrize(("state", "said"), [("pending", "registration is pending"), ("deferred", ": why")])
def test_status_warns(rig, state, said):
    rig.set_policy({})
    rig.start_agent()
    rig.write("run/cpuburst/agent.json", json.dumps({"nri": state, "nri_detail": "why"}))
    (warning,) = rig.status()["warnings"]
    assert said in warning
    assert [each["code"] for each in rig.status()["findings"]] == [f"nri_{state}"]
