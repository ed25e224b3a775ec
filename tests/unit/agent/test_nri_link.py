"""The agent's answers to a stand-in NRI runtime."""

import pytest
from fakes.rig import wait_until


@pytest.mark.parametrize("per_event_methods", [False, True])
@pytest.mark.parametrize("frame_size", [1, 7, 4096])
def test_burst_is_there_when_the_reply_comes_and_resizes_pass(rig, plug, per_event_methods, frame_size):
    plug(per_event_methods=per_event_methods, frame_size=frame_size).connect()
    rig.cri.answering.clear()
    pod = rig.add_pod("web", {"a": 800, "b": 100})
    assert rig.bursts(pod) == [90_000, 80_000, 10_000]
    assert rig.resize(pod, a=200)
    assert rig.bursts(pod) == [30_000, 20_000, 10_000]
    rig.stop(pod, "b")
    assert rig.bursts(pod) == [20_000, 20_000]


@pytest.mark.parametrize("configure_first", [False, True])
def test_connected_only_after_the_last_part_of_synchronize(plug, configure_first):
    plugin = plug()
    registration, events = plugin.runtime.accept(configure_first)
    assert (registration.plugin_name, registration.plugin_idx, events) == ("cpuburst", "90", 0x3A0)
    plugin.runtime.synchronize(more=True)
    plugin.runtime.synchronize(more=True)
    assert plugin.link.state != "connected"
    plugin.runtime.synchronize()
    wait_until(lambda: plugin.link.state == "connected")


def test_no_reply_is_an_error_and_no_log_line_quotes_a_message(rig, plug, caplog):
    plugin = plug().connect()
    for method in ("StartContainer", "UpdateContainer", "StopContainer", "StateChange", "NewMethod"):
        for payload in (b"", b"\xff\xff", b"\x0a\x05ab"):
            assert plugin.runtime.call(method, payload) == b""
    rig.write("etc/cpuburst/policy.json", "{")
    assert rig.bursts(rig.add_pod("web")) == [0, 0]
    assert plugin.pass_wanted.is_set()
    assert "swordfish" not in caplog.text


def test_with_the_lock_held_a_start_is_left_to_a_pass_and_a_resize_still_passes(rig, plug):
    plugin = plug().connect()
    pod = rig.add_pod("web")
    with rig.lock_held():
        assert rig.bursts(rig.add_pod("late")) == [0, 0]
        assert rig.resize(pod, app=100)
    assert plugin.pass_wanted.is_set()


def test_an_update_of_the_cpuset_alone_is_no_resize(rig, plug):
    plugin = plug().connect()
    pod = rig.add_pod("web")
    plugin.runtime.send_event("UpdateContainer", pod, pod["app"], None)
    assert not rig.row(pod["app"])["resizing"]
