"""The playbook's guards. No host is ever contacted."""

import json

import pytest
from lab.playbook import run_playbook
from lab.target import Target

ROLE_WITHOUT_SERIAL = [{"hosts": "all", "gather_facts": False, "roles": ["cpuburst.node.cgroup_v2"]}]


@pytest.fixture
def target(tmp_path):
    ssh = tmp_path / "ssh-that-never-connects"
    ssh.write_text("#!/bin/sh\nexit 255\n")
    ssh.chmod(0o755)
    inventory = {"all": {"hosts": {"one": {}, "two": {}}, "vars": {"ansible_ssh_executable": str(ssh)}}}
    (tmp_path / "hosts.yml").write_text(json.dumps(inventory))
    return Target(tmp_path / "hosts.yml", tmp_path / "kubeconfig")


def test_the_hosts_must_be_named(target):
    run = run_playbook(target, "cpuburst.node.cgroup_v2")
    assert run.rc != 0
    assert "Name the hosts to move" in run.output


def test_a_missing_task_file_fails_the_first_node_and_the_second_is_not_begun(target, tmp_path):
    variables = {"cpuburst_hosts": "all", "cgroup_v2_uncordon_tasks": str(tmp_path / "missing.yml")}
    run = run_playbook(target, "cpuburst.node.cgroup_v2", variables)
    assert "missing.yml must be the absolute path" in run.output
    assert {host: counts["failed"] for host, counts in run.recap.items()} == {"one": 1}


def test_an_unreachable_node_stops_the_run(target):
    run = run_playbook(target, "cpuburst.node.cgroup_v2", {"cpuburst_hosts": "all", "cgroup_v2_reboot": True})
    assert {host: counts["unreachable"] for host, counts in run.recap.items()} == {"one": 1}


def test_the_role_refuses_to_reboot_two_nodes_at_once(target, tmp_path):
    (tmp_path / "play.yml").write_text(json.dumps(ROLE_WITHOUT_SERIAL))
    run = run_playbook(target, tmp_path / "play.yml", {"cgroup_v2_reboot": True})
    assert "needs a play with `serial: 1`" in run.output
    assert [counts["failed"] for counts in run.recap.values()] == [1, 1]
