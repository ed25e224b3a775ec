"""A node in no inventory boots from an image and pulls. Pulls are slow, so tests build on each other.

As with Packer, the image is built on a running machine. Here that machine then boots it itself.
"""

import json
import shutil

import pytest
from lab import paths, pythons
from lab.commands import run
from lab.expectations import Journal, bursts, unit_property, wait_for_burst, wait_for_nri
from lab.installing import OLDEST_ANSIBLE, Controller
from lab.waiting import wait_for

GIT = "git -C /srv/fleet -c user.name=Operator -c user.email=operator@example.com"
UNIT = "cpuburst-pull.service"


def canary(share):
    return json.dumps({"burst_extra_rules": [{"match": {"namespaces": "prod"}, "burst": share}]})


def send(playbook, node, folder, scratch):
    """The folder's content goes to /srv."""
    run("tar", "-C", folder, "-cf", scratch / "srv.tar", ".")
    task = {"ansible.builtin.copy": {"src": str(scratch / "srv.tar"), "dest": "/srv/srv.tar"}}
    (scratch / "send.yml").write_text(json.dumps([{"hosts": "all", "gather_facts": False, "tasks": [task]}]))
    assert playbook(scratch / "send.yml", limit=node.name).rc == 0
    node.sh("cd /srv && tar --no-same-owner -xf srv.tar && rm srv.tar")


@pytest.fixture(scope="module", autouse=True)
def booted(node, playbook, tmp_path_factory):
    srv, scratch = tmp_path_factory.mktemp("srv"), tmp_path_factory.mktemp("scratch")
    controller = Controller(OLDEST_ANSIBLE, scratch)
    controller.install_from_tarball()
    shutil.copytree(paths.CHECKOUT / "examples/gitops", srv / "fleet")
    shutil.copytree(controller.home / "collections", srv / "fleet/collections")
    (srv / "fleet/inventory/hosts.yml").unlink()
    (srv / "fleet/inventory/group_vars/canary.yml").write_text(canary("50%"))
    # The guest can download nothing, and its Debian has too old an ansible-core.
    python = node.sh("python3 -c 'import sys; print(*sys.version_info[:2], sep=\".\")'")
    tools = pythons.environment(f"pull-{python}", python, f"ansible-core=={OLDEST_ANSIBLE}.*")
    shutil.copytree(tools.parent / f"lib/python{python}/site-packages", srv / "ansible")
    send(playbook, node, srv, scratch)
    for program, module in (("ansible", "adhoc"), ("ansible-playbook", "playbook"), ("ansible-pull", "pull")):
        text = (
            f"import sys; sys.path.insert(0, '/srv/ansible'); from ansible.cli.{module} import main; main()"
        )
        node.put(f"/usr/local/bin/{program}", f"#!/usr/bin/python3\n{text}\n", 0o755)
    node.sh(f"{GIT} init -q -b main && {GIT} add . && {GIT} commit -qm 'Give prod burst'")

    image = {
        "burst_policy": {"rules": [{"match": {"namespaces": "prod"}, "burst": "25%"}]},
        "burst_pull_repository": "file:///srv/fleet",
    }
    assert playbook(paths.CHECKOUT / "examples/image.yml", image, limit=node.name).rc == 0
    assert unit_property(node, "cpuburst-agent", "ActiveState") == "inactive"
    node.put("/etc/cloud/cloud.cfg.d/pool.cfg", "bootcmd:\n  - echo web-canary >/etc/cpuburst/pool\n")
    node.reboot()


@pytest.fixture(scope="module")
def web(node, module_cluster, booted):
    wait_for_nri(node)
    return module_cluster.pod(
        "first", namespace="prod", limit="400m", command="cat /sys/fs/cgroup/cpu.max.burst; workload"
    )


def result_of_pull(node, before="0"):
    def last_exit():
        return unit_property(node, UNIT, "ExecMainExitTimestampMonotonic")

    wait_for(last_exit, 900, until=lambda now: now not in (before, "0"), what="the pull", interval=3)
    print(node.sh(f"journalctl --sync; journalctl --boot --output=cat --lines=120 --unit={UNIT}"))
    return unit_property(node, UNIT, "Result")


def pull_now(node):
    before = unit_property(node, UNIT, "ExecMainExitTimestampMonotonic")
    node.sh(f"systemctl start --no-block {UNIT}")
    return result_of_pull(node, before)


def test_the_first_pod_has_burst_from_its_first_instruction(web):
    # The image's, unless the first pull was quicker than kubelet.
    assert wait_for(web.logs, what="the pod's first line") in ("10000", "20000")


def test_the_pull_after_the_boot_brings_the_policy_of_the_nodes_pool(node, web):
    assert result_of_pull(node) == "success"
    wait_for_burst(web, 20_000)


def test_a_commit_reaches_it_at_the_next_pull(node, web):
    node.put("/srv/fleet/inventory/group_vars/canary.yml", canary("75%"))
    node.sh(f"{GIT} commit -qam 'Give the canary more'")
    assert pull_now(node) == "success"
    assert bursts(web.cgroups()) == {"pod": 30_000, "app": 30_000}


def test_an_unknown_pool_fails_and_keeps_the_policy(node, web):
    node.put("/etc/cpuburst/pool", "gpu\n")
    journal = Journal(node)
    assert pull_now(node) == "exit-code"
    assert "unknown pool 'gpu'" in journal.read(f"--unit={UNIT}")
    assert bursts(web.cgroups()) == {"pod": 30_000, "app": 30_000}


def test_uninstall_ends_the_pulls(node, web, playbook):
    assert playbook("cpuburst.node.uninstall", {"cpuburst_hosts": node.name}).rc == 0
    assert unit_property(node, "cpuburst-pull.timer", "LoadState") == "not-found"
    assert bursts(web.cgroups()) == {"pod": 0, "app": 0}
