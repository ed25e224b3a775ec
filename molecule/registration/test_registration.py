"""On containerd 2, a plugin that registers during a stop holds up every other container until it ends."""

from pathlib import Path

import pytest
from lab.expectations import Journal, agent_status, unit_property, wait_for_burst, wait_for_nri
from lab.waiting import wait_for

CONVERGE = Path(__file__).with_name("converge.yml")
REGISTERED = 'registered as \\"90-cpuburst\\"'


@pytest.fixture
def end_stop(node, cluster):
    """Begins to stop a pod that ignores SIGTERM and has an hour of grace. Gives a way to end that."""
    wait_for_nri(node)
    journal = Journal(node)
    spec = {"terminationGracePeriodSeconds": 3600}
    pod = cluster.pod("stubborn", limit="100m", command="trap '' TERM; sleep 9999", spec=spec)
    cgroup = pod.cgroups().container.path
    cluster.kubectl("delete", "pod", "stubborn", "--wait=false")
    wait_for(lambda: "with signal terminated" in journal.read("--unit=containerd"), what="the stop to begin")

    def end():
        # Kubelet ignores a second delete with a shorter grace period.
        node.run(f"echo 1 >{cgroup}/cgroup.kill")
        pod.wait_gone()

    yield end
    end()


def registrations(journal):
    return journal.read("--unit=containerd").count(REGISTERED)


def test_a_setting_and_the_off_switch_need_no_registration(node, cluster, playbook, end_stop):
    journal, pid = Journal(node), unit_property(node, "cpuburst-agent", "MainPID")
    node.sh("cpuburst disable && sleep 3 && cpuburst enable")
    run = playbook(CONVERGE, {"burst_nri_max_delay": 31}, limit=node.name)
    assert (run.rc, run.changed) == (0, 1)
    wait_for_burst(cluster.pod("meanwhile", namespace="prod", limit="300m"), 30_000)
    assert (agent_status(node)["nri"], registrations(journal)) == ("connected", 0)
    assert unit_property(node, "cpuburst-agent", "MainPID") == pid


def test_a_new_agent_stays_off_nri_until_the_stop_is_over(node, cluster, end_stop):
    journal = Journal(node)
    node.sh("systemctl restart cpuburst-agent")
    wait_for_nri(node, "deferred")
    wait_for_burst(cluster.pod("meanwhile", namespace="prod", limit="300m"), 30_000)
    assert "default/stubborn/app may take 3600 s to stop" in node.sh("cpuburst status")
    assert registrations(journal) == 0
    end_stop()
    wait_for_nri(node)
    assert registrations(journal) == 1


def test_with_always_the_node_is_held_up_and_the_runbook_frees_it(node, cluster, playbook, end_stop):
    assert playbook(CONVERGE, {"burst_nri": "always"}, limit=node.name).rc == 0
    journal = Journal(node)
    node.sh("systemctl restart cpuburst-agent")
    wait_for_nri(node, "pending")
    held = cluster.pod("held", namespace="prod", limit="300m", wait=False)
    assert "our NRI registration is pending" in playbook(CONVERGE, {"burst_nri": "always"}).output
    assert held.container_ids() == {}

    node.sh("systemctl restart cpuburst-agent")
    wait_for_nri(node, "paused")
    assert (held.container_ids(), registrations(journal)) == ({}, 1)
    node.sh("systemctl restart kubelet")
    wait_for_burst(held.wait_running(), 30_000)
    assert "app" in cluster.existing("stubborn").container_ids()
    assert playbook(CONVERGE, limit=node.name).rc == 0
