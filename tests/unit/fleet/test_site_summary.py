"""What `site` says that it gave and took, from the real modules' results on fake nodes."""

import json

import pytest
from ansible_collections.cpuburst.node.plugins.plugin_utils.fleet.rollout import rollout
from fakes.node import FakeNode
from install_fakes import Machine

READY = {"ansible_facts": {"burst_preflight": {"verdict": "ready"}}}


def summary(hostvars):
    return rollout(hostvars).text.splitlines()


def policy(*rules, **keys):
    return json.dumps({"rules": rules, **keys})


def rule(namespace="prod", name="services", **keys):
    return {"name": name, "match": {"namespaces": namespace}, **keys}


@pytest.fixture
def node():
    with FakeNode() as running:
        running.add_pod("web", {"app": 400, "proxy": 100, "bare": None}, namespace="prod")
        running.add_pod("job", namespace="batch")
        yield running


@pytest.fixture
def machine(node, monkeypatch):
    (node.root / "run/systemd/system").rmdir()
    return Machine(node.root, monkeypatch)


@pytest.fixture
def site(machine):
    def run(*rules, check=False, mode="enforce", **keys):
        result = machine.install(check, policy=policy(*rules, **keys), settings={"mode": mode})
        return summary({"n1": READY | {"_burst_configured": result}})

    return run


def test_a_typo_is_named_with_what_it_takes_away_also_in_check_mode(site):
    both = "2 containers on 1 host (prod/web/app, prod/web/proxy)"
    assert site(rule()) == [
        "1 ready",
        "2 containers gained, 0 lost",
        f"Gained burst of rule services: {both}",
    ]
    typo = [
        "1 ready",
        "0 containers gained, 2 lost",
        f"Lost burst of rule services: {both}",
        "Rules that matched nothing on any host of this run: services",
    ]
    assert site(rule("prd"), check=True) == typo
    assert site(rule("prd")) == typo
    assert site(rule("prd")) == ["1 ready", "0 containers gained, 0 lost", typo[-1]]


def test_amounts_and_loans_count_and_a_new_name_does_not(site):
    site(rule("batch", max_quota="200%", startup_quota="200%"))
    assert site(rule("batch", "renamed", max_quota="200%", startup_quota="200%"))[1:] == [
        "0 containers gained, 0 lost"
    ]
    lines = site(rule("batch", "new", burst="50%", max_quota="300%"))
    assert [line.partition(":")[0] for line in lines[1:]] == [
        "1 container gained, 1 lost",
        "Lost startup_quota of rule renamed",
        "Less burst of rule new",
        "More max_quota of rule new",
    ]


def test_report_mode_and_removal_take_everything(site, machine):
    assert site(rule(), mode="report")[1] == "0 containers gained, 0 lost"
    assert site(rule())[1] == "2 containers gained, 0 lost"
    assert site(rule(), mode="report", check=True)[1] == "0 containers gained, 2 lost"
    removed = {"n1": {"_burst_removed": machine.uninstall()}}
    assert summary(removed)[1] == "0 containers gained, 2 lost"


def test_a_broken_policy_on_the_node_is_compared_as_the_last_good_one(site, node):
    site(rule())
    node.write("var/lib/cpuburst/last-good-policy.json", policy(rule()))
    node.write("etc/cpuburst/policy.json", "{")
    assert site(rule())[1:] == ["0 containers gained, 0 lost"]


def test_a_node_whose_runtime_is_down_is_not_counted_as_unchanged(site, node):
    node.cri.stop()
    assert site(rule("prd")) == ["1 ready", "Not counted, as their pods could not be listed: n1"]


def test_a_rule_is_idle_only_if_it_is_so_on_every_host(machine, node):
    text = policy(rule(), rule(name="late"), rule("edge", "edge"), rule("nowhere", "typo"))
    first = machine.install(True, policy=text)
    node.add_pod("gateway", namespace="edge")
    hostvars = {"n1": {"_burst_configured": first}, "n2": {"_burst_configured": machine.install(policy=text)}}
    assert summary(hostvars)[-2:] == [
        "Rules that matched nothing on any host of this run: typo",
        "Rules that matched only what is excluded or an earlier rule takes: late",
    ]


def test_a_disabled_node_has_its_own_line_beside_that_of_the_brake():
    facts = {"burst_preflight": {"verdict": "disabled", "summary": "switched off"}}
    hostvars = {"n1": {"_burst_configured": {"brake": "disabled"}, "ansible_facts": facts}}
    counts, node, brake = summary(hostvars)
    assert (counts, node) == ("1 disabled", "n1: disabled: switched off")
    assert brake.startswith("The brake is on for 1 host (n1)")


def test_a_large_fleet_gets_a_short_summary_with_its_losses_first():
    def change(number):
        kind = "lost" if number == 29 else "gained"
        return {"container": f"team/{number}\x1b/app", "change": kind, "what": "burst", "source": str(number)}

    configured = {"grants": {"changes": list(map(change, range(30)))}, "brake": "lending_disabled"}
    facts = {"burst_preflight": {"verdict": "ready"}}
    hostvars = {f"n{n}": {"_burst_configured": configured, "ansible_facts": facts} for n in range(400)}
    lines = summary(hostvars)
    assert len(lines) == 24
    assert lines[1].startswith("The brake on lending is on for 400 hosts (n0, n1, n2, n3, n4 and 395 more)")
    assert lines[2] == "11600 containers gained, 400 lost"
    assert lines[3].startswith("Lost burst of 29: 400 containers on 400 hosts (team/29\\x1b/app")
