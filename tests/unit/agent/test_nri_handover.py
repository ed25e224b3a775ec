"""The connection passes from agent to agent, and from the stub to the agent, with no late registration."""

import contextlib
import json
import os
import shutil
import socket

import pytest
from ansible_collections.cpuburst.node.plugins.module_utils.provision import nri_stub
from cpuburst.agent.nri_connection import Connection
from cpuburst.util.paths import NodePaths
from fakes.node import FakeNode
from fakes.nri_runtime import PATIENCE_S, NriRuntime
from fakes.nri_systemd import AgentService
from fakes.rig import wait_until

# So that no answer in these tests is given for lack of time.
TIMEOUT_MS = 300_000


@pytest.fixture
def node():
    """A late registration would be allowed here, so the tests can tell that none is tried."""
    with FakeNode() as node:
        node.set_policy({})
        yield node


@pytest.fixture
def stub(node):
    path = node.root / "90-cpuburst"
    path.write_bytes(nri_stub.program(NodePaths(str(node.root))))
    path.chmod(0o755)
    return path


@pytest.fixture
def runtime(node):
    with contextlib.closing(NriRuntime(node.root / "run/nri/nri.sock")) as runtime:
        yield runtime


@pytest.fixture
def service(node):
    with contextlib.closing(AgentService(node.root)) as service:
        yield service


@pytest.fixture
def connected(runtime, stub, service):
    runtime.launch(stub, timeout_ms=TIMEOUT_MS)
    runtime.synchronize()
    service.start()
    wait_until(service.stored)
    assert runtime.stub.wait(PATIENCE_S) == 0


def burst_at_start(node, runtime, name, **options):
    pod = node.add_pod(name, **options)
    runtime.send_event("StartContainer", pod, pod["app"], None)
    return node.burst(pod["app"])


def state(node):
    with contextlib.suppress(FileNotFoundError):
        return json.loads((node.root / "run/cpuburst/agent.json").read_text())["nri"]


@pytest.mark.parametrize("end", ["kill", "terminate", "upgrade"])
def test_the_next_agent_answers_the_call_that_waited_for_it(node, runtime, service, connected, end):
    if end == "upgrade":
        wait_until(lambda: state(node) == "connected")
        service.helper.write_text(service.helper.read_text() + "# a newer release\n")
    else:
        getattr(service.process, end)()
    service.process.wait(PATIENCE_S)
    runtime.while_waiting = service.start
    assert burst_at_start(node, runtime, "web") == 40_000
    assert (service.stored(), runtime.has_caller()) == ([f"nri-{TIMEOUT_MS}"], False)


def test_a_late_registration_is_kept_too(node, runtime, service):
    service.start()
    runtime.accept()
    runtime.synchronize()
    wait_until(service.stored)
    service.kill()
    service.start()
    assert (runtime.call("NewMethod", b""), runtime.has_caller()) == (b"", False)


def test_a_call_that_is_being_handled_is_still_whole_for_the_next_process(node, runtime, stub):
    def die(event, timeout_s):
        raise SystemExit

    def answer_twice():
        assert first.wait()
        with pytest.raises(SystemExit):
            first.answer(die)
        Connection(first._link, "nri-1000").answer(
            lambda event, timeout_s: seen.append((event.pod.name, timeout_s))
        )

    runtime.launch(stub)
    runtime.synchronize()
    path, seen = node.root / f"run/cpuburst/nri-stubs/{os.getpid()}", []
    with contextlib.closing((first := Connection.from_stub(str(path)))._link):
        runtime.while_waiting = answer_twice
        burst_at_start(node, runtime, "web")
    assert seen == [("web", 0.2)]


def test_a_call_too_large_to_stay_in_the_socket_is_answered(node, runtime, service, connected):
    assert burst_at_start(node, runtime, "web", annotations={"a": "b" * 1_000_000}) == 40_000
    wait_until(service.stored)


def test_no_agent_inherits_the_second_half_of_a_call(runtime, service, connected):
    runtime.write(b"\0\0\0\1\0\0\1\0half")
    wait_until(lambda: not service.stored())
    service.kill()
    assert runtime.is_hung_up_on()


@pytest.mark.parametrize("when", ["running", "restarted"])
def test_off_hangs_up_though_systemd_holds_the_connection(node, runtime, service, connected, when):
    if when == "restarted":
        service.kill()
    node.write("etc/cpuburst/node.json", json.dumps({"nri": "off"}))
    if when == "restarted":
        service.start()
    assert runtime.is_hung_up_on()
    assert not service.stored()


def test_a_restarted_runtime_connects_an_agent_that_may_not_register(node, runtime, stub, service):
    node.cri.version = "2.1.9"
    node.add_pod("db", grace_s=300)
    service.start()
    wait_until(lambda: state(node) == "deferred")
    for name in ("first", "second"):
        runtime.hang_up()
        runtime.launch(stub, timeout_ms=TIMEOUT_MS)
        runtime.synchronize()
        assert runtime.stub.wait(PATIENCE_S) == 0
        assert burst_at_start(node, runtime, name) == 40_000
    assert not runtime.has_caller()


@pytest.mark.parametrize("configure_first", [False, True])
def test_without_an_agent_the_stub_registers_as_it_would_and_answers_every_call(
    node, runtime, stub, configure_first
):
    registration, events = runtime.launch(stub, configure_first)
    assert (registration.plugin_name, registration.plugin_idx, events) == ("cpuburst", "90", 0x3A0)
    runtime.synchronize(more=True)
    runtime.synchronize()
    assert burst_at_start(node, runtime, "web", annotations={"a": "b" * 1_000_000}) == 0
    assert int((node.root / f"/proc/{runtime.stub.pid}/coredump_filter").read_text(), 16) == 0
    assert (node.root / "run/cpuburst/nri-stubs").stat().st_mode & 0o777 == 0o700


def test_the_stub_outlasts_an_agent_that_died_as_it_came(node, runtime, stub):
    runtime.launch(stub)
    runtime.synchronize()
    with socket.socket(socket.AF_UNIX) as agent:
        agent.shutdown(socket.SHUT_RD)
        agent.connect(f"{node.root}/run/cpuburst/nri-stubs/{os.getpid()}")
    for _call in range(3):
        runtime.call("NewMethod", b"")


@pytest.mark.parametrize("gone", ["stub", "run folder", "runtime"])
def test_a_waiting_stub_ends_when_it_has_lost_its_purpose(node, runtime, stub, gone):
    runtime.launch(stub)
    runtime.synchronize()
    {
        "stub": stub.unlink,
        "run folder": lambda: shutil.rmtree(node.root / "run/cpuburst"),
        "runtime": runtime.hang_up,
    }[gone]()
    runtime.stub.wait(PATIENCE_S)
    assert not list(node.root.glob("run/cpuburst/nri-stubs/*"))


def test_the_stub_of_a_second_runtime_is_left_alone(node, service):
    (node.root / "run/cpuburst/nri-stubs").mkdir(parents=True)
    with socket.socket(socket.AF_UNIX) as other:
        other.bind(f"{node.root}/run/cpuburst/nri-stubs/1")
        other.listen()
        other.setblocking(False)
        service.start()
        wait_until(lambda: state(node) == "off")
        with pytest.raises(BlockingIOError):
            other.accept()
