"""`survey` and `status` against a provisioned node."""

import json
from pathlib import Path

import pytest
import yaml
from lab.expectations import bursts, other_policy, stopped, wait_for_burst

SETTINGS = yaml.safe_load((Path(__file__).parent / "vars/settings.yml").read_text())


@pytest.fixture(scope="module")
def web(module_cluster):
    pod = module_cluster.pod("fleet-web", namespace="prod", limit="400m")
    wait_for_burst(pod, 40_000)
    return pod


@pytest.fixture
def report(node, playbook, tmp_path):
    """The exit code and the node's row."""

    def run(name, variables):
        file = tmp_path / f"{name}.json"
        done = playbook(
            f"cpuburst.node.{name}", variables | {"cpuburst_json_file": str(file)}, limit=node.name
        )
        assert done.changed == 0
        (row,) = json.loads(file.read_text())["hosts"]
        return done.rc, row

    return run


def test_survey_describes_the_guest_and_its_rival_without_a_policy(node, web, report):
    node.sh("cp /bin/sleep /var/tmp/koordlet && systemd-run --collect --unit=rival /var/tmp/koordlet 900")
    try:
        code, row = report("survey", {})
    finally:
        node.sh("systemctl stop rival; rm /var/tmp/koordlet")
    assert (code, row["verdict"], row["burst"], row["rivals"]) == (0, "ready", "yes", ["Koordinator"])
    assert (row["kernel"], row["cgroup_mode"]) == (node.sh("uname -r"), node.cgroup_mode)
    assert row["runtime"].startswith("containerd ")


def test_status_passes_on_a_provisioned_node(web, report):
    code, row = report("status", SETTINGS)
    assert (code, row["state"], row["mode"], row["drift"]) == (0, "active", "enforce", [])
    assert row["policy_hash"] == row["inventory_policy_hash"]
    assert row["granted"] >= 1


def test_status_names_each_drift_and_repairs_none(node, web, report):
    quarter = {"rules": [{"match": {"namespaces": "prod"}, "burst": "25%"}]}
    units = ("cpuburst.path", "cpuburst.timer", "cpuburst-agent.service", "cpuburst.service")
    with stopped(node, *units), other_policy(node, quarter):
        code, row = report("status", SETTINGS | {"cpuburst_drift_timeout": 0})
        assert bursts(web.cgroups()) == {"pod": 40_000, "app": 40_000}
    assert code != 0
    assert set(row["drift"]) >= {
        f"the inventory's policy is {row['inventory_policy_hash']}",
        "cpuburst.path is inactive",
        "cpuburst.timer is inactive",
        "the agent is not running",
        "prod/fleet-web/app: burst is 40000 us, not 10000 us",
    }
