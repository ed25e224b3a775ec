"""The playbooks as an operator runs them, with Ansible's default output. No module runs on this machine."""

import ast
import contextlib
import json
import os
import re
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from ansible.inventory.manager import InventoryManager
from ansible.parsing.dataloader import DataLoader
from ansible_collections.cpuburst.node.plugins.module_utils.cpuburst.util import paths
from ansible_collections.cpuburst.node.plugins.modules import burst_facts, burst_install
from ansible_collections.cpuburst.node.plugins.plugin_utils.fleet.missing_hosts import missing_hosts
from ansible_collections.cpuburst.node.plugins.plugin_utils.policy_document import policy_hash
from cpuburst.cli import main
from fakes.node import FakeNode
from fakes.nri_runtime import NriRuntime
from install_fakes import AGENT, Machine

POLICY = {"rules": [{"name": "prod", "match": {"namespaces": "prod"}}]}
HOSTILE = "{{ 6 * 7 }}\x1b[2J"
SHOWN = "{{ 6 * 7 }}\\x1b[2J"


class Fleet:
    def __init__(self, folder, closed_port):
        self.folder = folder
        self.unreachable = {"ansible_host": "127.0.0.1", "ansible_port": closed_port}
        self.without_python = self._local(folder / "missing/python")

    def answering(self, name, result):
        """A host whose Python prints this for every module."""
        (self.folder / f"{name}.json").write_text(json.dumps(result))
        return self._local(self._script(name, f"cat '{self.folder}/{name}.json'"))

    def recording(self, name, result):
        """As `answering`, and `calls` then gives each module that was sent, with its arguments."""
        host = self.answering(name, result)
        self._script(name, f"cat \"$1\" >>'{self.folder}/{name}.sent'; cat '{self.folder}/{name}.json'")
        return host

    def calls(self, name):
        sent = re.findall(r"""'\{"ANSIBLE_MODULE_ARGS".*'""", (self.folder / f"{name}.sent").read_text())
        calls = [json.loads(ast.literal_eval(text))["ANSIBLE_MODULE_ARGS"] for text in sent]
        return [
            (
                call["_ansible_module_name"].removeprefix("cpuburst.node."),
                {key: value for key, value in call.items() if not key.startswith("_ansible")},
            )
            for call in calls
        ]

    def write(self, files):
        for name, text in files.items():
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / name).write_text(text)

    def without_sudo(self):
        sudo = self._script("sudo", "echo 'sudo: a password is required' >&2; exit 1")
        return self.without_python | {"ansible_become": True, "ansible_become_exe": str(sudo)}

    def run(self, playbook, hosts, *arguments, errors=False):
        (self.folder / "hosts.json").write_text(json.dumps({"all": {"hosts": hosts}}))
        (self.folder / "ansible.cfg").write_text("[privilege_escalation]\nbecome_allow_same_user = true\n")
        command = [Path(sys.executable).with_name("ansible-playbook"), "-i", "hosts.json", *arguments]
        done = subprocess.run(
            [*command, "-e", "cpuburst_json_file=report.json", f"cpuburst.node.{playbook}"],
            cwd=self.folder,
            env={
                "PATH": os.environ["PATH"],
                "LC_ALL": "C.UTF-8",
                "ANSIBLE_HOME": str(self.folder),
                "ANSIBLE_REMOTE_TMP": str(self.folder),
                "ANSIBLE_COLLECTIONS_PATH": str(Path(__file__).parents[3] / "collections"),
            },
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT if errors else subprocess.PIPE,
            text=True,
            check=False,
        )
        print(done.stdout, done.stderr)
        assert "\x1b" not in done.stdout
        assert not re.search("changed=[1-9]", done.stdout)
        report = self.folder / "report.json"
        return done.returncode, done.stdout, json.loads(report.read_text()) if report.exists() else None

    def _script(self, name, body):
        path = self.folder / name
        path.write_text(f"#!/bin/sh\n{body}\n")
        path.chmod(0o755)
        return path

    def _local(self, python):
        return {
            "ansible_connection": "local",
            "ansible_python_interpreter": str(python),
            "ansible_become": False,
        }


@pytest.fixture
def fleet(tmp_path):
    # Bound but not listening, so it is closed and stays so.
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        yield Fleet(tmp_path, closed.getsockname()[1])


@pytest.fixture
def facts_of(capsys):
    def examine(**kind):
        with FakeNode(**kind) as node:
            node.add_pod("web")
            node.cri.version = f"2.1.9-{HOSTILE}"
            node.write("proc/7/comm", "koordlet")
            main(["preflight", "--json", f"--root={node.root}"])
        return {"ansible_facts": {"burst_preflight": json.loads(capsys.readouterr().out)}}

    return examine


def test_survey_makes_a_row_of_every_host(fleet, facts_of):
    hosts = {
        "down": fleet.unreachable,
        "good": fleet.answering("good", facts_of()),
        "old": fleet.answering("old", facts_of(has_burst=False)) | {"burst_policy": POLICY},
        "typo": fleet.answering("typo", facts_of()) | {"burst_policy": {"rule": []}},
        "bare": fleet.without_python,
        "locked": fleet.without_sudo(),
    }
    code, output, report = fleet.run("survey", hosts)
    assert code == 0
    rows = {row["host"]: row for row in report["hosts"]}
    verdicts = ["unreachable", "ready", "unsupported", "ready", "no_python", "no_sudo"]
    assert [rows[host]["verdict"] for host in hosts] == verdicts
    assert rows["good"]["runtime"] == f"containerd 2.1.9-{HOSTILE}"
    assert "burst_policy" not in rows["good"]["reason"]
    assert "did you mean 'rules'?" in rows["typo"]["reason"]
    line = (
        rf"^good +generic +6.12.9 +yes +no +v2 +systemd +containerd 2.1.9-{re.escape(SHOWN)}"
        " +off +Koordinator +ready"
    )
    assert re.search(line, output, re.MULTILINE)


def test_status_fails_on_drift_and_on_nothing_else(fleet, facts_of):
    active = {
        "state": "active",
        "version": "1.2.3",
        "mode": "enforce",
        "policy_hash": policy_hash(json.dumps(POLICY)),
        "faults": [],
    }
    missing = {"node": {"state": "not_installed", "faults": []}}
    hosts = {
        "down": fleet.unreachable,
        "good": fleet.answering("good", {"node": active}),
        "wrong": fleet.answering("wrong", {"node": active | {"faults": [HOSTILE]}}),
        "new": fleet.answering("new", missing | facts_of()),
        "old": fleet.answering("old", missing | facts_of(has_burst=False)),
        "retired": fleet.answering("retired", missing) | {"burst_state": "absent"},
    }
    variables = ["-e", json.dumps({"burst_policy": POLICY, "burst_preflight_unsupported": "skip"})]
    code, output, report = fleet.run("status", hosts, *variables, "--check")
    assert code == 2
    states = ["unreachable", "active", "active", "not_installed", "skipped", "absent"]
    assert [row["state"] for row in report["hosts"]] == states
    assert report["drifted"] == ["down", "wrong", "new"]
    assert re.search(
        rf"^wrong +active +1.2.3 +enforce +{active['policy_hash']} .* {re.escape(SHOWN)}$", output, re.M
    )


def test_validate_reports_the_mistakes_of_all_hosts(fleet):
    settings = {
        "typo": {"burst_policy": {"rules": [{"match": {"namespace": "a"}}]}},
        "good": {"burst_policy": POLICY},
        "forgotten": {},
        "templated": {"burst_policy": {"rules": "{{ undefined_rules }}"}},
        "no-agent": {
            "burst_policy": {"rules": [{"match": "all", "max_quota": "200%"}]},
            "burst_agent_enabled": False,
        },
        "odd-mode": {"burst_policy": POLICY, "burst_mode": "dry"},
        "theirs": {"burst_policy_manage": False},
    }
    code, output, report = fleet.run(
        "validate", {name: fleet.unreachable | each for name, each in settings.items()}
    )
    assert code == 2
    assert [row["host"] for row in report["hosts"] if row["result"] != "invalid"] == ["good", "theirs"]
    assert (
        "Error on typo: hosts.json: burst_policy.rules[0].match.namespace: unknown key; did you mean"
        in output
    )
    assert re.search("Error on forgotten.*: burst_policy: is not defined", output)
    assert "UNREACHABLE" not in output


def test_validate_shows_what_each_pod_would_get_on_its_host(fleet):
    def pod(name, node):
        containers = [{"name": "app", "resources": {"limits": {"cpu": "400m"}}}]
        return {
            "metadata": {"name": name, "namespace": "prod"},
            "spec": {"nodeName": node, "containers": containers},
        }

    pods = [pod("on-a", "a"), pod("on-b", "worker"), pod("elsewhere", "c"), pod(HOSTILE, None)]
    (fleet.folder / "pods.json").write_text(json.dumps({"items": pods}))
    rules = [
        {"name": "half", "match": {"namespaces": "p*"}, "burst": "50%"},
        *POLICY["rules"],
        {"name": "typo", "match": {"pods": "wbe-*"}},
    ]
    hosts = {
        "a.example": fleet.unreachable | {"burst_policy": POLICY},
        "b": fleet.unreachable | {"burst_policy": {"rules": rules}, "burst_node_name": "worker"},
        "c": fleet.unreachable,
    }
    code, output, report = fleet.run("validate", hosts, "-e", "cpuburst_pods_file=pods.json", "--limit=!c")
    assert code == 0
    assert [
        [(row["pod"], row["wanted_burst_us"]) for row in each["containers"]] for each in report["policies"]
    ] == [
        [("on-a", 40_000), (HOSTILE, 40_000)],
        [("on-b", 20_000), (HOSTILE, 20_000)],
    ]
    assert "Warning on b: hosts.json: rule prod: is shadowed by half\n" in output
    assert "Warning on b: hosts.json: rule typo: matches nothing\n" in output
    assert SHOWN in output


def test_one_bad_policy_stops_site_before_it_connects_to_any_host(fleet):
    misspelt = {"rules": [{"match": "all"}, {"match": {"namespace": "prod"}}]}
    scaling = {"rules": [{"match": "all", "max_quota": "200%"}]}
    hosts = {
        "good": fleet.unreachable | {"burst_policy": POLICY},
        "misspelt": fleet.unreachable | {"burst_policy": misspelt},
        "undefined": fleet.unreachable,
        "agentless": fleet.unreachable | {"burst_policy": scaling, "burst_agent_enabled": False},
    }
    code, output, _report = fleet.run("site", hosts)
    assert code == 2
    assert "burst_policy.rules[1].match.namespace: unknown key; did you mean 'namespaces'?" in output
    assert "burst_policy: is not defined for this host" in output
    assert "needs the agent, and burst_agent_enabled is false" in output
    assert "unreachable=1" not in output


def test_uninstall_runs_on_no_host_unless_they_are_named(fleet):
    code, output, _report = fleet.run("uninstall", {"node": fleet.unreachable})
    assert code != 0
    assert "TASK" not in output


def test_site_stops_after_a_batch_with_a_host_that_does_not_answer(fleet):
    alive = fleet.answering("alive", {"changed": False})
    hosts = {"first": alive, "silent": fleet.unreachable, "later": alive}
    code, output, _report = fleet.run("site", hosts, "-e", "burst_state=absent", "-e", "cpuburst_serial=2")
    assert code != 0
    assert "these hosts failed or do not answer: silent." in output
    assert "ok: [later]" not in output.partition("PLAY [Provision")[2]


def test_site_installs_and_passes_consent_on(fleet, facts_of, monkeypatch):
    answer = facts_of() | {"summary": "fine"}
    hosts = {
        "asks": fleet.recording("asks", answer),
        "may": fleet.recording("may", answer) | {"burst_allow_daemon_reload": True, "burst_mode": "report"},
        "gone": fleet.recording("gone", answer) | {"burst_state": "absent"},
    }
    variables = {"burst_policy": POLICY, "cpuburst_manage_nri": False, "cpuburst_serial": 3}
    assert fleet.run("site", hosts, "-e", json.dumps(variables))[0] == 0
    assert [name for name, _ in fleet.calls("asks")] == [
        "burst_facts",
        "burst_install",
        "burst_status",
    ]
    assert fleet.calls("gone")[0][1]["allow_daemon_reload"] is False

    node = Machine(fleet.folder / "node", monkeypatch)
    node.add_gpus()
    assert "burst_allow_daemon_reload=true" in node.run(burst_install, fleet.calls("asks")[1][1])["msg"]
    assert node.run(burst_install, fleet.calls("may")[1][1])["changed"]
    assert json.loads((node.root / "etc/cpuburst/policy.json").read_text()) == POLICY
    assert sorted(node.systemd.running) == ["cpuburst.path", "cpuburst.timer"]
    assert node.systemd.on_disk("cpuburst.timer").endswith("WantedBy=timers.target\n")
    assert node.systemd.on_disk(AGENT) is None


@pytest.mark.parametrize("playbook", ["site", "survey"])
def test_preflight_counts_on_nri_unless_burst_nri_is_off(fleet, facts_of, monkeypatch, playbook):
    spellings = {"default": "", "bare": "burst_nri: off", "quoted": "burst_nri: 'off'"}
    (fleet.folder / "host_vars").mkdir()
    for name, line in spellings.items():
        (fleet.folder / f"host_vars/{name}.yml").write_text(line)
    hosts = {name: fleet.recording(name, facts_of() | {"summary": "fine"}) for name in spellings}
    variables = {"burst_policy": POLICY, "cpuburst_manage_nri": False, "cpuburst_serial": 3}
    assert fleet.run(playbook, hosts, "-e", json.dumps(variables))[0] == 0

    machine, real_paths = Machine(fleet.folder / "node", monkeypatch), paths.NodePaths
    with FakeNode() as node, contextlib.closing(NriRuntime(node.root / "run/nri/nri.sock")):
        node.cri.version = "2.1.9"
        monkeypatch.setattr(paths, "NodePaths", lambda: real_paths(str(node.root)))
        facts = [machine.run(burst_facts, fleet.calls(name)[0][1])["ansible_facts"] for name in hosts]
    assert [each["burst_preflight"]["resize_signals"]["nri"] for each in facts] == [True, False, False]
    if playbook == "site":
        installs = [dict(fleet.calls(name))["burst_install"] for name in hosts]
        assert [each["settings"]["nri"] for each in installs] == ["auto", "off", "off"]


@pytest.mark.parametrize("playbook", ["site", "validate"])
def test_a_bad_nri_setting_is_named_before_any_connection(fleet, playbook):
    settings = {
        "bare-on": {"burst_nri": True},
        "typo": {"burst_nri": "alway"},
        "negative": {"burst_nri_max_delay": -1},
        "unit": {"burst_nri_max_delay": "30s"},
    }
    hosts = {name: fleet.unreachable | each for name, each in settings.items()}
    code, output, _report = fleet.run(playbook, hosts, "-e", json.dumps({"burst_policy": POLICY}))
    assert code == 2
    for message in (
        "burst_nri: must be auto, always or off, not true",
        "burst_nri: must be auto, always or off, not 'alway'",
        "burst_nri_max_delay: must be a whole number of seconds, not -1",
        "burst_nri_max_delay: must be a whole number of seconds, not '30s'",
    ):
        assert message in output
    assert "unreachable=1" not in output


def test_validate_takes_a_bare_off(fleet):
    (fleet.folder / "vars.yml").write_text("burst_nri: off\nburst_nri_max_delay: 0\n")
    hosts = {"node": fleet.unreachable | {"burst_policy": POLICY}}
    code, _output, report = fleet.run("validate", hosts, "-e", "@vars.yml")
    assert (code, report["hosts"][0]["result"]) == (0, "valid")


@pytest.mark.parametrize(
    ("playbook", "names", "arguments"),
    [
        ("validate", "", []),
        ("site", "a", ["-e", "cpuburst_hosts=typo"]),
        ("uninstall", "", ["-e", "cpuburst_hosts=all"]),
        ("cgroup_v2", "a", ["-e", "cpuburst_hosts=typo"]),
        ("status", "", []),
        ("survey", "a", ["-e", "cpuburst_hosts=typo"]),
        ("advise", "a", ["-e", "cpuburst_hosts=typo"]),
        ("disable", "ab", ["-e", "cpuburst_hosts=a", "--limit=b"]),
    ],
)
def test_a_run_on_no_host_fails(fleet, playbook, names, arguments):
    code, output, _report = fleet.run(
        playbook, dict.fromkeys(names, fleet.unreachable), *arguments, errors=True
    )
    assert code != 0
    assert "No host matches" in output


@pytest.mark.parametrize("playbook", ["site", "uninstall", "cgroup_v2", "advise", "validate", "disable"])
def test_a_run_that_may_lack_hosts_fails_and_only_the_brake_acts_first(fleet, playbook):
    fleet.write({"more/broken.yml": "all: [", "more/README.md": "?", "more/group_vars/all.yml": "{}"})
    hosts = {"node": fleet.recording("node", {"brake": {"state": "disabled", "reason": ""}})}
    variables = {"burst_policy": POLICY, "cpuburst_hosts": "all:!canry"}
    arguments = ["-i", "more", "-i", "gone", "--limit=node,nod", "-e", json.dumps(variables)]
    code, output, report = fleet.run(playbook, hosts, *arguments)
    assert code == 2
    assert (
        f"Hosts may be missing from this run: Ansible could not read the inventory source {fleet.folder}/"
        f"more/broken.yml; Ansible could not read the inventory source {fleet.folder}/gone;"
        " 'canry' in cpuburst_hosts matches no group or host; 'nod' in --limit matches no group or host\""
    ) in output
    assert (fleet.folder / "node.sent").exists() == bool(report) == (playbook == "disable")


def test_hosts_that_a_play_has_added_need_no_inventory_source(monkeypatch):
    monkeypatch.setattr(os.path, "exists", lambda path: False)
    inventory = InventoryManager(DataLoader(), parse=False)
    inventory.add_host("added", "all")
    assert missing_hosts(inventory, ["added"], {"ansible_inventory_sources": ["/etc/ansible/hosts"]}) is None


def test_site_fails_if_it_skipped_every_host_also_in_a_pull(fleet, facts_of):
    hosts = {"old": fleet.answering("old", facts_of(has_burst=False))}
    variables = {"burst_policy": POLICY, "burst_preflight_unsupported": "skip"}
    pull = "--limit=localhost,old.example,old,127.0.0.1"
    code, output, _report = fleet.run("site", hosts, pull, "-e", json.dumps(variables))
    assert code == 2
    assert "\nold: skipped: " in output
    assert 'every host was skipped as unsupported"' in output


def test_a_syntax_check_needs_no_host(fleet):
    assert fleet.run("status", {}, "--syntax-check")[0] == 0


@pytest.mark.parametrize("arguments", [["--check"], []])
def test_the_brake_says_when_it_was_only_tried(fleet, arguments):
    hosts = {"node": fleet.answering("node", {"brake": {"state": "disabled", "reason": ""}})}
    code, output, _report = fleet.run("disable", hosts, *arguments)
    assert (code, "no host was changed" in output) == (0, bool(arguments))
