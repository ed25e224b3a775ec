"""When installing reloads systemd and restarts units, and what it asks first on a node with GPUs."""

import itertools
import shutil

import pytest
from ansible_collections.cpuburst.node.plugins.modules import burst_uninstall
from install_fakes import AGENT, PATH, SERVICE, TIMER, UNITS, Interrupted, Machine, sources

RELOAD = ("daemon-reload",)
NEW_PATH_UNIT = UNITS | {PATH: "# new\n"}
NO_AGENT = {name: text for name, text in UNITS.items() if name != AGENT}


@pytest.fixture
def bare(tmp_path, monkeypatch):
    return Machine(tmp_path, monkeypatch)


@pytest.fixture
def node(bare):
    assert bare.install()["changed"]
    bare.systemd.calls.clear()
    bare.written.clear()
    return bare


def test_a_first_run_writes_the_helper_before_the_policy_and_a_second_changes_nothing(bare):
    assert bare.install()["changed"]
    assert [name for name in bare.written if name in ("cpuburst", "policy.json")] == [
        "cpuburst",
        "policy.json",
    ]
    assert bare.systemd.calls == [("enable", PATH, TIMER, AGENT), RELOAD, ("restart", PATH, TIMER, AGENT)]
    before = bare.snapshot()
    assert not bare.install()["changed"]
    assert bare.snapshot() == before


@pytest.mark.parametrize(
    ("change", "calls"),
    [
        ({"policy": '{"rules": []}'}, []),
        ({"settings": {"nri_max_delay": "31"}}, []),
        ({"units": UNITS | {SERVICE: "# new\n"}}, [RELOAD]),
        ({"units": NEW_PATH_UNIT}, [RELOAD, ("restart", PATH)]),
        ({"units": UNITS | {AGENT: "# new\n"}}, [RELOAD, ("restart", AGENT)]),
    ],
    ids=["policy", "setting", "oneshot", "path unit", "agent's unit"],
)
def test_a_change_touches_only_its_unit(node, change, calls):
    assert node.install(**change)["changed"]
    assert node.systemd.calls == calls


def test_a_new_helper_restarts_the_agent_alone_as_check_mode_says(node):
    assert node.install(sources=sources(2), check=True)["systemctl"] == [f"restart {AGENT}"]
    node.install(sources=sources(2))
    assert node.systemd.calls == [("restart", AGENT)]


def test_a_stopped_unit_is_started(node):
    del node.systemd.running[TIMER]
    node.install()
    assert node.systemd.calls == [("restart", TIMER)]


def test_a_disabled_unit_is_enabled_once_and_without_a_reload(node):
    node.systemd.link(TIMER).unlink()
    node.systemd.file_states[TIMER] = "disabled"
    assert node.install()["changed"]
    assert not node.install()["changed"]
    assert node.systemd.calls == [("enable", TIMER)]


def test_enabling_someone_elses_unit_causes_no_reload_and_no_restart(node):
    node.systemd.outdated = True
    assert not node.install()["changed"]
    assert node.systemd.calls == []


def test_a_unit_file_with_the_wrong_mode_is_mended_without_a_reload(node):
    (node.systemd.folder / AGENT).chmod(0o600)
    assert node.install()["changed"]
    assert node.systemd.calls == []


def test_a_unit_that_systemd_has_yet_to_read_is_reloaded(node):
    node.write(f"etc/systemd/system/{PATH}", NEW_PATH_UNIT[PATH])
    node.install(units=NEW_PATH_UNIT)
    assert node.systemd.calls == [RELOAD, ("restart", PATH)]


def test_an_agent_that_is_no_longer_wanted_is_stopped_before_its_settings_change(node):
    node.install(units=NO_AGENT, settings={"mode": "report"})
    assert node.written["node.json"] == {PATH, TIMER}
    assert node.systemd.load(AGENT) is None
    assert not node.systemd.link(AGENT).is_symlink()


def test_the_next_run_completes_one_that_was_interrupted_anywhere(node):
    for version in itertools.count(2):
        units = UNITS | {PATH: f"# {version}\n", SERVICE: f"# {version}\n"}
        # So that systemd itself cannot tell which unit changed.
        node.systemd.outdated = True
        node.changes_left = version - 2
        try:
            node.install(units=units, sources=sources(version))
            break
        except Interrupted:
            node.install(units=units, sources=sources(version))
        assert node.systemd.load(SERVICE) == units[SERVICE]
        assert node.systemd.running[PATH][0] == units[PATH]
        assert node.systemd.running[AGENT][1] == f"VERSION = {version}\n".encode()
        assert not node.install(units=units, sources=sources(version))["changed"]
    assert version > 8


def test_metrics_that_the_old_unit_delivers_until_the_reload_are_removed(bare, monkeypatch):
    def settings(folder):
        units = UNITS | {"cpuburst-metrics.service": f"# {folder}\n"}
        return {"settings": {"metrics_dir": str(bare.root / folder)}, "units": units}

    def run_and_deliver(*command, run=bare.systemd.run):
        if bare.systemd.load("cpuburst-metrics.service").startswith("# old"):
            bare.write("old/cpuburst.prom")
        return run(*command)

    bare.install(**settings("old"))
    bare.systemd.load("cpuburst-metrics.service")
    monkeypatch.setattr(bare.systemd, "run", run_and_deliver)
    assert str(bare.root / "old/cpuburst.prom") in bare.install(**settings("new"))["files"]
    assert list((bare.root / "old").iterdir()) == []
    assert not bare.install(**settings("new"))["changed"]


def test_a_new_helper_finds_the_new_unit_loaded_and_the_agent_is_never_stopped(node, monkeypatch):
    helpers = {}

    def run(verb, arguments, helper, real=node.systemd.run):
        helpers[verb] = helper
        return real(verb, arguments, helper)

    old = node.helper()
    monkeypatch.setattr(node.systemd, "run", run)
    node.install(units=UNITS | {AGENT: "# new\n"}, sources=sources(2))
    assert node.systemd.calls == [RELOAD, ("restart", AGENT)]
    assert helpers["daemon-reload"] == old != helpers["restart"]


@pytest.mark.parametrize("uninstalls", [False, True])
def test_a_unit_of_another_release_is_removed_and_an_operators_is_kept(node, monkeypatch, uninstalls):
    monkeypatch.setattr(burst_uninstall, "undo", lambda *arguments: None)
    node.install(
        units=UNITS | {"cpuburst-later.path": "# Written by the Ansible role cpuburst.node.burst.\n"}
    )
    assert "cpuburst-later.path" in node.systemd.running
    node.write("etc/systemd/system/cpuburst-pull.timer", "# mine\n")
    node.write("etc/systemd/system/cpuburst.service.d/mine.conf")
    node.uninstall() if uninstalls else node.install()
    assert "cpuburst-later.path" not in node.systemd.running
    assert list(node.root.rglob("cpuburst-later*")) == []
    assert node.systemd.on_disk("cpuburst-pull.timer")


def test_check_mode_on_a_bare_node_changes_nothing(bare):
    before = bare.snapshot()
    assert "daemon-reload" in bare.install(check=True)["systemctl"]
    assert bare.snapshot() == before


@pytest.mark.parametrize(
    "sign",
    [
        "usr/bin/nvidia-container-runtime",
        "usr/bin/nvidia-container-runtime-hook",
        "usr/local/nvidia/toolkit/nvidia-container-runtime",
        "proc/driver/nvidia/version",
    ],
)
def test_without_consent_a_gpu_node_is_left_as_it_is(node, sign):
    node.add_gpus(sign)
    before = node.snapshot()
    change = {"units": NO_AGENT | {PATH: "# new\n"}, "sources": sources(2), "policy": '{"rules": []}'}
    error = node.install(**change)["msg"]
    assert all(part in error for part in (sign, PATH, AGENT, "burst_allow_daemon_reload=true"))
    assert node.snapshot() == before


def test_a_first_install_asks_too(bare):
    bare.add_gpus()
    before = bare.snapshot()
    units = UNITS | {"cpuburst-metrics.service": "# metrics\n"}
    settings = {"metrics_dir": str(bare.root / "metrics")}
    assert "GPUs" in bare.install(units=units, settings=settings)["msg"]
    assert bare.snapshot() == before


@pytest.mark.parametrize("consent", [False, True])
def test_check_mode_warns_on_a_gpu_node(node, consent):
    node.add_gpus()
    result = node.install(units=NEW_PATH_UNIT, check=True, allow_daemon_reload=consent)
    assert (result["failed"], result["changed"]) == (False, True)
    (warning,) = set(result["warnings"])
    assert "GPUs" in warning
    assert ("burst_allow_daemon_reload=true" in warning) != consent


def test_with_consent_a_gpu_node_is_reloaded(node):
    node.add_gpus()
    assert node.install(units=NEW_PATH_UNIT, allow_daemon_reload=True)["failed"] is False
    assert RELOAD in node.systemd.calls


def test_a_new_policy_and_helper_need_no_consent(node):
    node.add_gpus()
    result = node.install(policy='{"rules": []}', sources=sources(2))
    assert (result["failed"], result["warnings"]) == (False, [])
    assert node.systemd.calls == [("restart", AGENT)]


@pytest.mark.parametrize("missing", ["proc/77/cgroup", "usr/bin/nvidia-container-runtime"])
def test_no_consent_is_needed_without_containers_or_without_nvidia(bare, missing):
    bare.add_gpus()
    (bare.root / missing).unlink()
    result = bare.install()
    assert (result["failed"], result["warnings"]) == (False, [])
    assert RELOAD in bare.systemd.calls


def test_an_image_build_needs_no_consent_and_leaves_nothing_in_run(bare):
    bare.add_gpus()
    shutil.rmtree(bare.root / "run")
    assert bare.install(start=False)["failed"] is False
    assert bare.systemd.calls == [("enable", PATH, TIMER, AGENT)]
    assert not (bare.root / "run").exists()


def test_what_was_installed_without_starting_is_taken_up_by_the_next_run(node):
    node.install(units=NEW_PATH_UNIT, sources=sources(2), start=False)
    assert node.systemd.calls == []
    node.install(units=NEW_PATH_UNIT, sources=sources(2))
    assert node.systemd.calls == [RELOAD, ("restart", PATH, AGENT)]


@pytest.mark.parametrize(
    ("gpus", "consent", "reloads"), [(False, False, True), (True, False, False), (True, True, True)]
)
def test_uninstall_always_removes_and_reloads_only_where_it_may(node, monkeypatch, gpus, consent, reloads):
    undone = []
    monkeypatch.setattr(burst_uninstall, "undo", lambda *arguments: undone.append(True))
    node.install(units=NEW_PATH_UNIT, start=False)
    if gpus:
        node.add_gpus()
    result = node.uninstall(**{"allow_daemon_reload": True} if consent else {})
    assert (result["failed"], undone, node.systemd.running) == (False, [True], {})
    assert list(node.root.rglob("*cpuburst*")) == []
    assert (RELOAD in node.systemd.calls) == reloads
    assert any("was not reloaded" in warning for warning in result["warnings"]) != reloads
    assert not node.uninstall(allow_daemon_reload=consent)["changed"]
