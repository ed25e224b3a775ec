"""The role containerd_nri under a running pod. The tests run in order and leave NRI on."""

import contextlib
import re
from pathlib import Path
from typing import NamedTuple

import pytest
from lab.runtime import nri_listens, running_tasks

pytestmark = pytest.mark.only_on("trixie")

CONFIG = "/etc/containerd/config.toml"
DROP_IN = "/run/systemd/system/containerd.service.d/scenario.conf"


class RoleRun(NamedTuple):
    status: str
    changed: bool
    failed: bool


def config_bytes(node):
    return node.sh(f"base64 {CONFIG}")


def containerd_pid(node):
    return int(node.sh("systemctl show --property=MainPID --value containerd"))


@contextlib.contextmanager
def unit_setting(node, setting):
    node.put(DROP_IN, f"[Service]\n{setting}\n")
    try:
        node.sh("systemctl daemon-reload")
        yield
    finally:
        node.sh(f"rm {DROP_IN} && systemctl daemon-reload")


@pytest.fixture(scope="module")
def role(node, playbook):
    def run(**options):
        variables = {f"containerd_nri_{name}": value for name, value in options.items()}
        result = playbook(Path(__file__).with_name("converge.yml"), variables, limit=node.name)
        status = re.search(r"status=([a-z-]+/[a-z0-9-]+)", result.output)
        assert status, "the role set no containerd_nri_status"
        return RoleRun(status[1], result.changed > 0, result.rc != 0)

    return run


@pytest.fixture(scope="module")
def original(node, role):
    """The config of a containerd 1.7 with NRI off."""
    assert re.search(r" v?1\.7\.", node.sh("containerd --version")), "this scenario needs containerd 1.7"
    if node.run(f"grep -q cpuburst: {CONFIG}").rc == 0:
        role(state="absent", restart=True)
    assert not nri_listens(node)
    return config_bytes(node)


@pytest.fixture(scope="module")
def workload(node, module_cluster):
    ids = set(module_cluster.pod("bystander").container_ids().values())
    tasks = {task for task in running_tasks(node) if task[0] in ids}
    assert tasks
    return tasks


def test_without_consent_the_restart_stays_pending(node, original, role):
    pid = containerd_pid(node)
    assert role() == RoleRun("restart-pending/append-table", changed=True, failed=False)
    assert role() == RoleRun("restart-pending/already-enabled", changed=False, failed=False)
    assert containerd_pid(node) == pid
    assert not nri_listens(node)


def test_a_kill_mode_that_would_end_containers_is_refused(node, original, role):
    pid = containerd_pid(node)
    with unit_setting(node, "KillMode=control-group"):
        assert role(restart=True) == RoleRun("failed/kill-mode", changed=False, failed=True)
    assert containerd_pid(node) == pid


def test_a_config_that_stops_containerd_from_starting_is_rolled_back(node, original, workload, role):
    with unit_setting(node, f"ExecStartPre=/bin/sh -c '! grep -q cpuburst: {CONFIG}'"):
        run = role(restart=True)
    assert (run.status, run.failed) == ("failed/rolled-back", True)
    assert config_bytes(node) == original
    assert workload <= running_tasks(node)


def test_a_restart_that_costs_even_one_container_is_rolled_back(node, cluster, original, workload, role):
    victim = cluster.pod("victim").container_ids()["app"]
    # What a dead shim amounts to: the task is gone when containerd comes back.
    [pid] = [task[1] for task in running_tasks(node) if task[0] == victim]
    shim = node.sh(f"awk '/^PPid/ {{print $2}}' /proc/{pid}/status")
    with unit_setting(node, f"ExecStartPre=-/bin/sh -c 'kill -9 {shim} {pid}'"):
        run = role(restart=True)
    assert (run.status, run.failed) == ("failed/rolled-back", True)
    assert config_bytes(node) == original
    assert workload <= running_tasks(node)


def test_enabling_restarts_no_container_and_containerd_only_once(node, original, workload, role):
    assert role(restart=True) == RoleRun("enabled/append-table", changed=True, failed=False)
    assert nri_listens(node)
    assert workload <= running_tasks(node)
    pid = containerd_pid(node)
    assert role(restart=True) == RoleRun("enabled/already-enabled", changed=False, failed=False)
    assert containerd_pid(node) == pid


def test_absent_restores_the_bytes_and_present_works_again(node, original, workload, role):
    assert role(state="absent", restart=True) == RoleRun("disabled/edit-removed", changed=True, failed=False)
    assert config_bytes(node) == original
    assert not nri_listens(node)
    assert role(restart=True).status == "enabled/append-table"
    assert nri_listens(node)
    assert workload <= running_tasks(node)
