"""An incident on two guests and a dead host, from the brake to its lifting. The tests run in order."""

import json
import socket
from pathlib import Path

import pytest
from lab.cluster import Cluster
from lab.commands import run
from lab.expectations import bursts, parse_metrics, quotas, wait_for_burst, wait_for_quota
from lab.waiting import wait_for

SETTINGS = (Path(__file__).parent / "vars/settings.yml").read_text()
BASE, RAISED, WEB = 10_000, 29_999, 20_000


@pytest.fixture(scope="module")
def clusters(nodes, playbook):
    found = {name: Cluster(nodes[name], playbook.target) for name in ("trixie", "bookworm")}
    yield found
    for cluster in found.values():
        cluster.remove_pods()


@pytest.fixture(scope="module")
def webs(clusters):
    pods = [each.pod(f"web-{name}", namespace="prod", limit="200m") for name, each in clusters.items()]
    for pod in pods:
        wait_for_burst(pod, WEB)
    return pods


@pytest.fixture(scope="module")
def gateway(clusters):
    pod = clusters["trixie"].pod("gateway", namespace="edge", limit="100m", command=["workload", "burn"])
    wait_for_quota(pod, RAISED, timeout=120)
    return pod


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    folder = tmp_path_factory.mktemp("repository")
    (folder / "group_vars").mkdir()
    (folder / "group_vars/all.yml").write_text(SETTINGS)
    (folder / "hosts.yml").write_text("all:\n")
    # Bound but not listening, so it is closed and stays so.
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        dead = {"ansible_host": "127.0.0.1", "ansible_port": closed.getsockname()[1]}
        (folder / "dead.yml").write_text(json.dumps({"all": {"hosts": {"dead": dead}}}))
        git(folder, "init")
        git(folder, "add", ".")
        git(folder, "commit", "-m", "Give burst")
        yield folder


@pytest.fixture
def site(playbook, repository):
    def run_site():
        done = playbook("cpuburst.node.site", arguments=["-i", str(repository / "hosts.yml")])
        assert done.rc == 0
        return done.output.partition("PLAY [Sum up]")[2]

    return run_site


@pytest.fixture
def with_dead_host(playbook, repository, tmp_path):
    """The run and its report. The policy cannot even be templated."""

    def run_playbook(name, **variables):
        file = tmp_path / "report.json"
        variables |= {"burst_policy": "{{ undefined }}", "cpuburst_json_file": str(file)}
        done = playbook(f"cpuburst.node.{name}", variables, arguments=["-i", str(repository / "dead.yml")])
        return done, json.loads(file.read_text())

    return run_playbook


def git(folder, *arguments):
    run("git", "-C", folder, "-c", "user.name=lab", "-c", "user.email=lab@localhost", *arguments)


def states(report):
    return {row["host"]: row["state"] for row in report["hosts"]}


def values(read, *pods):
    """Of the pods and their containers, as the kernel has them now."""
    return {value for pod in pods for value in read(pod.cgroups()).values()}


def ask_why(with_dead_host, pod):
    done, report = with_dead_host("why", cpuburst_pod=f"{pod.namespace}/{pod.name}")
    (answer,) = report["answers"]
    assert (done.rc, done.changed, answer["host"]) == (0, 0, pod.cluster.node.name)
    assert answer["throttled"]
    assert answer["pod_level"]["sample"]["periods"] > 0
    return answer["containers"][0]


def test_the_brake_on_lending_ends_loans_and_keeps_burst(webs, gateway, with_dead_host):
    done, report = with_dead_host("disable", cpuburst_lending_only=True)
    assert states(report) == {
        "trixie": "lending_disabled",
        "bookworm": "lending_disabled",
        "dead": "unreachable",
    }
    assert done.rc != 0
    assert "\nNot reached: dead\n" in done.output
    assert (values(quotas, gateway), values(bursts, *webs)) == ({BASE}, {WEB})
    assert ask_why(with_dead_host, gateway)["cause"] == "lending_disabled"


def test_site_says_what_a_typo_took_away(webs, gateway, repository, site):
    (repository / "group_vars/all.yml").write_text(SETTINGS.replace("prod", "prd"))
    git(repository, "commit", "-a", "-m", "Make a typo")
    summary = site()
    assert "0 containers gained, 2 lost" in summary
    assert "Lost burst of rule services: 2 containers on 2 hosts" in summary
    assert "matched nothing on any host of this run: services" in summary
    assert "The brake on lending is on for 2 hosts" in summary
    assert (values(quotas, gateway), values(bursts, *webs)) == ({BASE}, {0})


def test_why_finds_the_pod_that_lost_its_rule(clusters, with_dead_host):
    command = ["workload", "spike", "60", "1000"]
    pod = clusters["bookworm"].pod("spiky", namespace="prod", limit="200m", command=command)
    row = ask_why(with_dead_host, pod)
    pod.delete()
    assert row["cause"] == "no_rule"
    assert 30 <= row["sample"]["used_millicores"] <= 120


def test_git_revert_gives_it_back(webs, repository, site):
    git(repository, "revert", "--no-edit", "HEAD")
    summary = site()
    assert "2 containers gained, 0 lost" in summary
    assert "matched nothing" not in summary
    assert values(bursts, *webs) == {WEB}


def test_the_whole_brake_undoes_everything_and_outlasts_site(webs, gateway, with_dead_host, site):
    _done, report = with_dead_host("disable")
    assert states(report) == {"trixie": "disabled", "bookworm": "disabled", "dead": "unreachable"}
    assert values(bursts, gateway, *webs) == {0}
    assert "The brake is on for 2 hosts" in site()
    assert (values(quotas, gateway), values(bursts, gateway, *webs)) == ({BASE}, {0})


def test_enable_lifts_both_brakes(nodes, webs, gateway, with_dead_host):
    _done, report = with_dead_host("enable")
    assert states(report) == {"trixie": "enabled", "bookworm": "enabled", "dead": "unreachable"}
    assert values(bursts, *webs) == {WEB}
    wait_for_quota(gateway, RAISED, timeout=120)
    text = nodes["trixie"].sh("cpuburst why edge/gateway")
    print(text)
    assert "follows the rule gateway" in text
    assert "(its max_quota is 300m)" in text
    rows = nodes["trixie"].json("cpuburst status --json --namespace edge")["containers"]
    assert [row["pod"] for row in rows] == ["gateway"]


def test_the_metrics_account_for_the_loan_and_for_the_brake(nodes, gateway):
    def scrape():
        return parse_metrics(nodes["trixie"].sh("cat /srv/cpuburst.prom"))

    pod = 'pod_namespace="edge",pod_name="gateway"'
    seen = wait_for(scrape, 90, until=lambda now: now.get(f"pod_loan_cpus{{{pod}}}") == 0.2)
    print(seen)
    assert seen[f'container_info{{{pod},container_name="app",rule="gateway",reason="matched"}}'] == 1
    assert any(name.startswith(f"container_throttled{{{pod}") for name in seen)
    assert seen['namespace_refused_seconds_total{pod_namespace="edge",reason="disabled"}'] > 10
    borrowed = seen['namespace_borrowed_cpu_seconds_total{pod_namespace="edge"}']
    assert seen[f"pod_borrowed_cpu_seconds_total{{{pod}}}"] == borrowed
    assert 0 < borrowed < gateway.cgroups().pod.stat["usage_usec"] / 1e6
