"""The role on k3s, RKE2, k0s, MicroK8s, EKS and CRI-O, against fake machines."""

import time

import pytest
import yaml
from ansible_collections.cpuburst.node.plugins.plugin_utils.containerd.planning import diff_of
from containerd_fakes import HEADER, FakeMachine, nri_table, put, run, summary
from platform_fakes import BASE, CRI, Crio, Eks, K0s, K3s, Microk8s, Rke2

ON, OFF = f"{HEADER}\n  disable = false\n", f"{HEADER}\n  disable = true\n"
CRIO_OFF = "[crio.nri]\nenable_nri = false\n"
SWITCHED = [K3s, Rke2, K0s, Microk8s, Crio]


@pytest.fixture
def start(tmp_path, monkeypatch):
    return lambda kind, *version: kind(tmp_path, *version).plug_in(monkeypatch)


def refusal(machine):
    """Why the role did nothing, though it had consent."""
    files, pid = machine.files(), machine.pid
    outcome = run(restart=True)
    assert (machine.files(), machine.pid, outcome.changed) == (files, pid, False)
    return outcome


@pytest.mark.parametrize(
    ("kind", "cause", "written"),
    [
        (K3s, "add-template", "var/lib/rancher/k3s/agent/etc/containerd/config.toml.tmpl"),
        (Rke2, "add-template", "var/lib/rancher/rke2/agent/etc/containerd/config.toml.tmpl"),
        (K0s, "add-drop-in", "etc/k0s/containerd.d/cpuburst-nri.toml"),
        (Microk8s, "append-table", "var/snap/microk8s/7/args/containerd-template.toml"),
        (Crio, "add-drop-in", "etc/crio/crio.conf.d/99-cpuburst-nri.conf"),
    ],
)
def test_nri_goes_on_in_the_platforms_own_file_and_off_again(start, tmp_path, kind, cause, written):
    machine = start(kind)
    original, first_pid = machine.files(), machine.pid
    outcome = run(restart=True)
    assert (summary(outcome), outcome.cause) == (("enabled", True), cause)
    assert [path for path, _ in machine.files().items() - original.items()] == [tmp_path / written]
    assert summary(run(restart=True)) == ("enabled", False)
    assert (bool(machine.nri_listeners), machine.pid) == (True, first_pid + 1)

    assert summary(run(False, restart=True)) == ("disabled", True)
    assert summary(run(False, restart=True)) == ("disabled", False)
    assert (machine.files(), machine.nri_listeners, machine.pid) == (original, {}, first_pid + 2)


@pytest.mark.parametrize("kind", [K3s, Rke2, Microk8s, Crio])
def test_without_consent_each_way_stays_pending_and_names_the_unit(start, kind):
    machine = start(kind)
    for want_nri, state in ((True, "enabled"), (False, "disabled")):
        pid = machine.pid
        assert summary(run(want_nri)) == ("restart-pending", True)
        again = run(want_nri)
        assert (summary(again), machine.pid) == (("restart-pending", False), pid)
        assert f"restart {machine.unit} yourself" in again.message
        assert summary(run(want_nri, restart=True)) == (state, True)


@pytest.mark.parametrize("kind", SWITCHED)
def test_check_mode_writes_nothing_and_shows_the_key(start, kind):
    machine = start(kind)
    original, pid = machine.files(), machine.pid
    outcome = run(restart=True, check_mode=True)
    assert (summary(outcome), machine.files(), machine.pid) == (("restart-pending", True), original, pid)
    diff = diff_of(outcome.change)
    assert (diff["before"], diff["after"]) == (
        "",
        "[crio.nri]\n  enable_nri = true\n" if kind is Crio else ON,
    )


@pytest.mark.parametrize("kind", SWITCHED)
@pytest.mark.parametrize("fault", [{"up": False}, {"nri_listeners": {}}, {"containers": {"a"}}], ids=str)
@pytest.mark.parametrize("edited_earlier", [False, True])
def test_a_bad_restart_is_rolled_back(start, kind, fault, edited_earlier):
    machine = start(kind)
    original = machine.files()
    machine.on_start = lambda: machine.nri_listeners and vars(machine).update(fault)
    if edited_earlier:
        run()
    assert run(restart=True).cause == "rolled-back"
    assert (machine.files(), machine.up, machine.nri_listeners) == (original, True, {})


@pytest.mark.parametrize("kind", SWITCHED)
@pytest.mark.parametrize("removed_earlier", [False, True])
def test_a_bad_restart_for_absent_puts_the_edit_back(start, kind, removed_earlier):
    machine = start(kind)
    run(restart=True)
    edited = machine.files()
    if removed_earlier:
        run(False)
    machine.on_start = lambda: setattr(machine, "up", bool(machine.nri_listeners))
    assert run(False, restart=True).cause == "rolled-back"
    assert (machine.files(), machine.up) == (edited, True)


@pytest.mark.parametrize("kind", SWITCHED)
def test_absent_works_while_the_runtime_is_down(start, kind):
    machine = start(kind)
    original = machine.files()
    run(restart=True)
    machine.up = False
    assert summary(run(False)) == ("disabled", True)
    assert machine.files() == original


@pytest.mark.parametrize("kind", SWITCHED)
@pytest.mark.parametrize("want_nri", [True, False])
def test_a_config_that_the_runtime_rejects_is_never_restarted_with(start, kind, want_nri):
    machine = start(kind)
    run(not want_nri, restart=True)
    files, pid, machine.accepts_config = machine.files(), machine.pid, False
    assert run(want_nri, restart=True).cause == "config-rejected"
    assert (machine.files(), machine.pid) == (files, pid)


@pytest.mark.parametrize("kind", [K3s, Rke2, K0s, Microk8s, Eks])
def test_with_containerd_2_nothing_is_written(start, kind):
    outcome = refusal(start(kind, "v2.1.4"))
    assert (outcome.state, outcome.cause, outcome.noteworthy) == ("enabled", "enabled-by-default", False)


@pytest.mark.parametrize("kind", [K3s, Rke2, K0s, Microk8s])
def test_a_unit_that_would_kill_the_shims_is_not_restarted(start, kind):
    machine = start(kind)
    machine.properties["KillMode"] = "control-group"
    assert refusal(machine).cause == "kill-mode"


@pytest.mark.parametrize("kind", [K3s, Rke2, K0s])
def test_a_restart_does_not_finish_someones_upgrade(start, kind):
    machine = start(kind)
    machine.start_unit_at(time.monotonic() - 3600)
    outcome = refusal(machine)
    assert outcome.cause == "binary-changed"
    assert str(machine.program) in outcome.message


def test_a_foreign_service_above_containerd_is_not_restarted(start):
    machine = start(Rke2)
    machine.unit = "docker.service"
    machine.boot()
    assert refusal(machine).cause == "no-unit"


@pytest.mark.parametrize("kind", [K3s, K0s])
def test_a_containerd_that_the_operator_brought_is_switched_in_its_own_file(start, tmp_path, kind):
    machine = start(FakeMachine)
    machine.platform = kind.platform
    assert run(restart=True).cause == "append-table"
    assert nri_table(machine.config.read_text()) == {"disable": False}


def test_a_new_template_keeps_all_settings_of_the_base(start):
    machine = start(K3s)
    run(restart=True)
    assert machine.source.read_text().startswith(BASE)
    assert CRI in machine.config.read_text()


@pytest.mark.parametrize(
    ("template", "cause"),
    [
        (BASE, "append-table"),
        (f"{BASE}\n\n[debug]\n  level = 'warn'\n", "append-table"),
        (f"{BASE}\n{OFF}", "flip-disable"),
        (f"{BASE}\n{HEADER}\n  plugin_request_timeout = '5s'\n", "add-key"),
        (f"{BASE}\n{OFF}[debug]\n  level = '{{{{ .Level }}}}'\n", "flip-disable"),
        (f"{BASE}\n# {HEADER}\n{{{{ if false }}}}\n[debug]\n{{{{ end }}}}", "append-table"),
        (f"# File generated by {{{{ .Program }}}}. DO NOT EDIT.\nversion = 2\n{CRI}", "append-table"),
        (f"# File generated by k3s. DO NOT EDIT.\nversion = 2\n{CRI}", "append-table"),
    ],
)
@pytest.mark.parametrize("line_end", ["\n", "\r\n"], ids=["lf", "crlf"])
def test_the_operators_template_is_edited_and_restored(start, template, cause, line_end):
    machine = start(K3s)
    machine.source.write_text(template, newline=line_end)
    machine.boot()
    original = machine.files()
    outcome = run(restart=True)
    assert (outcome.state, outcome.cause) == ("enabled", cause)
    assert diff_of(outcome.change)["after"] == ON
    assert summary(run(restart=True)) == ("enabled", False)
    assert summary(run(False, restart=True)) == ("disabled", True)
    assert machine.files() == original


@pytest.mark.parametrize(
    ("template", "cause"),
    [
        (f"{BASE}\n{{{{ if false }}}}\n{OFF}{{{{ end }}}}\n", "unsupported-layout"),
        (f"{BASE}\n{HEADER}\n  disable = {{{{ .Off }}}}true\n", "unsupported-layout"),
        (f"{BASE}\n{{{{ .Nothing -}}}}\n", "unsupported-layout"),
        (f"# Ansible managed\n{BASE}\n", "generated-file"),
    ],
)
def test_a_template_whose_edit_cannot_be_proved_is_left_alone(start, template, cause):
    machine = start(K3s)
    machine.source.write_text(template)
    machine.boot()
    assert refusal(machine).cause == cause


@pytest.mark.parametrize("kind", [K3s, Rke2, Microk8s])
def test_the_advice_for_version_1_names_the_template_and_not_what_is_made_of_it(start, kind):
    machine = start(kind)
    machine.source.write_text("[plugins.cri]\n")
    machine.boot()
    outcome = refusal(machine)
    assert outcome.cause == "config-v1"
    assert f"/{machine.source.name} is a version 1 config" in outcome.message


@pytest.mark.parametrize("untried", ["[debug]\n", "[debug]\n  level = '{{ .Level }}'\n"])
def test_a_restart_does_not_put_someones_untried_template_into_effect(start, untried):
    machine = start(K3s)
    machine.source.write_text(f"{BASE}\n{untried}")
    assert refusal(machine).cause == "template-changed"


def test_nor_does_it_if_the_change_came_after_our_edit(start):
    machine = start(K3s)
    run()
    machine.source.write_text(machine.source.read_text() + "[debug]\n")
    assert refusal(machine).cause == "template-changed"


def test_absent_keeps_the_base_line_that_later_additions_rely_on(start):
    machine = start(K3s)
    run(restart=True)
    machine.source.write_text(machine.source.read_text() + "[debug]\n")
    run(False)
    assert machine.source.read_text() == f"{BASE}\n[debug]\n"


@pytest.mark.parametrize(
    ("version", "name"), [("1.7.23", "config.toml.tmpl"), ("2.0.4", "config-v3.toml.tmpl")]
)
def test_the_template_for_version_3_counts_from_containerd_2(start, version, name):
    machine = start(K3s, version)
    machine.source.with_name("config-v3.toml.tmpl").write_text(f"{BASE}\n{OFF}")
    machine.boot()
    outcome = run(restart=True)
    assert (outcome.state, outcome.change["path"]) == ("enabled", str(machine.source.with_name(name)))


def test_after_an_upgrade_absent_removes_our_old_template_without_a_restart(start):
    machine = start(K3s)
    run(restart=True)
    machine.running_version = machine.binary_version = "2.0.4"
    machine.source.with_name("config-v3.toml.tmpl").write_text(BASE)
    machine.boot()
    assert summary(run(False, restart=True)) == ("enabled", True)
    assert (machine.source.exists(), machine.restarts) == (False, 1)


@pytest.mark.parametrize("want_nri", [True, False])
def test_k0s_gets_no_write_without_consent_as_it_would_restart_containerd(start, want_nri):
    machine = start(K0s)
    run(not want_nri, restart=True)
    files = machine.files()
    outcome = run(want_nri)
    assert (summary(outcome), outcome.cause) == (("restart-pending", False), "needs-consent")
    assert machine.files() == files


@pytest.mark.parametrize(("is_watching", "restarts"), [(True, (1, 0)), (False, (0, 1))])
def test_k0s_is_restarted_only_if_it_does_not_restart_containerd(start, is_watching, restarts):
    machine = start(K0s)
    machine.is_watching = is_watching
    assert run(restart=True).state == "enabled"
    assert (machine.own_restarts, machine.restarts) == restarts


def test_k0s_is_not_restarted_for_a_containerd_that_fails_with_our_drop_in(start):
    machine = start(K0s)
    machine.on_start = lambda: setattr(machine, "up", not machine.nri_listeners)
    assert (run(restart=True).cause, machine.restarts) == ("rolled-back", 0)


@pytest.mark.parametrize("name", ["a.toml", "z.toml"])
def test_k0s_keeps_the_operators_own_nri_table(start, name):
    machine = start(K0s)
    theirs = put(machine.source / name, f"{HEADER}\n  plugin_request_timeout = '5s'\n")
    machine.boot()
    outcome = refusal(machine)
    assert outcome.cause == "overridden-by-import"
    assert str(theirs) in outcome.message


def test_a_config_that_k0s_leaves_to_the_operator_is_edited(start):
    machine = start(K0s)
    machine.config.write_text("version = 2\n")
    assert (run(restart=True).state, machine.drop_ins()) == ("enabled", {})
    assert nri_table(machine.config.read_text()) == {"disable": False}


def test_strictly_confined_microk8s_is_left_alone(start):
    machine = start(Microk8s)
    machine.manifest.write_text("name: microk8s\nconfinement: strict\n")
    assert refusal(machine).cause == "confined"


def test_eks_gets_a_node_config_that_enables_nri(start):
    outcome = refusal(start(Eks))
    assert (outcome.state, outcome.cause) == ("unavailable", "generated-file")
    node_config = yaml.safe_load(outcome.message.split("\n", 1)[1])
    assert (node_config["apiVersion"], node_config["kind"]) == ("node.eks.aws/v1alpha1", "NodeConfig")
    assert nri_table(node_config["spec"]["containerd"]["config"]) == {"disable": False}


@pytest.mark.parametrize(("mark", "warns"), [("", False), (" # cpuburst: added", True)])
def test_eks_warns_of_an_edit_of_ours_that_the_next_boot_undoes(start, mark, warns):
    machine = start(Eks)
    machine.config.write_text(f"version = 2\n{HEADER}{mark}\n  disable = false{mark}\n")
    machine.boot()
    outcome = refusal(machine)
    assert (outcome.state, "NodeConfig" in outcome.message) == ("enabled", warns)


def test_crio_without_a_config_has_nri_on(start):
    machine = start(Crio)
    machine.config.unlink()
    machine.boot()
    assert refusal(machine).cause == "enabled-by-default"


def test_crio_without_its_main_file_is_switched(start):
    machine = start(Crio)
    machine.config.unlink()
    put(machine.source / "10-crio.conf", CRIO_OFF)
    assert run(restart=True).state == "enabled"


def test_crio_that_can_deadlock_is_left_alone(start):
    assert refusal(start(Crio, "1.30.6")).cause == "cri-o-can-deadlock"


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("99-zz.conf", CRIO_OFF, "overridden-by-import"),
        ("site/any.bak", CRIO_OFF, "overridden-by-import"),
        ("10-a.conf", "[crio.nri]\nnri_disable_connections = true\n", "nri-connections-disabled"),
        ("10-a.conf", "[crio.nri]\nenable_nri = 'no'\n", "invalid-config"),
        ("99-cpuburst-nri.conf", "# theirs\n", "unsupported-layout"),
    ],
)
def test_another_drop_in_of_crio_can_be_the_obstacle(start, name, text, cause):
    machine = start(Crio)
    theirs = put(machine.source / name, text)
    outcome = refusal(machine)
    assert outcome.cause == cause
    assert str(theirs) in outcome.message


def test_a_drop_in_that_later_overrides_ours_is_named(start):
    machine = start(Crio)
    run(restart=True)
    theirs = put(machine.source / "99-zz.conf", CRIO_OFF)
    assert f"NRI listens for now, but {theirs} overrides" in refusal(machine).message


def test_absent_keeps_what_others_added_to_our_drop_in(start):
    machine = start(Crio)
    run()
    [ours] = machine.source.iterdir()
    ours.write_text(ours.read_text() + "nri_plugin_request_timeout = '5s'\n")
    run(False)
    assert ours.read_text() == "[crio.nri]\nnri_plugin_request_timeout = '5s'\n"


@pytest.mark.parametrize("by_flag", [True, False])
def test_crios_folder_can_be_moved(start, tmp_path, by_flag):
    machine = start(Crio)
    machine.source = tmp_path / "etc/moved"
    machine.environment = [f"CONTAINER_CONFIG_DIR={'/overruled' if by_flag else machine.source}"]
    machine.argv += ["-d", str(machine.source)] * by_flag
    machine.boot()
    assert run(restart=True).state == "enabled"


def test_crios_flag_beats_its_files(start):
    machine = start(Crio)
    machine.argv.append("--enable-nri=false")
    machine.boot()
    assert refusal(machine).cause == "disabled-by-flag"


@pytest.mark.parametrize(("arguments", "cause"), [([], "kill-mode"), (["-e"], "add-drop-in")])
def test_crio_is_not_restarted_with_a_containers_monitor_in_its_cgroup(start, arguments, cause):
    machine = start(Crio)
    machine.add_process(61, ["/usr/bin/conmon", *arguments], "/system.slice/crio.service")
    assert run(restart=True).cause == cause
