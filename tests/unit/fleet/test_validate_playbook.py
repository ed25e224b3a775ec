"""`validate` on whole repositories, and that `site` and `status` agree with it."""

# ruff: noqa: F811
import json
import re
import shutil
from pathlib import Path

import pytest
import yaml
from test_fleet_playbooks import POLICY, facts_of, fleet  # noqa: F401

CHECKOUT = Path(__file__).parents[3]
AT_ONCE = ("-e", json.dumps({"cpuburst_manage_nri": False, "cpuburst_serial": 9}))


def pods(count, node):
    containers = [{"name": "app", "resources": {"limits": {"cpu": "500m"}}}]
    spec = {"nodeName": node, "containers": containers}
    return [{"metadata": {"name": f"api-{n}", "namespace": "pay"}, "spec": spec} for n in range(count)]


TEAMS = {
    "group_vars/all.yml": (
        'burst_teams_dir: "{{ inventory_dir }}/teams"\n'
        "burst_teams: {payments: {namespaces: pay, max_quota: '{{ burst_most }}'}}\n"
        "burst_most: 300%\n"
        "burst_policy: {rules: [include: teams]}\n"
    ),
    "teams/payments.yml": "rules:\n  - {name: api, match: all}\n",
}


def test_site_and_status_take_the_policy_that_validate_shows(fleet, facts_of):
    fleet.write(TEAMS | {"teams/payments.yml": "rules: [{name: '{{ 6 * 7 }}', match: all}]"})
    answer = facts_of() | {"summary": "fine", "node": {"state": "active", "faults": []}}
    answer["ansible_facts"]["ansible_hostname"] = "found"
    name = "{{ hostvars[inventory_hostname].ansible_hostname }}"
    own = {"burst_extra_rules": POLICY["rules"], "burst_node_name": name}
    hosts = {
        "node": fleet.recording("node", answer) | own,
        "gone": fleet.recording("gone", answer) | {"burst_state": "absent", "burst_policy": {"nonsense": 1}},
    }
    code, _output, report = fleet.run("validate", hosts)
    (shown,) = report["policies"]
    assert (code, report["warnings"]) == (0, [])
    assert [rule["name"] for rule in shown["policy"]["rules"]] == ["prod", "payments/{{ 6 * 7 }}"]

    assert fleet.run("site", hosts, *AT_ONCE)[0] == 0
    calls = fleet.calls("node")
    assert [name for name, _ in calls[:2]] == ["ansible.builtin.setup", "burst_facts"]
    assert calls[1][1]["policy"] == json.loads(calls[2][1]["policy"]) == shown["policy"]
    assert calls[2][1]["settings"]["node_name"] == "found"
    assert [name for name, _ in fleet.calls("gone")] == ["burst_uninstall"]

    hosts["node"]["burst_metrics_dir"] = "/var/{{ ansible_distribution }}"
    row = fleet.run("status", hosts)[2]["hosts"][0]
    assert (row["inventory_policy_hash"], row["drift"]) == (shown["hash"], [])


def test_a_pull_request_is_reviewed_against_the_main_branch(fleet):
    fleet.write(TEAMS | {"pods.yml": yaml.safe_dump({"items": [*pods(42, "a"), *pods(3, "b"), {}]})})
    names = {"a.example": "hostvars[inventory_hostname]['ansible_hostname']", "b.example": "ansible_hostname"}
    hosts = {
        host: fleet.unreachable | {"burst_node_name": f"{{{{ {name} }}}}"} for host, name in names.items()
    }
    assert fleet.run("validate", hosts)[0] == 0
    (fleet.folder / "report.json").rename(fleet.folder / "main.json")
    fleet.write({"teams/payments.yml": "rules:\n  - {name: api, match: all, max_quota: 200%}\n"})
    files = "cpuburst_pods_file=pods.yml cpuburst_baseline_file=main.json cpuburst_markdown_file=comment.md"
    code, output, report = fleet.run("validate", hosts, "-e", files, "--limit=a.example")
    assert code == 0
    assert re.search(r"^payments/api +teams/payments.yml:2 +1 +42 +pay +21.0 ", output, re.MULTILINE)
    change = "payments/api: 42 containers go from max_quota 100% to 200%"
    assert f"  {change}\n" in output
    assert f"- `{change}`\n" in (fleet.folder / "comment.md").read_text()
    assert [warning["code"] for warning in report["warnings"]] == ["unreadable_pod"]
    assert "api-41" not in output
    assert len(report["policies"][0]["containers"]) == 42


def test_what_site_would_refuse_is_named_with_its_line(fleet):
    lines = [
        "burst_state: Absent",
        "burst_verify_timeout: 45s",
        "burst_bin_dir: ~/bin",
        "burst_metrics_dir: /var/{{ ansible_distribution }}",
        "burst_runtime_endpoint: tcp://node:1",
        "burst_preflight_unsupported: ignore",
        "containerd_nri_restart: maybe",
        "containerd_nri_restart_timeout: '5'",
        "cgroup_v2_state: enabled",
        "burst_agent_enable: false",
        "cpuburst_pod_file: pods.json",
    ]
    fleet.write({"group_vars/all.yml": "\n".join([*lines, "burst_colour: red", "containerd_state: started"])})
    code, output, report = fleet.run("validate", {"node": fleet.unreachable | {"burst_policy": POLICY}})
    assert code == 2
    assert sorted((row["line"], row["file"], row["place"]) for row in report["mistakes"]) == [
        (number, "group_vars/all.yml", line.partition(":")[0]) for number, line in enumerate(lines, 1)
    ]
    assert "all.yml:1: burst_state: 'Absent' is not a choice; did you mean 'absent'?" in output
    assert (
        "burst_agent_enable: is no variable of this collection; did you mean burst_agent_enabled?" in output
    )
    assert "did you mean cpuburst_pods_file?" in output
    assert [row["place"] for row in report["warnings"]] == ["burst_colour", "containerd_state"]


@pytest.mark.parametrize("playbook", ["validate", "site"])
def test_a_policy_that_another_file_of_the_group_replaces_gets_a_warning(fleet, playbook):
    names = ("all.yml", "all/payments.yml", "all/search.yml")
    fleet.write({f"group_vars/{name}": "---\nburst_policy: {rules: []}\n" for name in names})
    _code, output, _report = fleet.run(playbook, {"node": fleet.unreachable}, errors=True)
    output = " ".join(output.split())
    assert (
        "search.yml:2: burst_policy: Ansible takes this one, and drops the one in group_vars/all/pay"
        in output
    )
    assert "group_vars/all.yml:2: burst_policy: reaches no host, as Ansible reads group_vars/all in" in output


def test_the_kubespray_recipe_passes_a_chart_and_fails_on_a_loss(fleet):
    page = (CHECKOUT / "docs/nodes.md").read_text().partition("## Beside kubespray")[2]
    recipe = re.search(r"```yaml\n(# (\S+)\n.*?)```", page, re.DOTALL)
    inventory, pattern = re.search(r"-i (\S+) cpuburst.node.site -e (\S+)", page).groups()
    chart = {"kind": "Deployment", "metadata": {"name": "web"}, "spec": {"template": pods(1, "")[0]}}
    folder = "inventory/mycluster"
    fleet.write(
        {
            f"{folder}/inventory.ini": "[kube_control_plane]\ncp.invalid\n[kube_node]\nw1.invalid\n",
            f"{folder}/credentials/kubeadm_certificate_key.creds": "not: an inventory",
            f"{folder}/group_vars/all/all.yml": "bin_dir: /usr/local/bin",
            recipe[2]: recipe[1],
            "chart.yml": yaml.safe_dump(chart),
        }
    )
    arguments = (
        "-i",
        inventory,
        "-e",
        f"{pattern} cpuburst_pods_file=chart.yml cpuburst_default_namespace=prod",
    )
    code, _output, report = fleet.run("validate", {}, *arguments, "-e", "cpuburst_fail_on=warnings")
    assert (code, report["rules"][0]["containers"]) == (0, 1)
    (fleet.folder / "report.json").rename(fleet.folder / "main.json")
    fleet.write({recipe[2]: recipe[1].replace("[prod]", "[prdo]")})
    strict = "cpuburst_baseline_file=main.json cpuburst_fail_on=losses"
    code, output, _report = fleet.run("validate", {}, *arguments, "-e", strict)
    assert code == 2
    assert "1 container in prod gets less burst, and cpuburst_fail_on is losses" in output


def test_the_teams_example_is_valid_and_its_canary_adds_to_the_base(fleet):
    shutil.copytree(CHECKOUT / "examples/teams", fleet.folder / "repository")
    code, _output, report = fleet.run("validate", {}, "-i", "repository/inventory")
    assert (code, report["warnings"]) == (0, [])
    canary, base = ([rule["name"] for rule in each["policy"]["rules"]] for each in report["policies"])
    assert canary == ["trial", *base]
    assert "payments/api" in base


@pytest.mark.parametrize("source", ["inventories/example", "examples/gitops/inventory"])
def test_an_example_to_start_from_gives_burst_and_consents_to_nothing(fleet, source):
    inventory = shutil.copytree(CHECKOUT / source, fleet.folder / "mine")
    code, _output, report = fleet.run("validate", {}, "-i", "mine")
    assert (code, report["warnings"]) == (0, [])
    assert [rule["gives"] for rule in report["rules"]] == ["burst 100%"]
    files = "".join(file.read_text() for file in inventory.rglob("*.yml"))
    assert re.findall(r"^ *((?:burst|cpuburst|containerd_nri|cgroup_v2)_\w+):", files, re.M) == [
        "burst_policy"
    ]
