"""What the agent's metrics and `why` make of a real kernel's throttling and pressure."""

from pathlib import Path

import pytest
from lab.expectations import parse_metrics, status_of, stopped
from lab.waiting import wait_for

FOLDER = "/var/lib/textfiles"
# An emulated node looks busy at all times.
POLICY = {
    "node_ceiling": "100%",
    "sustained_ceiling": "100%",
    "rules": [{"match": {"namespaces": "batch"}, "max_quota": "unlimited"}],
}
CLOCK = "last_run_timestamp_seconds"


def wait_of(pod):
    return f'pod_cpu_wait_seconds_total{{pod_namespace="{pod.namespace}",pod_name="{pod.name}"}}'


@pytest.fixture(scope="module")
def pods(module_cluster):
    shapes = {
        # With one thread, throttled time is hardly more than pressure. With several it is a multiple.
        "one-thread": {"limit": "50m", "command": ["workload", "burn"]},
        "threads": {"limit": "50m", "command": ["workload", "burn", "4"]},
        "neighbour": {"request": "100m", "command": ["workload", "spike", "20", "100"]},
    }
    return {name: module_cluster.pod(name, wait=False, **shape) for name, shape in shapes.items()}


@pytest.fixture(scope="module")
def metrics(node, playbook, pods):
    """Waits for metrics that satisfy a condition. Nothing but the agent can have written them."""
    node.sh(f"mkdir -p {FOLDER}")
    settings = {"burst_mode": "enforce", "burst_policy": POLICY}
    assert playbook(Path(__file__).with_name("converge.yml"), settings, limit=node.name).rc == 0
    for pod in pods.values():
        pod.wait_running()

    def read():
        return parse_metrics(node.sh(f"cat {FOLDER}/cpuburst.prom"))

    with stopped(node, "cpuburst.timer", "cpuburst.path"):
        yield lambda condition: wait_for(read, 100, until=condition, interval=3)


def test_a_throttled_pod_starves_but_does_not_wait(node, pods, metrics):
    throttled = [pods["one-thread"], pods["threads"]]
    # Older metrics may be from the middle of the containers' start, when they are idle at times.
    running_since = int(node.sh("date +%s"))
    first = metrics(
        lambda seen: seen[CLOCK] > running_since and all(wait_of(pod) in seen for pod in pods.values())
    )
    last = metrics(lambda seen: seen[CLOCK] >= first[CLOCK] + 25)
    waits = {
        name: (last[wait_of(pod)] - first[wait_of(pod)]) / (last[CLOCK] - first[CLOCK])
        for name, pod in pods.items()
    }
    print("Shares of time waited:", waits)
    for pod in throttled:
        pressure = node.sh(f"grep ^full {status_of(node, pod)['cgroup']}/cpu.pressure")
        print(pod.name, pressure)
        assert float(pressure.split()[1].removeprefix("avg10=")) > 30
        assert waits[pod.name] < 0.025
        starved = f'container_starved{{pod_namespace="default",pod_name="{pod.name}"'
        (series,) = [name for name in last if name.startswith(starved)]
        assert 'cause="limit_too_low"' in series


def test_a_crowded_pod_waits_and_hears_who_was_borrowing(node, module_cluster, pods, metrics):
    neighbour = pods["neighbour"]
    first = metrics(bool)
    module_cluster.pod("hog", namespace="batch", request="1", limit="1", command=["workload", "burn", "4"])
    answer = node.json("cpuburst why default/neighbour --duration 10s --json")
    (row,) = answer["containers"]
    print("Waited in 10 s:", row["waited_us"], "us. Borrowers:", answer["borrowers"])
    assert (answer["throttled"], row["cause"]) == (False, "node_contention")
    # An emulated node's own services keep it waiting for about 7% of the time.
    assert row["waited_us"] > 0.15 * 10e6
    assert [each["pod"] for each in answer["borrowers"]] == ["hog"]
    metrics(lambda seen: seen[wait_of(neighbour)] >= first[wait_of(neighbour)] + row["waited_us"] / 1e6)
