"""From the last release to this one, and back to this one from a newer, each in the middle of a loan."""

import re
import shutil
from dataclasses import dataclass
from pathlib import Path

import pytest
from cpuburst import VERSION
from cpuburst.reconcile.state_format import FORMAT
from lab import paths
from lab.commands import run
from lab.expectations import (
    Journal,
    bursts,
    quotas,
    unit_property,
    wait_for_burst,
    wait_for_nri,
    wait_for_quota,
)
from lab.playbook import Playbook
from lab.target import Target

# The commit of 0.2.0, which a shallow clone does not have.
LAST_RELEASE = "8003a61"
PARTS = ("galaxy.yml", "meta", "playbooks", "plugins", "roles")
LIMIT, RAISED, STEADY = 10_000, 29_999, 40_000
VARIABLES = {
    "burst_policy": {
        "rules": [
            {"name": "lent", "match": {"namespaces": "team-a"}, "max_quota": "300%", "lend_by": "raise"},
            {"name": "steady", "match": {"namespaces": "prod"}},
        ],
        # Under emulation, kubelet and the tests alone can take most of the node.
        "node_threshold": "100%",
    },
    "containerd_nri_restart": True,
    "cpuburst_hosts": "all",
}


@dataclass(frozen=True)
class OtherRelease(Target):
    collections: Path = Path()

    def environment(self):
        return super().environment() | {"ANSIBLE_COLLECTIONS_PATH": str(self.collections)}


@pytest.fixture
def other(playbook, tmp_path):
    """An empty folder for another release, and what runs its playbooks."""
    folder = tmp_path / "ansible_collections/cpuburst/node"
    folder.mkdir(parents=True)
    return folder, Playbook(OtherRelease(**vars(playbook.target), collections=tmp_path))


@pytest.fixture(scope="module")
def pods(module_cluster):
    return (
        module_cluster.pod("borrower", namespace="team-a", limit="100m", command=["workload", "burn"]),
        module_cluster.pod("steady", namespace="prod", limit="400m"),
    )


def site(playbook, node):
    done = playbook("cpuburst.node.site", VARIABLES, limit=node.name)
    assert done.rc == 0
    return done


def wait_for_service(node, pods):
    borrower, steady = pods
    wait_for_quota(borrower, RAISED, timeout=120)
    wait_for_burst(steady, STEADY)
    wait_for_nri(node)


def assert_this_release_has_taken_over(node, playbook, pods, journal):
    wait_for_service(node, pods)
    status = node.json("cpuburst status --json")
    assert (status["version"], status["failures"], status["warnings"]) == (VERSION, [], [])
    assert node.json("cat /run/cpuburst/record.json")["version"] == FORMAT
    assert site(playbook, node).changed == 0
    assert "Traceback" not in journal.read()

    # Had it taken the raised quota for the limit, that would stay.
    node.sh("cpuburst disable")
    for pod, limit in zip(pods, (LIMIT, STEADY)):
        assert quotas(pod.cgroups()) == {"pod": limit, "app": limit}
        assert bursts(pod.cgroups()) == {"pod": 0, "app": 0}
    node.sh("cpuburst enable")


def test_an_upgrade_from_the_last_release(node, playbook, pods, other):
    folder, last_release = other
    run("git", "-C", paths.CHECKOUT, "archive", f"--output={folder}.tar", LAST_RELEASE, *PARTS)
    shutil.unpack_archive(f"{folder}.tar", folder)
    site(last_release, node)
    assert node.run("cpuburst --version").rc != 0
    wait_for_service(node, pods)

    journal, old_agent = Journal(node), unit_property(node, "cpuburst-agent", "MainPID")
    assert "Going back" not in site(playbook, node).output
    assert unit_property(node, "cpuburst-agent", "MainPID") != old_agent
    assert "prod/steady" not in journal.read(), "its burst was to stay as it was"
    assert_this_release_has_taken_over(node, playbook, pods, journal)


def test_going_back_from_a_newer_release_with_a_newer_record(node, playbook, pods, other):
    folder, newer_release = other
    run("cp", "-r", *(paths.CHECKOUT / part for part in PARTS), folder)
    for file, line in (("__init__.py", 'VERSION = "99.0.0"'), ("*/state_format.py", "FORMAT = 99")):
        (path,) = folder.glob(f"plugins/module_utils/cpuburst/{file}")
        path.write_text(re.sub(f"(?m)^{line.split()[0]} = .*", line, path.read_text()))
    site(newer_release, node)
    wait_for_service(node, pods)
    assert node.json("cat /run/cpuburst/record.json")["version"] == 99

    journal = Journal(node)
    output = site(playbook, node).output
    assert "Going back" in output
    assert "could not undo" not in output
    assert_this_release_has_taken_over(node, playbook, pods, journal)
    assert playbook("cpuburst.node.uninstall", VARIABLES, limit=node.name).rc == 0
    assert node.sh("find /etc /run /opt /var/lib/cpuburst* -xdev -name '*cpuburst*' 2>/dev/null; true") == ""
