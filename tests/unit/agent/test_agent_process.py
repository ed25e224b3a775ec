"""`cpuburst agent` as a real process, with its threads and its talk with systemd."""

import contextlib
import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import cpuburst
import pytest
from cpuburst.node.heartbeat import agent_is_healthy
from cpuburst.util.files import take_lock
from cpuburst.util.paths import NodePaths
from fakes.node import FakeNode
from fakes.nri_runtime import PATIENCE_S, NriRuntime
from fakes.rig import wait_until


@pytest.fixture
def node():
    with FakeNode() as node:
        node.set_policy({"max_quota": "300%", "lend_by": "raise"})
        yield node


@pytest.fixture
def agent(node):
    launcher = node.root / "cpuburst-launcher"
    launcher.write_text("from cpuburst.cli import run\nrun()\n")
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(str(node.root / "notify"))
        systemd.settimeout(PATIENCE_S)
        environment = {
            "NOTIFY_SOCKET": systemd.getsockname(),
            "PYTHONPATH": Path(cpuburst.__file__).parents[1],
        }
        command = [sys.executable, launcher, "agent", "--root", node.root]
        with subprocess.Popen(command, env=os.environ | environment) as process:
            try:
                assert [systemd.recv(64), systemd.recv(64)] == [b"READY=1", b"WATCHDOG=1"]
                yield process
            finally:
                process.kill()


def test_it_serves_nri_scales_and_takes_back_when_stopped(node, agent):
    with contextlib.closing(NriRuntime(node.root / "run/nri/nri.sock")) as runtime:
        runtime.accept()
        runtime.synchronize()
        pod = node.add_pod("web")
        # On a slow machine the agent may leave an event to its next pass.
        runtime.send_event("StartContainer", pod, pod["app"], None)

        def is_raised():
            node.kernel.account(pod["app"].cgroup, 100, throttled=True)
            return "119999" in (node.kernel.mount / pod["app"].cgroup / "cpu.max").read_text()

        wait_until(is_raised)
        agent.terminate()
        assert agent.wait(PATIENCE_S) == 0
    assert (node.quota(pod), node.quota(pod["app"]), node.burst(pod["app"])) == (40_000, 40_000, 40_000)


def test_it_exits_when_its_artefact_is_replaced(node, agent):
    node.write("cpuburst-launcher", "a newer release")
    assert agent.wait(PATIENCE_S) == 0


def test_new_settings_reach_it_on_the_same_nri_connection(node, agent):
    with contextlib.closing(NriRuntime(node.root / "run/nri/nri.sock")) as runtime:
        runtime.accept()
        runtime.synchronize()
        pod = node.add_pod("web")
        runtime.send_event("StartContainer", pod, pod["app"], None)
        # Unlike a cgroup's, this file is empty for a moment while the agent writes it.
        burst_file = node.kernel.mount / pod.cgroup / "cpu.max.burst"
        wait_until(lambda: burst_file.read_text() == "40000\n")
        node.write("etc/cpuburst/node.json", json.dumps({"mode": "report"}))
        wait_until(lambda: burst_file.read_text() == "0\n")
        runtime.send_event("StartContainer", pod, pod["app"], None)
        assert (agent.poll(), runtime.has_caller()) == (None, False)


def test_a_start_goes_ahead_while_the_lock_is_held_and_gets_its_burst_afterwards(node, agent):
    with contextlib.closing(NriRuntime(node.root / "run/nri/nri.sock")) as runtime:
        runtime.accept()
        runtime.synchronize()
        lock = take_lock(str(node.root / "run/cpuburst/lock"), PATIENCE_S)
        pod = node.add_pod("web")
        runtime.send_event("StartContainer", pod, pod["app"], None)
        assert node.burst(pod) == 0
        os.close(lock)
        wait_until(lambda: (node.kernel.mount / pod.cgroup / "cpu.max.burst").read_text() == "40000\n")


def test_without_nri_it_makes_the_passes_and_its_heartbeat_ends_with_it(node, agent):
    paths = NodePaths(str(node.root))
    wait_until(lambda: agent_is_healthy(paths))
    # Nothing but the link to its log tells of this container.
    burst_file = node.kernel.mount / node.add_pod("web", allocate=False).cgroup / "cpu.max.burst"
    wait_until(lambda: burst_file.read_text() == "40000\n")
    agent.kill()
    agent.wait()
    assert not agent_is_healthy(paths)


def test_a_core_dump_would_hold_none_of_its_memory(agent):
    assert int(Path(f"/proc/{agent.pid}/coredump_filter").read_text(), 16) == 0
