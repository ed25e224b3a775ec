"""On containerd 2, a plugin that registers during a stop holds up every other container until it ends.

So the agent must stay on NRI without registering. The stops here last an hour, so nothing that
waits for one can pass.
"""

from pathlib import Path

import pytest
from lab.expectations import Journal, agent_status, stopped, unit_property, wait_for_burst, wait_for_nri
from lab.runc_hook import after_runc
from lab.waiting import wait_for

CONVERGE = Path(__file__).with_name("converge.yml")
AGENT = "cpuburst-agent"
STUB = "/opt/nri/plugins/90-cpuburst"
CONFIG = "/etc/containerd/config.toml"
# As `crictl stop --timeout 0` does.
STOP_AT_ONCE = """
import sys
sys.path.insert(0, "/usr/local/bin/cpuburst")
from cpuburst.node.runtime.cri import Cri
from cpuburst.node.runtime.protobuf import encode
Cri("/run/containerd/containerd.sock", 20)._call("StopContainer", encode((1, sys.argv[1])))
"""


class Stop:
    """Begins to stop a pod that ignores SIGTERM and has an hour of grace."""

    def __init__(self, node, cluster, name="stubborn"):
        self._node, self._journal = node, Journal(node)
        spec = {"terminationGracePeriodSeconds": 3600}
        self._pod = cluster.pod(name, limit="100m", command="trap '' TERM; sleep 9999", spec=spec)
        self.id, self._cgroup = self._pod.container_ids()["app"], self._pod.cgroups().container.path
        cluster.kubectl("delete", "pod", name, "--wait=false")
        self.wait_until_asked()

    def wait_until_asked(self, times=1):
        asked = f'StopContainer for \\"{self.id}\\" with timeout'
        wait_for(lambda: self._journal.read("--unit=containerd").count(asked) >= times, 180, what="the stop")

    def is_under_way(self):
        return bool(self._node.run(f"cat {self._cgroup}/cgroup.procs").stdout)

    def end(self):
        # Kubelet ignores a second delete with a shorter grace period.
        self._node.run(f"kill -KILL $(cat {self._cgroup}/cgroup.procs)")
        self._pod.wait_gone()


@pytest.fixture(scope="module", autouse=True)
def ingress(node, module_cluster):
    """With this pod on the node, the agent never finds a moment to register."""
    wait_for_nri(node)
    return module_cluster.pod("ingress", limit="100m", spec={"terminationGracePeriodSeconds": 300})


@pytest.fixture
def stop(node, cluster):
    wait_for_nri(node)
    stop = Stop(node, cluster)
    yield stop
    stop.end()


def late_registrations(log):
    return sum("external:" in line and 'registered as \\"90-cpuburst' in line for line in log.splitlines())


def first_read(cluster):
    """The burst that a new container's first command finds."""
    command = "read burst </sys/fs/cgroup/cpu.max.burst; echo $burst; exec workload"
    pod = cluster.pod("next", namespace="prod", limit="300m", command=command)
    return int(wait_for(pod.logs, what="the container's first line"))


def assert_on_nri(node, cluster, stop):
    wait_for_nri(node)
    with stopped(node, "cpuburst.path", "cpuburst.timer", "cpuburst.service"):
        assert first_read(cluster) == 30_000
    assert stop.is_under_way()


def wait_for_new_agent(node, pid):
    wait_for(lambda: agent_status(node)["pid"] != pid, 90, what="systemd to replace the agent")


@pytest.mark.parametrize("command", [f"systemctl kill --signal=KILL {AGENT}", f"systemctl restart {AGENT}"])
def test_a_new_agent_goes_on_with_the_connection(node, cluster, stop, command):
    journal, pid = Journal(node), agent_status(node)["pid"]
    node.sh(command)
    wait_for_new_agent(node, pid)
    assert_on_nri(node, cluster, stop)
    assert "registered as" not in journal.read("--unit=containerd")


def test_an_upgrade_of_helper_unit_and_stub_keeps_the_connection(node, cluster, playbook, stop):
    journal, pid = Journal(node), agent_status(node)["pid"]
    # Files that work, and are not the ones that the role would write.
    node.sh(f"echo '#' | tee -a {STUB} /etc/systemd/system/{AGENT}.service && systemctl daemon-reload")
    node.sh("sed -i '1s/-IS/-SI/' /usr/local/bin/cpuburst")
    wait_for_new_agent(node, pid)
    pid = agent_status(node)["pid"]
    assert playbook(CONVERGE, limit=node.name).rc == 0
    assert node.sh("head -1 /usr/local/bin/cpuburst").endswith("-IS")
    assert node.sh(f"tail -1 {STUB}") != "#"
    wait_for_new_agent(node, pid)
    assert_on_nri(node, cluster, stop)
    assert "registered as" not in journal.read("--unit=containerd")


def test_a_setting_and_the_off_switch_keep_the_connection(node, cluster, playbook, stop):
    journal, pid = Journal(node), unit_property(node, AGENT, "MainPID")
    node.sh("cpuburst disable && sleep 3 && cpuburst enable")
    run = playbook(CONVERGE, {"burst_nri_max_delay": 31}, limit=node.name)
    assert (run.rc, run.changed) == (0, 1)
    assert_on_nri(node, cluster, stop)
    assert "registered as" not in journal.read("--unit=containerd")
    assert unit_property(node, AGENT, "MainPID") == pid


def test_a_dropped_connection_comes_back_with_the_runtimes_next_start(node, cluster, playbook, stop):
    journal = Journal(node)
    node.sh(f"systemctl stop {AGENT} && systemctl start {AGENT}")
    wait_for_nri(node, "deferred")
    wait_for_burst(cluster.pod("meanwhile", namespace="prod", limit="300m"), 30_000)
    for said in (node.run("cpuburst status").stdout, playbook(CONVERGE, limit=node.name).output):
        assert " s to stop" in said
        assert "NRI comes with the runtime's next start" in said
    node.sh("systemctl restart containerd")
    stop.wait_until_asked(times=2)
    assert_on_nri(node, cluster, stop)
    assert late_registrations(journal.read("--unit=containerd")) == 0


def test_a_restart_of_containerd_connects_the_same_agent(node, cluster, stop):
    journal, pid = Journal(node), agent_status(node)["pid"]
    node.sh("systemctl restart containerd")
    stop.wait_until_asked(times=2)
    assert_on_nri(node, cluster, stop)
    assert (agent_status(node)["pid"], late_registrations(journal.read("--unit=containerd"))) == (pid, 0)


def test_the_stub_stands_in_for_an_agent_that_comes_late(node, cluster, stop):
    journal = Journal(node)
    with stopped(node, AGENT):
        node.sh("systemctl restart containerd")
        stop.wait_until_asked(times=2)
        wait_for_burst(cluster.pod("meanwhile", namespace="prod", limit="300m"), 30_000)
    assert_on_nri(node, cluster, stop)
    log = journal.read("--unit=containerd")
    assert ("closing plugin" in log, late_registrations(log)) == (False, 0)
    assert node.sh("ls /run/cpuburst/nri-stubs") == ""


def test_a_start_that_waits_between_two_agents_is_answered_by_the_second(node, cluster):
    # Emulated, Python alone takes longer to start than the runtime's usual timeout.
    config = node.sh(f"cat {CONFIG}") + "\n"
    node.put(CONFIG, config + '[plugins."io.containerd.nri.v1.nri"]\nplugin_request_timeout = "60s"\n')
    try:
        node.sh("systemctl restart containerd")
        wait_for(lambda: node.sh("ls /run/cpuburst/nri-stubs") == "", what="the agent to take over")
        wait_for_nri(node)
        pid = agent_status(node)["pid"]
        with after_runc(node, "create", f"kill -KILL {pid}"):
            assert first_read(cluster) == 30_000
        wait_for_new_agent(node, pid)
        wait_for_nri(node)
    finally:
        node.put(CONFIG, config)
        node.sh("systemctl restart containerd")


def test_after_a_reboot_the_agent_is_connected_without_registering(node, cluster, ingress, stop):
    before = ingress.container_ids()
    node.reboot()
    wait_for(ingress.container_ids, 300, until=lambda ids: ids not in ({}, before), what="the pod to be back")
    second = Stop(node, cluster, "stubborn-again")
    try:
        assert_on_nri(node, cluster, second)
    finally:
        second.end()
    assert late_registrations(node.sh("journalctl --boot --output=cat --unit=containerd")) == 0


@pytest.mark.parametrize("remedy", ["kill the container", "restart kubelet"])
def test_with_always_the_node_is_held_up_and_the_runbook_frees_it(node, cluster, playbook, stop, remedy):
    always = {"burst_nri": "always"}
    assert playbook(CONVERGE, always, limit=node.name).rc == 0
    journal = Journal(node)
    node.sh(f"systemctl stop {AGENT} && rm -f /run/cpuburst/nri-pause && systemctl start {AGENT}")
    wait_for_nri(node, "pending")
    held = cluster.pod("held", namespace="prod", limit="300m", wait=False)
    if remedy == "kill the container":
        assert "our NRI registration is pending" in playbook(CONVERGE, always, limit=node.name).output
        # The remedy for CRI-O only joins containerd's queue.
        assert "RuntimeUnavailable" in node.run(f"python3 -c '{STOP_AT_ONCE}' {stop.id}").stderr
        assert (held.container_ids(), stop.is_under_way()) == ({}, True)
        stop.end()
        wait_for_nri(node)
    else:
        node.sh(f"systemctl restart {AGENT}")
        wait_for_nri(node, "paused")
        assert (held.container_ids(), late_registrations(journal.read("--unit=containerd"))) == ({}, 1)
        node.sh("systemctl restart kubelet")
    wait_for_burst(held.wait_running(), 30_000)
    assert stop.is_under_way() == (remedy == "restart kubelet")


def test_uninstall_leaves_nothing_in_the_runtimes_folders(node, cluster, playbook):
    # A stub that is still waiting for the agent must go too.
    node.sh(f"systemctl stop {AGENT} && systemctl restart containerd")
    wait_for(lambda: node.sh("ls /run/cpuburst/nri-stubs"), what="the stub to wait")
    assert playbook("cpuburst.node.uninstall", {"cpuburst_hosts": node.name}).rc == 0
    assert node.sh("ls -d /opt/nri /etc/nri /run/cpuburst 2>/dev/null; true") == ""
    running = "grep -l '90-[c]puburst' /proc/[0-9]*/cmdline 2>/dev/null; true"
    wait_for(lambda: node.sh(running) == "", what="the stub to end")
    cluster.pod("afterwards")
