"""The role's decisions and the restart, against a fake machine."""

import os

import pytest
from ansible_collections.cpuburst.node.plugins.module_utils.containerd import unit
from containerd_fakes import HEADER, FakeMachine, nri_table, put, run, summary


@pytest.fixture
def machine(tmp_path, monkeypatch):
    return FakeMachine(tmp_path).plug_in(monkeypatch)


def test_without_consent_the_restart_stays_pending(machine):
    assert summary(run()) == ("restart-pending", True)
    calls = []
    again = run(calls=calls)
    assert (summary(again), again.noteworthy, calls) == (("restart-pending", False), True, ["inspect"])
    assert machine.restarts == 0


def test_with_consent_it_restarts_once(machine):
    assert summary(run(restart=True)) == ("enabled", True)
    calls = []
    assert summary(run(restart=True, calls=calls)) == ("enabled", False)
    assert (machine.restarts, calls) == (1, ["inspect"])


def test_check_mode_reports_and_only_reads(machine):
    calls = []
    assert summary(run(restart=True, check_mode=True, calls=calls)) == ("restart-pending", True)
    assert summary(run(check_mode=True, calls=calls)) == ("restart-pending", True)
    assert calls == ["inspect", "inspect"]


def test_absent_restores_the_bytes_and_stays_pending_until_a_restart(machine):
    original = machine.config.read_bytes()
    run(restart=True)
    assert summary(run(False)) == ("restart-pending", True)
    assert machine.config.read_bytes() == original
    assert summary(run(False)) == ("restart-pending", False)
    assert summary(run(False, restart=True)) == ("disabled", True)
    assert summary(run(False, restart=True)) == ("disabled", False)


@pytest.mark.parametrize("want_nri", [True, False])
def test_changing_ones_mind_before_the_restart_needs_none(machine, want_nri):
    run(want_nri, restart=True)
    run(not want_nri)
    restarts = machine.restarts
    assert summary(run(want_nri, restart=True)) == ("enabled" if want_nri else "disabled", True)
    assert machine.restarts == restarts


def test_absent_works_while_containerd_is_down(machine):
    original = machine.config.read_bytes()
    run()
    machine.up = False
    assert summary(run(False)) == ("disabled", True)
    assert machine.config.read_bytes() == original


@pytest.mark.parametrize("want_nri", [True, False])
def test_containerd_2_is_left_alone(machine, want_nri):
    machine.running_version = machine.binary_version = "v2.1.9"
    machine.boot()
    assert summary(run(want_nri, restart=True)) == ("enabled", False)
    assert machine.restarts == 0


@pytest.mark.parametrize("edited_earlier", [False, True])
@pytest.mark.parametrize(
    ("fault", "symptom"),
    [
        ({"up": False}, "did not start"),
        ({"cri_answers": False}, "CRI did not answer"),
        ({"nri_listeners": {}}, "NRI did not listen"),
        ({"containers": {"a"}}, "only 1 of 4 containers"),
        ({"containers": {"a", "b", "c"}, "lost": {"d"}}, "only 3 of 4 containers"),
    ],
)
def test_a_bad_restart_is_rolled_back(machine, fault, symptom, edited_earlier):
    original = machine.config.read_bytes()
    machine.on_start = lambda: machine.nri_listeners and vars(machine).update(fault)
    if edited_earlier:
        run()
    outcome = run(restart=True)
    assert (outcome.state, outcome.cause) == ("failed", "rolled-back")
    assert symptom in outcome.message
    assert machine.config.read_bytes() == original
    assert machine.up
    assert "kubelet.service" in machine.running_units


def test_a_daemon_that_dies_soon_after_starting_is_rolled_back(machine, monkeypatch):
    monkeypatch.setattr(machine, "sleep", lambda seconds: machine.nri_listeners and machine.boot())
    assert "did not stay up" in run(restart=True).message
    assert not machine.nri_listeners


def test_a_bad_restart_for_someone_elses_edit_turns_the_key_off(machine):
    machine.config.write_text(f"version = 2\n{HEADER}\ndisable = false\n")
    machine.on_start = lambda: setattr(machine, "up", not machine.nri_listeners)
    assert run(restart=True).cause == "rolled-back"
    assert nri_table(machine.config.read_text()) == {"disable": True}


def test_a_bad_restart_for_absent_puts_the_edit_back(machine):
    run(restart=True)
    edited = machine.config.read_bytes()
    run(False)
    machine.on_start = lambda: setattr(machine, "up", bool(machine.nri_listeners))
    assert run(False, restart=True).cause == "rolled-back"
    assert machine.config.read_bytes() == edited


def test_a_failed_rollback_says_so(machine):
    machine.on_start = lambda: setattr(machine, "up", False)
    outcome = run(restart=True)
    assert outcome.cause == "rollback-failed"
    assert "NEEDS ATTENTION" in outcome.message


def test_no_restart_is_tried_without_a_way_back(machine):
    machine.config.write_text('version = 2\nimports = ["on.toml"]\n')
    machine.config.with_name("on.toml").write_text(f"{HEADER}\ndisable = false\n")
    assert (run(restart=True).cause, machine.restarts) == ("no-way-back", 0)


def test_pods_may_come_and_go_during_the_restart(machine):
    machine.on_start = lambda: setattr(machine, "containers", {"a", "b", "c", "new"})
    outcome = run(restart=True)
    assert outcome.state == "enabled"
    assert "3 of 4" in outcome.message


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ({"properties": {"KillMode": "control-group"}}, "kill-mode"),
        ({"properties": {"KillMode": "mixed"}}, "kill-mode"),
        ({"properties": {"KillMode": "process", "BoundBy": "docker.service"}}, "dependent-units"),
        ({"binary_version": "v2.1.4"}, "binary-changed"),
        ({"accepts_config": False}, "config-rejected"),
    ],
)
def test_an_unsafe_restart_is_refused_with_nothing_changed(machine, fault, cause):
    original = machine.config.read_bytes()
    vars(machine).update(fault)
    outcome = run(restart=True)
    assert (summary(outcome), outcome.cause) == (("failed", False), cause)
    assert (machine.restarts, machine.config.read_bytes()) == (0, original)


def test_a_pending_restart_warns_of_the_kill_mode(machine):
    machine.properties["KillMode"] = "control-group"
    assert "KillMode=control-group" in run().message


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ({"up": False}, "no-runtime"),
        ({"running_version": "1.6.20~ds1"}, "containerd-too-old"),
        (
            {"running_version": "1.7.13", "nri_listeners": {"/var/run/nri/nri.sock": 101}},
            "containerd-can-deadlock",
        ),
        ({"name": "docker", "running_version": "27.1.1"}, "not-containerd"),
        ({"properties": {"MainPID": 7}}, "no-unit"),
    ],
)
def test_nodes_without_usable_nri_get_a_warning_and_no_edit(machine, fault, cause):
    vars(machine).update(fault)
    calls = []
    outcome = run(restart=True, calls=calls)
    assert (outcome.state, outcome.cause, outcome.noteworthy, calls) == (
        "unavailable",
        cause,
        True,
        ["inspect"],
    )


def test_a_node_without_systemd_gets_a_warning(machine, monkeypatch, tmp_path):
    monkeypatch.setattr(unit, "SYSTEMD_MARK", str(tmp_path / "none"))
    outcome = run(restart=True)
    assert (summary(outcome), outcome.cause) == (("unavailable", False), "no-systemd")


def test_k3s_that_is_not_recognised_gets_advice_that_keeps_its_base_template(machine):
    machine.running_version, machine.argv = "1.7.23-k3s2", ["containerd"]
    machine.boot()
    outcome = run(restart=True)
    assert (summary(outcome), outcome.cause) == (("unavailable", False), "generated-file")
    assert '{{ template "base" . }}' in outcome.message


@pytest.mark.parametrize(("loads", "cause"), [(True, "unsupported-layout"), (False, "invalid-toml")])
@pytest.mark.parametrize("text", ["x = {\n  a = 1\n}\n", "a = 1 b = 2\n"])
def test_containerd_itself_says_whether_a_file_that_we_cannot_read_is_invalid(machine, text, loads, cause):
    machine.config.write_text("version = 2\n" + text)
    machine.accepts_config = loads
    outcome = run(restart=True)
    assert (summary(outcome), outcome.cause) == (("unavailable", False), cause)


@pytest.mark.parametrize(("loads", "cause"), [(True, "already-enabled"), (False, "invalid-toml")])
def test_with_nri_on_such_a_file_gets_a_warning_only_if_containerd_rejects_it(machine, loads, cause):
    machine.running_version = machine.binary_version = "v2.1.9"
    machine.boot()
    machine.config.write_text("version = 3\nx = {\n  a = 1\n}\n")
    machine.accepts_config = loads
    outcome = run()
    assert (outcome.state, outcome.cause, outcome.noteworthy) == ("enabled", cause, not loads)


def test_the_nri_socket_of_a_second_containerd_does_not_count(machine):
    machine.nri_listeners = {"/var/run/nri/nri.sock": 7}
    assert run().state == "restart-pending"


def test_a_moved_socket_is_probed_and_reported(machine):
    machine.config.write_text(f"version = 2\n{HEADER}\nsocket_path = '/elsewhere'\n")
    run(restart=True)
    calls = []
    outcome = run(calls=calls)
    assert (outcome.state, outcome.noteworthy, len(calls)) == ("enabled", True, 2)


@pytest.mark.parametrize(("name", "state"), [("10-logger", "restart-pending"), ("logger", "unavailable")])
def test_plugins_that_nri_would_start_are_named(machine, tmp_path, name, state):
    (tmp_path / "plugins").mkdir()
    (tmp_path / "plugins" / name).touch(0o755)
    outcome = run()
    assert outcome.state == state
    assert name in outcome.message


def test_without_root_the_role_fails_rather_than_finding_no_runtime(machine, monkeypatch):
    monkeypatch.setattr(os, "geteuid", lambda: 1000)
    assert (run().state, run().cause) == ("failed", "not-root")


def test_a_moved_plugin_folder_is_named_with_every_plugin_but_ours(machine, tmp_path):
    for name in ("10-other", "90-cpuburst"):
        put(tmp_path / "moved" / name, "").chmod(0o755)
    machine.config.write_text(f'version = 2\n{HEADER}\n  plugin_path = "{tmp_path}/moved"\n')
    message = run().message
    assert f"NRI also starts 10-other from {tmp_path}/moved." in message
    assert f"Set `burst_nri_plugin_dir` to {tmp_path}/moved," in message
