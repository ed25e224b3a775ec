"""Burst before a container's first instruction, and pods that start whatever becomes of the agent."""

from pathlib import Path

import pytest
from lab.expectations import Journal, agent_status, stopped, unit_property, wait_for_burst, wait_for_nri
from lab.manifests import container
from lab.runc_hook import after_runc
from lab.waiting import wait_for

AGENT = "cpuburst-agent"


@pytest.fixture(autouse=True)
def connected(node):
    wait_for_nri(node)


def reading_its_burst(name, limit, then):
    """The host's file keeps every run's line, which kubelet's logs do not."""
    command = f"read burst </sys/fs/cgroup/cpu.max.burst; echo {name} $burst >>/out/first-reads; {then}"
    return container(name, limit=limit, command=command, volumeMounts=[{"name": "out", "mountPath": "/out"}])


def test_in_20_of_20_starts_the_first_command_reads_its_burst(node, cluster):
    node.sh("rm -rf /run/lab-out; mkdir /run/lab-out; : >/run/lab-out/first-reads")
    volumes = {"volumes": [{"name": "out", "hostPath": {"path": "/run/lab-out"}}]}

    def reads():
        return node.sh("cat /run/lab-out/first-reads").splitlines()

    # Only NRI is left to do it.
    with stopped(node, "cpuburst.path", "cpuburst.timer", "cpuburst.service"):
        for number in range(3):
            cluster.pod(
                f"starts-{number}",
                namespace="prod",
                init_containers=[reading_its_burst(name, "900m", "true") for name in ("init-a", "init-b")],
                containers=[reading_its_burst("app", "700m", "exit 1")],
                spec=volumes,
                wait=False,
            )
        seen = wait_for(reads, 300, until=lambda lines: len(lines) >= 20, what="20 starts", interval=1)
    assert set(seen) == {"init-a 90000", "init-b 90000", "app 70000"}
    assert seen.count("app 70000") >= 14


def test_the_agent_has_no_capabilities_and_no_network(node):
    pid = unit_property(node, AGENT, "MainPID")
    assert set(node.sh(f"awk '/^Cap/ {{print $2}}' /proc/{pid}/status").split()) == {"0" * 16}
    assert node.sh(f"awk -F: 'NF > 1 {{print $1}}' /proc/{pid}/net/dev") == "lo"


def test_beside_a_healthy_agent_the_oneshot_makes_no_pass(node):
    def lingers():
        # Only a run that makes a pass stays on after the event.
        script = "touch /var/log/containers; timeout 4 cpuburst apply --quiet --linger 9 --unless-agent"
        return node.run(script).rc == 124

    wait_for(lambda: not lingers(), what="a run without a pass")
    with stopped(node, AGENT):
        assert lingers()


def test_the_agent_makes_the_pass_after_a_change_by_itself(node):
    with stopped(node, "cpuburst.path", "cpuburst.timer", "cpuburst.service"):
        # Twice, and sooner than its own pass of every two minutes could.
        for _change in range(2):
            changed = "touch /etc/cpuburst/policy.json; stat -c %.9Z /etc/cpuburst/policy.json | tr -d ."
            changed_ns = node.sh(changed)
            wait_for(
                lambda: node.run("cat /run/cpuburst/heartbeat").stdout,
                50,
                until=lambda text, ns=changed_ns: ns in text,
            )


def test_pods_start_and_get_burst_while_the_agent_is_gone(node, cluster):
    with stopped(node, AGENT, "cpuburst.timer"):
        wait_for_burst(cluster.pod("alone", namespace="prod", limit="300m"), 30_000)


@pytest.mark.parametrize("signal", ["KILL", "STOP"])
def test_a_killed_or_frozen_agent_stops_no_pod_and_comes_back(node, cluster, signal):
    pid = agent_status(node)["pid"]
    node.sh(f"kill -{signal} {pid}")
    pod = cluster.pod("meanwhile", namespace="prod", limit="300m")
    wait_for_burst(pod, 30_000)
    assert pod.get()["status"]["containerStatuses"][0]["restartCount"] == 0
    wait_for(lambda: agent_status(node)["pid"] != pid, 90, what="systemd to replace the agent")
    wait_for_nri(node)


def test_a_start_that_kubelet_abandons_while_containerd_waits_for_us_is_repeated_with_burst(node, cluster):
    agent, kubelet = agent_status(node)["pid"], unit_property(node, "kubelet", "MainPID")
    # What the frozen agent has not read stays in containerd's queue, which is in the agent's namespace.
    is_asked = f"nsenter -t {agent} -n ss -xH src '*/nri.sock' | grep -qE 'ESTAB +[0-9]+ +[1-9]'"
    abandon = f"for _ in $(seq 999); do {is_asked} && break; done; kill -KILL {kubelet}"
    with after_runc(node, "create", f"kill -STOP {agent}; ({abandon}) </dev/null >/dev/null 2>&1 &") as wait:
        pod = cluster.pod("abandoned", namespace="prod", limit="300m", wait=False)
        wait()
    wait_for(lambda: unit_property(node, "kubelet", "MainPID") not in (kubelet, "0"), what="a new kubelet")
    node.run(f"kill -CONT {agent}")
    (status,) = pod.wait_running().get()["status"]["containerStatuses"]
    assert status["lastState"]["terminated"]["message"] == "NRI container start failed: context canceled"
    assert status["restartCount"] == 1
    wait_for_burst(pod, 30_000)


def test_the_agent_reconnects_after_a_containerd_restart(node, cluster):
    pid = agent_status(node)["pid"]
    with stopped(node, "containerd"):
        wait_for(lambda: agent_status(node)["nri"] != "connected")
    wait_for_nri(node)
    assert agent_status(node)["pid"] == pid
    with stopped(node, "cpuburst.path", "cpuburst.timer", "cpuburst.service"):
        wait_for_burst(cluster.pod("reconnected", namespace="prod", limit="300m"), 30_000)


def test_a_policy_change_restarts_neither_containerd_nor_the_agent(node, cluster, playbook):
    pod = cluster.pod("changed", namespace="prod", labels={"app": "half"}, limit="400m")
    before = [unit_property(node, unit, "MainPID") for unit in ("containerd", AGENT)]
    rules = [{"match": {"labels": "app=half"}, "burst": "50%"}, {"match": {"namespaces": "prod"}}]
    run = playbook(
        Path(__file__).with_name("converge.yml"), {"burst_policy": {"rules": rules}}, limit=node.name
    )
    assert (run.rc, run.changed) == (0, 1)
    assert pod.cgroups().container.burst == 20_000
    assert [unit_property(node, unit, "MainPID") for unit in ("containerd", AGENT)] == before


def test_an_upgrade_registers_once(node, playbook):
    pid = agent_status(node)["pid"]
    # A helper that works, and is not the one that the role would build.
    node.sh("sed -i '1s/-IS/-SI/' /usr/local/bin/cpuburst")
    wait_for(lambda: agent_status(node)["pid"] != pid, 90, what="an agent from the changed helper")
    wait_for_nri(node)
    journal = Journal(node)
    assert playbook(Path(__file__).with_name("converge.yml"), limit=node.name).rc == 0
    wait_for_nri(node)
    assert node.sh("head -1 /usr/local/bin/cpuburst").endswith("-IS")
    assert journal.read().count("NRI: connected") == 1
