"""From a node's real `cpuburst status` to its row of the fleet's table."""

import json
import re

import pytest
from ansible_collections.cpuburst.node.plugins.module_utils.provision.health import health, lasting_health
from ansible_collections.cpuburst.node.plugins.plugin_utils.fleet.hosts import why_no_answer
from ansible_collections.cpuburst.node.plugins.plugin_utils.fleet.status import status
from ansible_collections.cpuburst.node.plugins.plugin_utils.review.cluster import hosts_by_node_name
from cpuburst.cli.main import main
from cpuburst.engine.wording import SENTENCES
from cpuburst.policy.pod_filter import PodFilter
from fakes.node import FakeNode

POLICY = '{"rules": [{"match": "all"}]}'


@pytest.fixture
def node():
    with FakeNode() as running:
        running.write("etc/cpuburst/policy.json", POLICY)
        running.add_pod("web", {"app": 400, "bare": None})
        assert main(["apply", "--quiet", f"--root={running.root}"]) == 0
        yield running


@pytest.fixture
def row(node, capsys):
    def look(timer="active", wants_agent=False, node_mode="enforce", **inventory):
        capsys.readouterr()
        main(["status", "--json", f"--root={node.root}"])
        report = json.loads(capsys.readouterr().out) | {"mode": node_mode}
        seen = health(report, {"cpuburst.timer": timer}, wants_agent=wants_agent, wants_api=False)
        answer = {"node": lasting_health(lambda: seen, lambda: False)}
        found = {"check": {"policy": POLICY}, "state": "present", "mode": "enforce", "status": answer}
        fleet = status({"n1": found | inventory})
        (only,) = fleet.document["hosts"]
        assert fleet.failure == ("Drift on 1 host: n1" if only["drift"] else None)
        return only

    return look


def test_a_healthy_node(row):
    found = row()
    assert (found["state"], found["containers"], found["granted"], found["drift"]) == ("active", 2, 1, [])
    assert found["policy_hash"] == found["inventory_policy_hash"]


def test_a_wrong_burst_is_drift_unless_the_node_only_reports(node, row):
    node.kernel.set_burst(node.pods[0]["app"].cgroup, 7)
    assert row()["drift"] == ["default/web/app: burst is 7 us, not 40000 us"]
    assert row(node_mode="report", mode="report")["drift"] == []


@pytest.mark.parametrize(
    ("situation", "drift"),
    [
        ({"timer": "failed"}, "cpuburst.timer is failed"),
        ({"wants_agent": True}, "the agent is not running"),
        ({"check": {"policy": '{"rules": []}'}}, "the inventory's policy is "),
        ({"check": {"msg": "burst_policy: is not defined"}}, "the inventory is wrong: burst_policy"),
        ({"mode": "report"}, "the inventory's mode is report"),
        ({"state": "absent"}, "cpuburst is installed, but burst_state is absent"),
    ],
)
def test_kinds_of_drift(row, situation, drift):
    (found,) = row(**situation)["drift"]
    assert found.startswith(drift)


def test_a_policy_that_is_someone_elses_may_be_anything_but_broken(node, row):
    assert row(check={"policy": None})["drift"] == []
    node.write("etc/cpuburst/policy.json", "{")
    assert "not JSON" in row(check={"policy": None})["drift"][0]


def test_a_runtime_that_is_down_is_drift(node, row):
    node.cri.stop()
    found = row()
    assert found["state"] == "error"
    assert "runtime" in found["drift"][0]


def test_a_disabled_node_is_no_drift(node, row):
    main(["disable", f"--root={node.root}"])
    found = row(timer="inactive", wants_agent=True, check={"policy": '{"rules": []}'})
    assert (found["state"], found["drift"]) == ("disabled", [])


@pytest.mark.parametrize(
    ("looks", "lasting"), [(["a", "b", "a"], []), (["ab", "ac", "a"], ["a"]), (["", "a", "a"], [])]
)
def test_only_a_fault_seen_at_every_look_counts(looks, lasting):
    left = [{"faults": {key: key for key in keys}} for keys in looks]
    assert lasting_health(lambda: left.pop(0), lambda: bool(left))["faults"] == lasting


@pytest.mark.parametrize(
    ("result", "word"),
    [
        ({"msg": "Missing sudo password"}, "no_sudo"),
        ({"msg": "MODULE FAILURE", "module_stderr": "/bin/sh: 1: sudo: not found"}, "no_sudo"),
        ({"msg": "Timeout (12s) waiting for privilege escalation prompt", "unreachable": True}, "no_sudo"),
        ({"msg": "Permission denied (publickey,password).", "unreachable": True}, "unreachable"),
        ({"msg": "MODULE FAILURE", "module_stdout": "/bin/sh: 1: /usr/bin/python3: not found"}, "no_python"),
        ({"msg": "No space left on device"}, "error"),
    ],
)
def test_why_a_host_gave_no_answer(result, word):
    assert why_no_answer(result)[0] == word


def test_node_names_find_their_hosts():
    found = hosts_by_node_name({"A.example": "", "b.east": "", "b.west": "", "10.0.0.1": "worker"})
    assert [found.get(name) for name in ("a", "a.example", "b", "b.west", "worker", "")] == [
        "A.example",
        "A.example",
        None,
        "b.west",
        "10.0.0.1",
        None,
    ]


def test_a_runtime_that_lists_no_pods_is_a_fault_however_the_warning_is_worded(rig, monkeypatch):
    monkeypatch.setitem(SENTENCES, "runtime_lists_no_pods", "other words")
    rig.set_policy({})
    rig.add_pod("web")
    rig.pods.clear()
    row = health(rig.status(), {}, wants_agent=False, wants_api=False)
    assert row["faults"] == {"runtime_lists_no_pods": "other words"}


def test_a_filter_shows_its_containers_with_their_hosts_and_no_other_pod_s_drift(node, capsys):
    node.add_pod("cart", namespace="shop")
    main(["apply", "--quiet", f"--root={node.root}"])
    node.kernel.set_burst(node.pods[0]["app"].cgroup, 7)
    main(["status", "--json", f"--root={node.root}"])
    report = json.loads(capsys.readouterr().out)

    def fleet(only):
        def found(report):
            seen = health(report, {}, wants_agent=False, wants_api=False, only=only)
            answer = {"node": lasting_health(lambda: seen, lambda: False)}
            return {"check": {}, "state": "present", "mode": "enforce", "status": answer}

        return status({"n1": found(report), "empty": found(report | {"containers": [], "pods": []})}, only)

    shop = fleet(PodFilter("shop"))
    assert re.search(r"^n1 +shop +cart +app +rule", shop.text, re.MULTILINE)
    assert (shop.failure, "web" in shop.text, "empty" in shop.text) == (None, False, False)
    assert fleet(PodFilter("default", "web")).failure == "Drift on 1 host: n1"
    assert fleet(PodFilter("shp")).text.startswith("No container of namespace shp runs")
