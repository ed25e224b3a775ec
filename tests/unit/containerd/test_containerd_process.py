"""The parts of the node code that deal with real processes and sockets."""

import os
import signal
import socket
import time

import pytest
from ansible_collections.cpuburst.node.plugins.module_utils.containerd import daemon, restart
from ansible_collections.cpuburst.node.plugins.module_utils.containerd.messages import NriRefusal


@pytest.mark.parametrize(
    ("command_line", "config"),
    [
        ("containerd --log-level debug", None),
        ("containerd -c a.toml", "a.toml"),
        ("containerd -config=/a=b --root /r", "/a=b"),
        ("containerd --config /a --config /b", "/b"),
    ],
)
def test_the_config_flag(command_line, config):
    assert daemon.config_argument(command_line.split()) == config


def test_a_socket_file_without_a_listener_is_no_proof(tmp_path_factory):
    path = str(tmp_path_factory.mktemp("nri") / "s")
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(path)
        server.listen()
        assert daemon.listener_pid(path) == os.getpid()
    assert daemon.listener_pid(path) is None


def test_detached_work_returns_its_result_or_its_crash():
    assert restart.run_detached(lambda: {"a": 1}) == {"a": 1}
    with pytest.raises(NriRefusal, match=r"interrupted.*ZeroDivisionError"):
        restart.run_detached(lambda: 1 / 0)


def test_detached_work_outlives_a_hangup_and_the_next_run_waits_for_it(tmp_path, monkeypatch):
    monkeypatch.setattr(restart, "LOCK", str(tmp_path / "lock"))

    def work():
        with restart.restart_lock():
            os.killpg(os.getppid(), signal.SIGHUP)
            time.sleep(0.3)
            (tmp_path / "finished").touch()

    module = os.fork()
    if module == 0:
        try:
            os.setsid()
            signal.signal(signal.SIGHUP, signal.SIG_DFL)
            restart.run_detached(work)
        finally:
            os._exit(0)
    assert os.waitstatus_to_exitcode(os.waitpid(module, 0)[1]) == -signal.SIGHUP
    restart.wait_for_restart()
    assert os.listdir(tmp_path) == ["finished"]


def test_two_restarts_cannot_overlap(tmp_path, monkeypatch):
    monkeypatch.setattr(restart, "LOCK", str(tmp_path / "lock"))
    with restart.restart_lock(), pytest.raises(NriRefusal, match="busy"), restart.restart_lock():
        pass
