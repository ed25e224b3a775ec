"""Installing and uninstalling over a newer release: this one's sources, with a higher version or format."""

import base64
import json
import re
import shutil
import subprocess
from pathlib import Path

import cpuburst
import pytest
from ansible_collections.cpuburst.node.plugins.module_utils.provision import artefact
from cpuburst.reconcile import state_format
from fakes.node import FakeNode
from install_fakes import AGENT, SERVICE, Interrupted, Machine

HELPER = Path(cpuburst.__file__).parent
HOMES = {"VERSION": cpuburst, "FORMAT": state_format}
NOTHING = json.dumps({"rules": []})


@pytest.fixture(scope="module")
def releases(tmp_path_factory):
    def release(**constants):
        folder = shutil.copytree(HELPER, tmp_path_factory.mktemp("release") / "cpuburst")
        for name, value in constants.items():
            path = folder / Path(HOMES[name].__file__).relative_to(HELPER)
            path.write_text(re.sub(f"(?m)^{name} = .*", f"{name} = {json.dumps(value)}", path.read_text()))
        return base64.b64encode(artefact.pack_sources(str(folder))).decode()

    return {
        "this": release(),
        "older": release(VERSION="0.2.9"),
        "newer": release(VERSION="0.10.0"),
        "newer format": release(FORMAT=99),
    }


@pytest.fixture
def node(monkeypatch, releases):
    with FakeNode() as fake:
        (fake.root / "run/systemd/system").rmdir()
        machine = Machine(fake.root, monkeypatch)
        container = fake.add_pod("web")["app"]
        machine.burst = lambda: fake.burst(container)
        machine.go_back = lambda **options: machine.install(sources=releases["this"], **options)
        yield machine


def cpuburst_on(node, *arguments):
    command = [node.root / "usr/local/bin/cpuburst", *arguments, "--json", f"--root={node.root}"]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


def run_release(node, sources):
    node.install(sources=sources)
    cpuburst_on(node, "apply")
    assert node.burst() == 40_000
    node.systemd.calls.clear()


@pytest.mark.parametrize("release", ["newer", "newer format"])
def test_the_newer_helper_undoes_its_values_first_and_the_node_goes_on(node, releases, release):
    run_release(node, releases[release])
    before = node.snapshot()
    assert "Going back" in node.go_back(check=True)["warnings"][0]
    assert node.snapshot() == before

    result = node.go_back(policy=NOTHING)
    assert (result["brake"], len(result["warnings"]), node.burst()) == ("enabled", 1, 0)
    assert node.systemd.calls == [("stop", SERVICE), ("restart", AGENT)]
    assert cpuburst_on(node, "apply")["failures"] == []
    again = node.go_back(policy=NOTHING)
    assert (again["changed"], again["warnings"]) == (False, [])


def test_an_upgrade_takes_nothing_back(node, releases):
    run_release(node, releases["older"])
    assert (node.go_back()["warnings"], node.burst()) == ([], 40_000)


def test_the_brake_stays_on(node, releases):
    run_release(node, releases["newer"])
    cpuburst_on(node, "disable")
    assert node.go_back()["brake"] == "disabled"


@pytest.mark.parametrize("brakes", [False, True])
def test_the_run_after_an_interrupted_one_ends_the_pause_and_not_a_brake(node, releases, monkeypatch, brakes):
    def run(verb, *rest, real=node.systemd.run):
        if verb == "restart":
            raise Interrupted
        return real(verb, *rest)

    run_release(node, releases["newer"])
    with monkeypatch.context() as patches, pytest.raises(Interrupted):
        patches.setattr(node.systemd, "run", run)
        node.go_back()
    if brakes:
        cpuburst_on(node, "disable")
    assert node.go_back()["brake"] == ("disabled" if brakes else "enabled")
    assert ("restart", AGENT) in node.systemd.calls


def test_a_newer_helper_that_crashes_is_replaced_all_the_same(node, releases, tmp_path):
    run_release(node, releases["newer format"])
    (tmp_path / "__init__.py").write_text('VERSION = "9.0.0"\nraise SystemExit("out of order")\n')
    node.install(sources=base64.b64encode(artefact.pack_sources(str(tmp_path))).decode(), start=False)
    result = node.go_back()
    assert (result["brake"], "out of order" in result["warnings"][1]) == ("enabled", True)
    cpuburst_on(node, "disable")
    assert node.burst() == 0


def test_uninstall_needs_no_runtime_to_undo_a_newer_release(node, releases):
    run_release(node, releases["newer format"])
    (node.root / "run/containerd/containerd.sock").unlink()
    assert not node.uninstall()["failed"]
    assert (node.burst(), list(node.root.rglob("*cpuburst*"))) == (0, [])


def test_the_agent_can_start_over_the_newer_record_while_the_node_is_paused(node, releases, monkeypatch):
    def run(verb, *rest, real=node.systemd.run):
        if verb == "restart":
            started.append(cpuburst_on(node, "release")["state"])
        return real(verb, *rest)

    started = []
    run_release(node, releases["newer format"])
    monkeypatch.setattr(node.systemd, "run", run)
    node.go_back()
    assert started == ["released"]
