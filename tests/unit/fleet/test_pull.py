"""Nodes that nobody listed: their pools, the units that pull, and an image build. Each node is a folder."""

import json
import os
import platform
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import tomllib
from ansible_collections.cpuburst.node.plugins.module_utils.cpuburst.util.errors import BadInput
from ansible_collections.cpuburst.node.plugins.module_utils.cpuburst.util.paths import NodePaths
from ansible_collections.cpuburst.node.plugins.modules import burst_pull_units
from ansible_collections.cpuburst.node.plugins.plugin_utils.pools import read_pools
from install_fakes import Machine
from test_fleet_playbooks import POLICY, fleet  # noqa: F401

CHECKOUT = Path(__file__).parents[3]
TIMER = "cpuburst-pull.timer"
POOLS = {"label": "example.com/pool", "pools": {"web": "production", "web-canary": ["production", "canary"]}}


@pytest.fixture
def node(tmp_path, monkeypatch):
    machine = Machine(tmp_path / "root", monkeypatch)
    monkeypatch.setattr(burst_pull_units, "NodePaths", lambda: NodePaths(str(machine.root)))
    return machine


def pool_of(node, given=None, arguments=()):
    if given is not None:
        node.write("etc/cpuburst/pool", given)
    node.write("proc/9/comm", "kubelet")
    node.write("proc/9/cmdline", "\0".join(["kubelet", *arguments]))
    return read_pools(POOLS).of_node(NodePaths(str(node.root)))


@pytest.mark.parametrize(
    ("given", "arguments"),
    [
        ("web", []),
        ("\ufeffweb \r\n", ["--node-labels=example.com/pool=web-canary"]),
        (None, ["--node-labels", "zone=a,example.com/pool=web"]),
        (None, ["--node-labels=example.com/pool=web", "--node-labels=zone=a"]),
    ],
)
def test_the_pool_is_the_one_given_at_boot_or_else_kubelets_label(node, given, arguments):
    assert pool_of(node, given, arguments) == "web"


@pytest.mark.parametrize(
    ("given", "arguments", "message"),
    [
        ("wbe\n", [], "/etc/cpuburst/pool names the unknown pool 'wbe'; did you mean 'web'"),
        ("", ["--node-labels=example.com/pool=web"], "names the unknown pool ''"),
        (None, ["--node-labels=example.com/pool=gpu"], "label example.com/pool names the unknown pool 'gpu'"),
        (None, ["--node-labels=zone=a"], "no running kubelet has example.com/pool"),
    ],
)
def test_a_node_is_never_given_a_pool_by_guess(node, given, arguments, message):
    with pytest.raises(BadInput, match=message):
        pool_of(node, given, arguments)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"labels": "a"}, "did you mean 'label'"),
        ({"label": ["a", "b"]}, "label: must be the name of one label"),
        ({"pools": ["web"]}, "pools: must be a map"),
        ({"pools": {1: []}}, "1 is not the name of a pool; put it in quotes"),
        ({"pools": {"web": "a, b"}}, "pools.web: 'a, b' is not the name of a group"),
    ],
)
def test_a_mistake_in_the_file_of_pools_is_named(change, message):
    with pytest.raises(BadInput, match=message):
        read_pools(POOLS | change)


def set_up(node, version="2.18.1", check=False, **options):
    given = {"service": "s", "timer": "t", "repository": "git@example.com:a/b.git", "command": sys.executable}
    answer = (0, f"ansible-pull [core {version}]", "")
    return node.run(burst_pull_units, given | options, check, helper=lambda command: answer)


def test_the_timer_is_installed_changed_and_removed(node):
    before = node.snapshot()
    assert (set_up(node, check=True)["changed"], node.snapshot()) == (True, before)
    assert [set_up(node)["changed"], set_up(node)["changed"]] == [True, False]
    assert node.systemd.calls == [("enable", TIMER), ("restart", TIMER)]
    set_up(node, timer="sooner")
    assert node.systemd.loaded[TIMER] == "sooner"
    node.write("var/lib/cpuburst-pull/local.yml")
    assert [set_up(node, state="absent")["changed"] for _ in range(2)] == [True, False]
    assert (node.systemd.running, list(node.root.rglob("cpuburst-pull*"))) == ({}, [])


def test_systemd_is_not_reloaded_beside_gpus(node):
    node.add_gpus()
    assert set_up(node)["warnings"] == []
    assert "GPUs" in set_up(node, timer="sooner")["warnings"][0]
    assert ("daemon-reload",) not in node.systemd.calls


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"repository": ""}, "burst_pull_repository: must be a git address"),
        ({"repository": "https://me:hunter2@example.com/a.git"}, "has a password"),
        ({"repository": "https://hunter2@example.com/a.git"}, "has a password or a token"),
        ({"branch": "main\nCOMMAND=x"}, "burst_pull_branch"),
        ({"command": "no-such-ansible-pull"}, "is not on the node"),
        ({"version": "2.16.3"}, "Install ansible-core 2.18 or later"),
    ],
)
def test_a_pull_that_could_not_work_is_refused_before_any_change(node, options, message):
    before = node.snapshot()
    result = set_up(node, **options)
    assert (result["failed"], message in result["msg"], "hunter2" in result["msg"]) == (True, True, False)
    assert node.snapshot() == before


def run(folder, *command, **environment):
    path = os.pathsep.join([str(folder), str(Path(sys.executable).parent), os.environ["PATH"]])
    homes = dict.fromkeys(("HOME", "ANSIBLE_HOME", "ANSIBLE_REMOTE_TMP"), str(folder))
    done = subprocess.run(
        command,
        cwd=folder,
        env={"PATH": path, "LC_ALL": "C.UTF-8", **homes, **environment},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        check=False,
    )
    print(done.stdout)
    return done.returncode, done.stdout


@pytest.fixture
def pull(fleet, node):  # noqa: F811
    """Runs the unit's own command on examples/gitops. Modules are only recorded."""
    facts = {"verdict": "ready", "summary": "fine", "systemd": {"version": 252}, "kubelet": {}}
    host = fleet.recording("node", {"ansible_facts": {"burst_preflight": facts}, "summary": "fine"})
    repository = shutil.copytree(CHECKOUT / "examples/gitops", fleet.folder / "repository")
    (repository / "collections").symlink_to(CHECKOUT / "collections")
    # Beside the policy, so that no run can have the one without the other.
    with (repository / "inventory/group_vars/all.yml").open("a") as file:
        file.write(f"ansible_python_interpreter: {host['ansible_python_interpreter']}\n")
        file.write("ansible_become: false\nansible_pipelining: false\ncpuburst_manage_nri: false\n")
    canary = {"burst_extra_rules": [{"name": "trial", "match": {"namespaces": "edge"}}]}
    fleet.write({"repository/inventory/group_vars/canary.yml": json.dumps(canary)})

    def pull():
        commit = "git -c user.name=Operator -c user.email=operator@example.com commit -qm Policy"
        assert run(repository, "sh", "-c", f"git init -qb main && git add . && {commit}")[0] == 0
        unit = (CHECKOUT / "roles/burst_pull/templates/cpuburst-pull.service.j2").read_text()
        command = re.search(r"ExecStart=(.*\\\n.*)", unit)[1].replace("/var/lib", str(fleet.folder))
        settings = {"COMMAND": "ansible-pull", "REPOSITORY": f"file://{repository}", "BRANCH": "main"}
        assert "Environment=CPUBURST_PULL_ROOT=/\n" in unit
        code, output = run(fleet.folder, "sh", "-c", command, CPUBURST_PULL_ROOT=str(node.root), **settings)
        calls = fleet.calls("node") if (fleet.folder / "node.sent").exists() else []
        policies = [json.loads(given["policy"]) for name, given in calls if name == "burst_install"]
        return code, output, [[rule["name"] for rule in policy["rules"]] for policy in policies]

    return pull


def test_a_node_in_no_inventory_gets_the_policy_of_its_pools_groups(node, pull):
    node.write("etc/cpuburst/pool", "web-canary\n")
    code, _output, rules = pull()
    assert (code, rules) == (0, [["trial", "prod"]])


def test_a_node_of_an_unknown_pool_fails_and_is_left_alone(node, pull):
    node.write("etc/cpuburst/pool", "gpu\n")
    code, output, rules = pull()
    assert (code != 0, "unknown pool 'gpu'" in output, rules) == (True, True, [])


def test_a_listed_node_stays_as_it_is_listed(fleet, node, pull):  # noqa: F811
    node.write("etc/cpuburst/pool", "web-canary\n")
    fleet.write(
        {"repository/inventory/hosts.yml": json.dumps({"production": {"hosts": {platform.node(): {}}}})}
    )
    code, _output, rules = pull()
    assert (code, rules) == (0, [["prod"]])


def test_validate_checks_the_policy_of_a_pool_that_has_no_listed_node(fleet):  # noqa: F811
    fleet.write(
        {
            "inventory/pools.yml": json.dumps({"plugin": "cpuburst.node.pools", **POOLS}),
            "inventory/group_vars/production.yml": json.dumps({"burst_policy": POLICY}),
            "inventory/group_vars/canary.yml": "burst_extra_rules: [{match: all, burst: lots}]",
        }
    )
    code, _output, report = fleet.run("validate", {}, "-i", "inventory")
    results = {row["host"]: row["result"] for row in report["hosts"]}
    assert (code != 0, results) == (True, {"pool-web": "valid", "pool-web-canary": "invalid"})


@pytest.mark.playbook
def test_an_image_is_one_role_name_as_image_builder_includes_it(tmp_path):
    root, config = tmp_path / "image", tmp_path / "config.toml"
    (root / "etc/systemd/system").mkdir(parents=True)
    config.write_text('version = 2\nimports = ["conf.d/*.toml"]\n')
    node_python = Path(__file__).with_name("node_python.py")
    programs = {
        tmp_path
        / "python": f'PYTHONPATH={os.pathsep.join(sys.path)} exec {sys.executable} {node_python} {root} "$@"',
        tmp_path / "containerd": "echo containerd github.com/containerd/containerd v1.7.27 abc",
        root / "ansible-pull": "echo 'ansible-pull [core 2.18.1]'",
    }
    for path, body in programs.items():
        path.write_text(f"#!/bin/sh\n{body}\n")
        path.chmod(0o755)
    variables = {
        "ansible_python_interpreter": str(tmp_path / "python"),
        "burst_policy": POLICY,
        "burst_image_containerd_config": str(config),
        "burst_pull_repository": "https://git.example.com/fleet.git",
        "burst_pull_command": str(root / "ansible-pull"),
    }
    include = {"include_role": {"name": "{{ role }}"}, "loop": ["cpuburst.node.burst_image"]}
    play = {
        "hosts": "all",
        "gather_facts": False,
        "tasks": [include | {"loop_control": {"loop_var": "role"}}],
    }
    (tmp_path / "node.yml").write_text(json.dumps([play]))
    (tmp_path / "vars.yml").write_text(json.dumps(variables))
    command = ["ansible-playbook", "-i", "default,", "-c", "local", "--extra-vars", "@vars.yml", "node.yml"]
    assert run(tmp_path, *command, ANSIBLE_COLLECTIONS_PATH=str(CHECKOUT / "collections"))[0] == 0

    enabled = {link.name for link in root.glob("etc/systemd/system/*.wants/*")}
    assert enabled == {"cpuburst.path", "cpuburst.timer", "cpuburst-agent.service", TIMER}
    assert json.loads((root / "etc/cpuburst/policy.json").read_text())["rules"] == POLICY["rules"]
    assert tomllib.loads(config.read_text())["plugins"]["io.containerd.nri.v1.nri"] == {"disable": False}
    assert (
        "REPOSITORY=https://git.example.com/fleet.git\n" in (root / "etc/default/cpuburst-pull").read_text()
    )
