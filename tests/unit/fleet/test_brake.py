"""The playbooks disable and enable, and their module with the real command on a fake node."""

import contextlib
import io
import json
import sys

import pytest
from ansible_collections.cpuburst.node.plugins.module_utils.cpuburst.util.paths import NodePaths
from ansible_collections.cpuburst.node.plugins.modules import burst_brake
from ansible_collections.cpuburst.node.plugins.plugin_utils.fleet.brake import brake
from cpuburst.cli import main
from install_fakes import Machine
from test_fleet_playbooks import fleet  # noqa: F401


@pytest.fixture
def web(rig):
    pod = rig.add_pod("web")
    rig.set_policy({})
    rig.apply()
    rig.write("usr/local/bin/cpuburst", "")
    return pod


@pytest.fixture
def switch(rig, web, monkeypatch, tmp_path):
    def run_helper(command):
        with contextlib.redirect_stdout(io.StringIO()) as output:
            return main([*command[1:], f"--root={rig.root}"]), output.getvalue(), ""

    def run(state, check=False, helper=run_helper, **options):
        result = machine.run(burst_brake, {"state": state, **options}, check, helper)
        assert result["failed"] == (result["brake"]["state"] == "failed")
        return result["brake"]["state"], result["changed"], result["brake"]["reason"]

    machine = Machine(tmp_path, monkeypatch)
    monkeypatch.setattr(burst_brake, "NodePaths", lambda: NodePaths(str(rig.root)))
    return run


def test_the_brake_needs_no_policy_settings_or_runtime(rig, web, switch):
    rig.write("etc/cpuburst/policy.json", "{")
    rig.write("etc/cpuburst/node.json", "{")
    rig.cri.stop()
    assert switch("disabled", check=True) == ("disabled", True, "")
    assert rig.bursts(web) == [40_000, 40_000]
    assert switch("disabled") == ("disabled", True, "")
    assert rig.bursts(web) == [0, 0]
    assert switch("disabled") == switch("disabled", check=True) == ("disabled", False, "")


def test_enable_falls_back_on_the_last_good_policy_and_says_so(rig, web, switch):
    switch("disabled")
    rig.write("etc/cpuburst/policy.json", "{")
    state, changed, reason = switch("enabled")
    assert (state, changed, rig.bursts(web)) == ("enabled", True, [40_000, 40_000])
    assert "last good policy" in reason


def test_enable_fails_where_burst_does_not_come_back(rig, switch):
    switch("disabled")
    rig.cri.stop()
    state, changed, reason = switch("enabled")
    assert (state, changed) == ("failed", True)
    assert reason.startswith("it is now enabled, and ")


def test_a_value_that_cannot_be_undone_fails_the_host_until_it_is(rig, web, switch):
    def refuse(target):
        if target == web.cgroup:
            raise OSError(5, "Input/output error")

    rig.before_write = refuse
    assert switch("disabled")[:2] == ("failed", True)
    rig.before_write = lambda target: None
    assert switch("disabled") == ("disabled", False, "")
    assert rig.bursts(web) == [0, 0]


def test_the_brake_on_lending_keeps_burst_and_does_not_lift_the_whole_brake(rig, web, switch):
    assert switch("disabled", lending_only=True) == ("lending_disabled", True, "")
    assert switch("disabled", lending_only=True) == ("lending_disabled", False, "")
    assert (rig.bursts(web), rig.status()["lending_disabled"]) == ([40_000, 40_000], True)
    assert switch("disabled") == ("disabled", True, "")
    assert switch("disabled", lending_only=True) == ("disabled", False, "")
    assert rig.bursts(web) == [0, 0]
    assert switch("enabled") == ("enabled", True, "")
    assert (rig.bursts(web), rig.status()["lending_disabled"]) == ([40_000, 40_000], False)


def test_a_helper_that_refuses_the_command_is_not_taken_for_braked(switch):
    state, _changed, reason = switch("disabled", lending_only=True, helper=lambda command: (2, "", "usage"))
    assert (state, reason.endswith("gave no answer: usage")) == ("failed", True)


def test_a_helper_in_another_folder_is_not_taken_for_none(rig, switch):
    assert switch("disabled", bin_dir="/opt/bin") == ("not_installed", False, "")
    rig.write("etc/cpuburst/node.json", "{}")
    state, _changed, reason = switch("disabled", bin_dir="/opt/bin")
    assert (state, "set burst_bin_dir" in reason) == ("failed", True)


def test_a_run_that_finds_no_helper_anywhere_fails():
    bare, braked = ({"brake": {"state": state, "reason": ""}} for state in ("not_installed", "disabled"))
    assert brake({"a": bare}).failure
    assert not brake({"a": bare, "b": braked}).failure


def test_disable_goes_on_past_dead_hosts_and_ends_with_their_list(fleet):  # noqa: F811
    done = {"brake": {"state": "disabled", "reason": ""}}
    stuck = {"failed": True, "brake": {"state": "failed", "reason": "\x1b[2J"}}
    hangs = fleet.answering("hangs", done)
    (fleet.folder / "hangs").write_text(f"#!{sys.executable}\nimport time\ntime.sleep(20)\n")
    hosts = {
        "dead": fleet.unreachable,
        "hangs": hangs | {"cpuburst_brake_timeout": 1},
        "stuck": fleet.answering("stuck", stuck),
        "locked": fleet.without_sudo(),
        "last": fleet.recording("last", done),
    }
    variables = {"burst_policy": "{{ undefined }}", "burst_mode": "{{ undefined }}"}
    code, output, report = fleet.run(
        "disable", hosts, "-e", json.dumps(variables), "-e", "cpuburst_lending_only=yes"
    )
    assert code == 2
    assert [row["state"] for row in report["hosts"]] == [
        "unreachable",
        "error",
        "failed",
        "no_sudo",
        "disabled",
    ]
    assert "\nFailed: stuck\nNot reached: dead,hangs,locked\n" in output
    assert fleet.calls("last") == [("burst_brake", {"state": "disabled", "lending_only": "yes"})]


def test_enable_passes_when_every_host_is_reached(fleet):  # noqa: F811
    hosts = {"node": fleet.recording("node", {"brake": {"state": "enabled", "reason": ""}})}
    code, output, _report = fleet.run("enable", hosts)
    assert (code, "1 host: 1 enabled" in output) == (0, True)
    assert fleet.calls("node") == [("burst_brake", {"state": "enabled"})]


@pytest.mark.parametrize("playbook", ["disable", "enable", "why"])
def test_a_misspelt_group_does_not_pass(fleet, playbook):  # noqa: F811
    code, output, _report = fleet.run(playbook, {"node": fleet.unreachable}, "-e", "cpuburst_hosts=nodse")
    assert (code != 0, "TASK" in output) == (True, False)
