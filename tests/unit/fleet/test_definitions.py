"""Files that set our variables and reach no host, or other hosts than they seem to."""

import pytest
from ansible.inventory.manager import InventoryManager
from ansible.parsing.dataloader import DataLoader
from ansible.vars.manager import VariableManager
from ansible_collections.cpuburst.node.plugins.plugin_utils.validate.definitions import Definitions
from ansible_collections.cpuburst.node.plugins.plugin_utils.validate.run import Options, validate
from ansible_collections.cpuburst.node.plugins.plugin_utils.validate.variables import Variables

HOSTS = "[canary]\nw1\n[workers]\nw1\nw2\n[zcanary]\nw2\n[spare]\n[nodes:children]\nworkers\nzcanary\n"


def policy(name):
    return f"burst_policy:\n  rules:\n    - name: {name}\n      match: all\n"


@pytest.fixture
def review(tmp_path, monkeypatch):
    def run(files, *sources, **options):
        for name, text in ({"inv/hosts": HOSTS} | files).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        monkeypatch.chdir(tmp_path)
        loader, paths = DataLoader(), [str(tmp_path / source) for source in sources or ["inv"]]
        inventory = InventoryManager(loader, paths)
        manager, hosts = VariableManager(loader, inventory), inventory.hosts
        magic = {"ansible_inventory_sources": paths, "playbook_dir": str(tmp_path / "collection")}

        def variables(host):
            return Variables(manager.get_vars(host=hosts[host], include_hostvars=False), None)

        return validate(
            [*hosts], [*hosts], variables, Definitions(loader, inventory, magic), Options(**options)
        )

    return run


@pytest.mark.parametrize(
    ("file", "cause"),
    [
        ("inv/group_vars/k8s_cluster/cpuburst.yml", "no host is in a group k8s_cluster"),
        (
            "inv/group_vars/burst_policy.yml",
            "group burst_policy; for all hosts, put it in inv/group_vars/all",
        ),
        ("inv/group_vars/spare", "no host is in a group spare"),
        ("inv/host_vars/w1.example.com.yml", "the inventory has no host w1.example.com"),
        ("group_vars/all.yml", "only the group_vars beside the inventory; move it to inv/group_vars"),
        ("playbooks/host_vars/w1/main.yml", "only the host_vars beside the inventory"),
        ("inv/eu/group_vars/all.yml", "only the group_vars beside the inventory"),
    ],
)
def test_a_policy_that_reaches_no_host_is_named_with_the_reason(review, file, cause):
    (mistake,) = review({file: policy("lost")}).document["mistakes"]
    assert f"the one in {file}:1 reaches no host" in mistake["message"] and cause in mistake["message"]


def test_any_variable_that_reaches_no_host_is_a_warning(review):
    files = {
        "inv/group_vars/all/main.yml": policy("base") + "cpuburst_hosts: canary\n",
        "inv/group_vars/all.yml": "burst_state: absent\n",
        "inv/group_vars/wokers.yml": "other: 1\nburst_agent_enabled: false\n",
    }
    report = review(files)
    assert [(row["code"], row["file"], row["line"]) for row in report.document["warnings"]] == [
        ("reaches_no_host", "inv/group_vars/all.yml", 1),
        ("reaches_no_host", "inv/group_vars/wokers.yml", 2),
        ("reaches_no_host", "inv/group_vars/all/main.yml", 5),
    ]
    assert report.failure is None


@pytest.mark.parametrize(
    ("files", "dropped"),
    [
        (
            {"inv/group_vars/canary.yml": policy("trial")},
            "inv/group_vars/canary.yml:1: a host that is in both",
        ),
        (
            {"inv/more.yml": "canary:\n  vars:\n    burst_policy:\n      rules: []\n"},
            "inv/more.yml:4: group_vars beat",
        ),
    ],
)
def test_a_group_that_loses_by_accident_is_named_with_the_winner(review, files, dropped):
    document = review({"inv/group_vars/workers.yml": policy("base")} | files).document
    (warning,) = document["warnings"]
    assert (warning["code"], warning["hosts"]) == ("defined_twice", ["w1"])
    assert [rule["file"] for rule in document["rules"]] == [warning["file"]] == ["inv/group_vars/workers.yml"]
    assert f"drops the one in {dropped}" in warning["cause"]


def test_what_people_mean_to_do_gets_no_warning(review):
    names = ("all.yml", "nodes.yml", "workers.yml", "zcanary.yml", "all.yml.example", "all.yml~")
    files = {f"inv/group_vars/{name}": policy(name) for name in names}
    files |= {"inv/host_vars/w1": policy("own"), "inv/group_vars/other.yml": "x: [", "group_vars/all": "x: 1"}
    document = review(files).document
    assert ([rule["rule"] for rule in document["rules"]], document["warnings"]) == (
        ["own", "zcanary.yml"],
        [],
    )


def test_a_second_inventory_that_wins_is_named_and_so_is_report_mode(review):
    files = {
        "shared/group_vars/all.yml": policy("base"),
        "shared/hosts": "[workers]\n",
        "staging/hosts": "s1\n",
        "staging/group_vars/all.yml": "burst_mode: report\n",
    }
    report = review(files, "shared", "inv", "staging")
    (warning,) = report.document["warnings"]
    assert (warning["code"], warning["hosts"]) == ("other_inventory", ["w1", "w2"])
    assert (
        "staging/group_vars/all.yml:1: burst_mode is report, so the rules give nothing on w1" in report.text
    )


@pytest.mark.parametrize(("group", "warnings"), [("canary", []), ("workers", ["shadowed"])])
def test_a_rule_is_shadowed_only_if_no_host_follows_it(review, group, warnings):
    files = {
        "inv/group_vars/all.yml": policy("base"),
        f"inv/group_vars/{group}.yml": "burst_extra_rules:\n  - name: trial\n    match: {namespaces: shop}\n",
        "pod.yml": "metadata: {name: web, namespace: shop}\nspec: {containers: [name: app]}",
    }
    assert [row["code"] for row in review(files, pods_file="pod.yml").document["warnings"]] == warnings
