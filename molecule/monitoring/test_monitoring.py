"""From a canary to enforcing and back, as Debian's node_exporter shows it."""

from pathlib import Path

import pytest
from lab.binaries import packaged_program
from lab.expectations import bursts, other_policy, parse_metrics, status_of, stopped, unit_property
from lab.waiting import wait_for

CONVERGE = Path(__file__).with_name("converge.yml")
FOLDER = "/var/lib/textfiles"
POD = '{pod_name="busy",pod_namespace="prod"}'


@pytest.fixture(scope="module")
def busy(module_cluster):
    return module_cluster.pod("busy", namespace="prod", limit="50m", command=["workload", "burn"])


@pytest.fixture(scope="module")
def metrics(node, playbook):
    """Waits until node_exporter serves the given values, and returns all of them."""
    program = packaged_program("prometheus-node-exporter", "prometheus-node-exporter")
    started = playbook(Path(__file__).with_name("exporter.yml"), {"program": str(program)}, limit=node.name)
    assert started.rc == 0

    def scrape():
        get = (
            "printf 'GET /metrics HTTP/1.0\\r\\n\\r\\n' >&3; grep -E '^(cpuburst_|node_textfile_scrape)' <&3"
        )
        return parse_metrics(node.sh(f'bash -c "exec 3<>/dev/tcp/127.0.0.1/9100; {get}"'))

    def wait(wanted):
        wanted = {"node_textfile_scrape_error": 0, **wanted}
        return wait_for(scrape, 90, until=lambda seen: wanted.items() <= seen.items(), what=str(wanted))

    yield wait
    node.sh("systemctl stop lab-exporter")


def test_a_canary_exports_and_writes_nothing(node, busy, metrics):
    seen = metrics({'mode{mode="report"}': 1, 'containers{reason="matched"}': 1, "policy_valid": 1})
    assert bursts(busy.cgroups()) == {"pod": 0, "app": 0}
    assert status_of(node, busy)["wanted_burst_us"] == 5_000
    assert unit_property(node, "cpuburst-agent", "LoadState") == "not-found"
    assert f'policy_info{{hash="{node.json("cpuburst validate --json")["hash"]}"}}' in seen
    assert 0 < seen[f"pod_periods_total{POD}"] <= busy.cgroups().pod.stat["nr_periods"]
    assert seen[f"pod_throttled_periods_total{POD}"] <= busy.cgroups().pod.throttled


def test_a_broken_policy_and_a_dead_runtime_show(node, busy, metrics):
    with other_policy(node, "{"):
        metrics({"policy_valid": 0, 'containers{reason="matched"}': 1})
    with stopped(node, "containerd"):
        node.run("systemctl restart cpuburst")
        seen = wait_for(lambda: metrics({"policy_valid": 1}), until=lambda now: "write_failures" not in now)
    assert 0 < seen["last_success_timestamp_seconds"] < seen["last_run_timestamp_seconds"]


def test_enforcing_writes_and_going_back_to_report_undoes(node, busy, metrics, playbook):
    assert playbook(CONVERGE, {"burst_mode": "enforce"}, limit=node.name).rc == 0
    assert bursts(busy.cgroups()) == {"pod": 5_000, "app": 5_000}
    metrics({'mode{mode="enforce"}': 1, "agent_running": 1, "write_failures": 0})
    assert playbook(CONVERGE, limit=node.name).rc == 0
    assert bursts(busy.cgroups()) == {"pod": 0, "app": 0}


def test_uninstall_takes_the_file_away(node, playbook):
    assert node.sh(f"ls -A {FOLDER}") == "cpuburst.prom"
    assert playbook("cpuburst.node.uninstall", {"cpuburst_hosts": node.name}).rc == 0
    assert node.sh(f"ls -A {FOLDER}") == ""
