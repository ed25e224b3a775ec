"""The recipe of release 0.2.0, with a repository on the node's disk. Tests build on each other."""

import json
import shutil
from pathlib import Path

import pytest
from lab import paths
from lab.commands import run
from lab.expectations import Journal, bursts, unit_property
from lab.installing import OLDEST_ANSIBLE, Controller
from lab.playbook import parse_recap
from lab.waiting import wait_for

GIT = "git -C /srv/fleet -c user.name=Operator -c user.email=operator@example.com"
POLICY = "/srv/fleet/inventory/group_vars/all.yml"
SOONER = "/run/systemd/system/ansible-pull.timer.d/sooner.conf"


@pytest.fixture(scope="module")
def web(module_cluster):
    return module_cluster.pod("pulled", namespace="prod", limit="400m")


@pytest.fixture(scope="module", autouse=True)
def repository(node, tmp_path_factory):
    folder, archive = tmp_path_factory.mktemp("fleet"), tmp_path_factory.mktemp("archive") / "fleet.tar.gz"
    controller = Controller(OLDEST_ANSIBLE, tmp_path_factory.mktemp("controller"))
    controller.install_from_tarball()
    shutil.copytree(paths.CHECKOUT / "examples" / "gitops", folder, dirs_exist_ok=True)
    shutil.copytree(controller.home / "collections", folder / "collections")
    (folder / "inventory" / "pools.yml").unlink()
    (folder / "inventory" / "hosts.yml").write_text(json.dumps({"all": {"hosts": {node.name: {}}}}))
    run("tar", "-C", folder, "-czf", archive, ".")
    node.put("/srv/fleet/fleet.tar.gz", archive.read_bytes())
    node.sh("cd /srv/fleet && tar --no-same-owner -xzf fleet.tar.gz && rm fleet.tar.gz")
    node.sh(f"{GIT} init -q -b main && {GIT} add . && {GIT} commit -qm 'Give prod burst'")
    yield
    node.sh(
        "systemctl disable --now ansible-pull.timer ansible-pull.service; systemctl reset-failed;"
        f" rm -rf /srv/fleet /var/lib/ansible-pull /etc/systemd/system/ansible-pull.* {SOONER}"
        " /etc/default/ansible-pull && systemctl daemon-reload"
    )


@pytest.fixture(autouse=True)
def containerd_keeps_running(node):
    before = unit_property(node, "containerd", "InvocationID")
    yield
    assert unit_property(node, "containerd", "InvocationID") == before


def commit_burst(node, share):
    node.sh(f"sed -i 's/burst: .*%/burst: {share}/' {POLICY} && {GIT} commit -qam 'Set burst to {share}'")


def log_of_pull(node, start="systemctl start --no-block ansible-pull.service"):
    def last_exit():
        return unit_property(node, "ansible-pull.service", "ExecMainExitTimestampMonotonic")

    journal, before = Journal(node), last_exit()
    node.sh(start)
    wait_for(last_exit, 900, until=lambda now: now not in (before, "0"), what="the pull", interval=3)
    node.sh("journalctl --sync")
    log = journal.read("--unit=ansible-pull.service")
    print(log)
    assert unit_property(node, "ansible-pull.service", "Result") == "success"
    return log


def changes(node, log):
    return parse_recap(log)[node.name]["changed"]


def test_the_timer_pulls_a_commit_and_live_burst_changes(node, web, playbook):
    commit_burst(node, "50%")
    assert bursts(web.cgroups()) == {"pod": 0, "app": 0}
    assert playbook(Path(__file__).with_name("bootstrap.yml"), limit=node.name).rc == 0
    assert unit_property(node, "ansible-pull.timer", "UnitFileState") == "enabled"
    # Once and at once, so that no pull comes between the tests.
    node.put(SOONER, "[Timer]\nOnActiveSec=\nOnActiveSec=1\nRandomizedDelaySec=0\nAccuracySec=1\n")
    log = log_of_pull(node, start="systemctl daemon-reload && systemctl restart ansible-pull.timer")
    assert bursts(web.cgroups()) == {"pod": 20_000, "app": 20_000}
    # The pull had a reason to restart containerd, and no consent.
    assert "NRI restart-pending" in log


def test_git_revert_undoes_it(node, web):
    node.sh(f"{GIT} revert --no-edit HEAD")
    assert changes(node, log_of_pull(node)) == 1
    assert bursts(web.cgroups()) == {"pod": 40_000, "app": 40_000}


def test_a_quiet_pull_changes_nothing(node):
    assert changes(node, log_of_pull(node)) == 0


def test_a_local_disable_survives_a_pull(node, web):
    node.sh("cpuburst disable")
    try:
        commit_burst(node, "25%")
        assert changes(node, log_of_pull(node)) == 1
        assert bursts(web.cgroups()) == {"pod": 0, "app": 0}
    finally:
        node.sh("cpuburst enable")
    assert bursts(web.cgroups()) == {"pod": 10_000, "app": 10_000}
