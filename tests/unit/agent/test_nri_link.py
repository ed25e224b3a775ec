"""The agent's NRI thread against a stand-in runtime."""

import contextlib
import threading

import pytest
from cpuburst.agent.nri_link import NriLink
from fakes.nri_runtime import NriRuntime
from fakes.rig import wait_until


class Impatient(threading.Event):
    """A stop flag that cuts every pause short, and notes how long it was meant to be."""

    def __init__(self):
        super().__init__()
        self.pauses = []

    def wait(self, timeout=None):
        self.pauses.append(timeout)
        return super().wait(0.005)


class Plugin:
    def __init__(self, rig, **options):
        self.runtime = NriRuntime(rig.root / "run/nri/nri.sock", **options)
        self.stopping, self.pass_wanted = Impatient(), threading.Event()
        self.link = NriLink(rig.process(), self.pass_wanted.set, self.stopping)
        self._thread = threading.Thread(target=self.link.run)
        self._thread.start()
        rig.on_event = self.runtime.send_event

    def connect(self):
        self.runtime.accept()
        self.runtime.synchronize()
        wait_until(self.pass_wanted.is_set)
        self.pass_wanted.clear()
        return self

    def close(self):
        self.stopping.set()
        self.runtime.close()
        self._thread.join()


@pytest.fixture
def plug(rig):
    rig.set_policy({})
    with contextlib.ExitStack() as stack:
        yield lambda **options: stack.enter_context(contextlib.closing(Plugin(rig, **options)))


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


def test_it_reconnects_ever_more_slowly_while_synchronize_fails(rig, plug):
    plugin = plug()
    for _ in range(4):
        plugin.runtime.accept()
        plugin.runtime.hang_up()
    plugin.connect()
    assert plugin.stopping.pauses == [1, 2, 4, 8]
    assert rig.bursts(rig.add_pod("web")) == [40_000, 40_000]


@pytest.mark.parametrize("version", ["1.7.0", "v1.7.13", "1.7.15-k3s1", "unreadable"])
def test_it_never_registers_with_a_containerd_that_can_deadlock(rig, plug, version):
    rig.cri.version = version
    plugin = plug()
    wait_until(lambda: len(plugin.stopping.pauses) > 2)
    assert (plugin.link.state, plugin.runtime.has_caller()) == ("containerd-can-deadlock", False)


def test_it_does_not_register_while_the_version_cannot_be_asked(rig, plug):
    rig.cri.stop()
    plugin = plug()
    wait_until(lambda: len(plugin.stopping.pauses) > 2)
    assert not plugin.runtime.has_caller()


def test_the_runtime_does_not_wait_for_the_records_last_save(rig, plug):
    plugin = plug().connect()
    pod = rig.add_pod("web", {"a": 400, "b": 100})
    answered, was_answered_at_each_save = threading.Event(), []

    def hold_up_last_save(target):
        if target == rig.paths.record and rig.burst(pod) == 40_000:
            was_answered_at_each_save.append(answered.wait(60))

    rig.before_write = hold_up_last_save
    rig.stop(pod, "b")
    answered.set()
    plugin.runtime.synchronize()
    assert was_answered_at_each_save == [True]
