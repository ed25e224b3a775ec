"""From a node's real `cpuburst status` to its row of the fleet's table, and to the role's last check."""

import contextlib
import io
import json
import os
import re

import pytest
from ansible_collections.cpuburst.node.plugins.module_utils.cpuburst.util.paths import NodePaths
from ansible_collections.cpuburst.node.plugins.module_utils.provision.health import lasting_health
from ansible_collections.cpuburst.node.plugins.modules import burst_status
from ansible_collections.cpuburst.node.plugins.plugin_utils.fleet.hosts import why_no_answer
from ansible_collections.cpuburst.node.plugins.plugin_utils.fleet.rollout import rollout
from ansible_collections.cpuburst.node.plugins.plugin_utils.fleet.status import status
from ansible_collections.cpuburst.node.plugins.plugin_utils.validate.cluster import HostNames, hosts_of_nodes
from cpuburst import VERSION
from cpuburst.cli import main
from cpuburst.policy.pods import PodFilter
from cpuburst.reconcile.wording import SENTENCES
from cpuburst.report import status as report
from install_fakes import PATH, SERVICE, TIMER, Machine

POLICY = '{"rules": [{"match": "all"}]}'
AGENT = {"running": True, "nri": "connected", "nri_detail": "", "api": "off", "api_error": None, "errors": []}


@pytest.fixture
def web(rig):
    rig.write("etc/cpuburst/policy.json", POLICY)
    rig.write("usr/local/bin/cpuburst", "")
    pod = rig.add_pod("web", {"app": 400, "bare": None})
    rig.apply()
    return pod


@pytest.fixture
def machine(rig, web, monkeypatch, tmp_path):
    (rig.root / "run/systemd/system").mkdir(parents=True, exist_ok=True)
    monkeypatch.setattr(burst_status, "NodePaths", lambda: NodePaths(str(rig.root)))
    machine = Machine(tmp_path, monkeypatch)
    machine.systemd.running = dict.fromkeys([PATH, TIMER])
    return machine


@pytest.fixture
def ask(rig, machine):
    """Runs the module. `edit` makes the helper's answer that of another release."""

    def run(edit=lambda answer: answer, check=False, **options):
        def helper(command):
            if command[0] == "journalctl":
                return 0, "", ""
            with contextlib.redirect_stdout(io.StringIO()) as output:
                code = main([*command[1:], f"--root={rig.root}"])
            return code, json.dumps(edit(json.loads(output.getvalue()))), ""

        return machine.run(burst_status, {"agent": False, "timeout": 0} | options, check, helper)

    return run


@pytest.fixture
def row(ask):
    def look(options=None, **inventory):
        fleet = status({"n1": found(ask(**options or {})) | inventory})
        (only,) = fleet.document["hosts"]
        assert fleet.failure == ("Drift on 1 host: n1" if only["drift"] else None)
        return only

    return look


@pytest.fixture
def agent_says(monkeypatch):
    return lambda **keys: monkeypatch.setattr(report, "agent_status", lambda _: AGENT | keys)


def found(answer):
    return {"check": {"policy": POLICY}, "state": "present", "mode": "enforce", "status": answer}


def refuse_writes(rig, cgroup):
    def refuse(target):
        if target == cgroup:
            raise OSError(5, "Input/output error")

    rig.before_write = refuse


def test_a_healthy_node(row, ask, machine):
    seen = row()
    assert (seen["state"], seen["containers"], seen["granted"], seen["drift"]) == ("active", 2, 1, [])
    assert (seen["policy_hash"], seen["version"]) == (seen["inventory_policy_hash"], VERSION)
    assert machine.systemd.calls == []
    verified = ask(verify=True)
    assert verified["summary"] == "active: 1 of 2 containers have burst or scaling"
    assert (verified["reasons"], machine.systemd.calls) == (seen["reasons"], [("restart", SERVICE)])


def test_a_wrong_burst_is_drift_unless_the_node_only_reports(rig, web, row, ask):
    rig.kernel.set_burst(web["app"].cgroup, 7)
    assert row()["drift"] == ["default/web/app: burst is 7 us, not 40000 us"]
    assert ask(verify=True)["msg"].endswith("says: default/web/app: burst is 7 us, not 40000 us")
    rig.write("etc/cpuburst/node.json", '{"mode": "report"}')
    assert row({"agent": True}, mode="report")["drift"] == []


@pytest.mark.parametrize(
    ("situation", "drift"),
    [
        ({"options": {"agent": True}}, "the agent is not running"),
        ({"check": {"policy": '{"rules": []}'}}, "the inventory's policy is "),
        ({"check": {"msg": "burst_policy: is not defined"}}, "the inventory is wrong: burst_policy"),
        ({"mode": "report"}, "the inventory's mode is report"),
        ({"state": "absent"}, "cpuburst is installed, but burst_state is absent"),
    ],
)
def test_kinds_of_drift(row, situation, drift):
    (seen,) = row(**situation)["drift"]
    assert seen.startswith(drift)


def test_a_trigger_that_does_not_run_is_drift(row, machine):
    del machine.systemd.running[TIMER]
    assert row()["drift"] == ["cpuburst.timer is inactive"]


@pytest.mark.parametrize(
    ("agent", "drift", "stops_a_rollout"),
    [
        ({"nri": "pending"}, "our NRI registration is pending", True),
        ({"nri": "disconnected"}, "the agent should be on NRI, and is disconnected", False),
        ({"nri": "connecting"}, "the agent should be on NRI, and is connecting", True),
        ({"errors": ["the ledger cannot be saved"]}, "the agent fails: the ledger cannot be saved", True),
    ],
)
def test_an_agent_in_trouble_is_drift(row, ask, agent_says, agent, drift, stops_a_rollout):
    agent_says(**agent)
    (seen,) = row()["drift"]
    assert seen.startswith(drift)
    assert ask(verify=True)["failed"] == stops_a_rollout


def test_a_wrong_pod_quota_is_drift_and_only_a_warning_in_a_rollout(rig, row, ask):
    pod = rig.add_pod("cart", namespace="shop")
    rig.apply()
    rig.kernel.set_quota(pod.cgroup, 90_000)
    rig.run(20)
    rig.apply()
    (drift,) = row()["drift"]
    assert drift.startswith("shop/cart: the pod's quota of 90000 us")
    assert row({"namespace": "default"})["drift"] == []
    verified = ask(verify=True)
    assert (verified["failed"], verified["warnings"]) == (False, [drift])


def test_a_full_run_folder_is_drift(row, monkeypatch):
    monkeypatch.setattr(os, "statvfs", lambda _: os.statvfs_result([4096, 4096, 100, 0, 0, 9, 5, 5, 0, 255]))
    assert "run/cpuburst is full" in row()["drift"][0]


def test_lending_without_the_agent_fails_a_rollout(rig, ask):
    rig.set_policy({"max_quota": "200%"})
    assert "needs the agent" in ask(verify=True)["msg"]


def test_a_rollout_waits_for_a_policy_and_fails_without_metrics(rig, ask):
    rig.write("etc/cpuburst/node.json", '{"metrics_dir": "/textfiles"}')
    assert ask(verify=True)["msg"].endswith("no metrics arrive in /textfiles")
    rig.write("textfiles/cpuburst.prom", "")
    assert not ask(verify=True)["failed"]
    os.unlink(rig.paths.policy)
    os.unlink(rig.paths.last_good_policy)
    assert ask(verify=True)["summary"].startswith("waiting: no container gets burst")


@pytest.mark.parametrize(("told", "named"), [({}, "0.2.0 or older"), ({"version": "9.0.0"}, "9.0.0")])
def test_another_release_is_drift_whatever_else_it_says(row, told, named):
    seen = row({"edit": lambda _: {"state": "disabled"} | told, "timeout": 3600})
    assert (seen["state"], seen["version"]) == ("disabled", told.get("version"))
    assert seen["drift"] == [f"the node has release {named}, and the collection is {VERSION}; run site"]


def test_warnings_are_printed_and_hosts_share_a_line(ask, agent_says):
    agent_says(nri="deferred", nri_detail="why\x1b", contested=["default/web"])
    fleet = status(dict.fromkeys(["n1", "n2"], found(ask())))
    assert "\nWarning on n1, n2: something keeps rewriting the burst of default/web\n" in fleet.text
    assert re.search(r"^Warning on n1, n2: .*NRI.*why\\x1b", fleet.text, re.MULTILINE)
    assert fleet.failure is None


@pytest.mark.parametrize("check", [False, True])
def test_site_says_why_the_agent_is_not_on_nri(ask, agent_says, machine, check):
    agent_says(nri="deferred", nri_detail="NRI comes with the runtime's next start")
    result = ask(verify=True, check=check)
    assert not result["failed"]
    assert bool(machine.systemd.calls) != check
    assert re.search("Warning on n1: .*next start$", rollout({"n1": {"burst_result": result}}).text)


def test_withheld_burst_is_drift_and_fails_site_unless_that_has_just_switched_nri_on(row, ask):
    def withhold(answer):
        return answer | {"findings": [{"code": "no_resize_signal", "message": "no burst", "pod_uid": None}]}

    assert row({"edit": withhold})["drift"] == ["no burst"]
    variables = {"burst_result": ask(withhold, verify=True), "containerd_nri_status": {"state": "enabled"}}
    assert not variables["burst_result"]["failed"]
    assert "less than the policy says on n1" in rollout({"n1": variables}).failure
    assert not rollout({"n1": variables | {"_containerd_nri_result": {"changed": True}}}).failure


def test_a_policy_that_is_someone_elses_may_be_anything_but_broken(rig, row):
    assert row(check={"policy": None})["drift"] == []
    rig.write("etc/cpuburst/policy.json", "{")
    assert "not JSON" in row(check={"policy": None})["drift"][0]


def test_a_runtime_that_is_down_is_drift_also_under_the_brake(rig, row):
    rig.cri.stop()
    assert (row()["state"], "runtime" in row()["drift"][0]) == ("error", True)
    rig.disable()
    assert (row()["state"], "runtime" in row()["drift"][0]) == ("disabled", True)


def test_a_disabled_node_is_drift_only_while_burst_is_left(rig, web, row, machine):
    machine.systemd.running.clear()
    refuse_writes(rig, web["app"].cgroup)
    assert rig.disable()
    assert "default/web/app: burst is 40000 us, not 0 us" in row()["drift"]
    refuse_writes(rig, None)
    assert not rig.disable()
    seen = row({"agent": True}, check={"policy": '{"rules": []}'})
    assert (seen["state"], seen["drift"]) == ("disabled", [])


def test_a_quota_that_outlasts_the_brake_is_drift(rig, web, row):
    rig.set_policy({"burst": 0, "max_quota": "300%"})
    rig.start_agent()
    rig.demand[web["app"].id] = 1
    rig.run(3)
    rig.kill_agent()
    rig.write("var/lib/cpuburst/disabled", "")
    assert row()["drift"] == ["default/web/app: its quota is still raised, in spite of the brake"]


@pytest.mark.parametrize(
    ("looks", "lasting"),
    [
        (["a", "b", "a"], []),
        (["a b", "a c", "a"], ["a"]),
        (["", "a", "a"], []),
        (["a", "error", "a"], ["a"]),
        (["error", ""], []),
    ],
)
def test_only_a_fault_seen_at_every_look_counts(looks, lasting):
    left = [{"faults": {key: key for key in keys.split()}} for keys in looks]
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


@pytest.mark.parametrize(
    ("node", "host"),
    [
        ("a", "A.example"),
        ("a.example", "A.example"),
        ("b", None),
        ("b.west", "b.west"),
        ("worker", "10.0.0.1"),
    ],
)
def test_node_names_find_their_hosts(node, host):
    hosts = dict.fromkeys(["A.example", "b.east", "b.west"], HostNames()) | {"10.0.0.1": HostNames("worker")}
    assert hosts_of_nodes({node: ""}, hosts).get(node) == host


def test_a_runtime_that_lists_no_pods_is_a_fault_however_the_warning_is_worded(rig, row, monkeypatch):
    monkeypatch.setitem(SENTENCES, "runtime_lists_no_pods", "other words")
    rig.pods.clear()
    assert row()["drift"] == ["other words"]


def test_a_filter_shows_its_containers_with_their_hosts_and_no_other_pod_s_drift(rig, web, ask):
    rig.add_pod("cart", namespace="shop")
    rig.apply()
    rig.kernel.set_burst(web["app"].cgroup, 7)

    def fleet(only):
        options = {"pod": f"{only.namespace}/{only.name}"} if only.name else {"namespace": only.namespace}
        empty = ask(lambda answer: answer | {"containers": [], "pods": []}, **options)
        return status({"n1": found(ask(**options)), "empty": found(empty)}, only)

    shop = fleet(PodFilter("shop"))
    assert re.search(r"^n1 +shop +cart +app +rule", shop.text, re.MULTILINE)
    assert (shop.failure, "web" in shop.text, "empty" in shop.text) == (None, False, False)
    assert fleet(PodFilter("default", "web")).failure == "Drift on 1 host: n1"
    assert fleet(PodFilter("shp")).text.startswith("No container of namespace shp runs")
