"""What docs/nodes.md promises with the reset bug, containerd 1.7.13 and a kubelet that cannot resize."""

from pathlib import Path

from lab.expectations import agent_status, bursts, stopped, unit_property, wait_for_burst, wait_for_nri
from lab.waiting import wait_for

SITE = Path(__file__).with_name("converge.yml")


def warnings(facts):
    return [warning["code"] for warning in facts["warnings"]]


def write_quotas(node, pod, resets):
    """Write each quota as it is, and return once the bug has struck both."""
    cgroups, before = pod.cgroups(), len(resets())
    for cgroup in (cgroups.pod, cgroups.container):
        # Truncating would look like a second write to the bug's player.
        node.sh(f"echo {cgroup.quota} >>{cgroup.path}/cpu.max")
    wait_for(lambda: len(resets()) >= before + 2, what="the bug to strike")


def test_site_gives_a_running_pod_burst_and_leaves_containerd_alone(node, web, playbook):
    def containerd():
        return node.sh("cat /etc/containerd/config.toml"), unit_property(node, "containerd", "MainPID")

    before = containerd(), web.container_ids()
    run = playbook(SITE)
    assert run.rc == 0
    assert bursts(web.cgroups()) == {"pod": 40_000, "app": 40_000}
    assert (containerd(), web.container_ids()) == before
    assert "containerd-can-deadlock" in run.output
    assert agent_status(node)["nri"] == "off"


def test_preflight_names_what_the_node_lacks(node, web):
    facts = node.json("cpuburst preflight --json")
    assert (facts["verdict"], facts["runtime"]["nri"]) == ("ready", "containerd-can-deadlock")
    assert (facts["cgroup_mode"], facts["kubelet"]["cgroup_driver"]) == ("v2", "systemd")
    assert facts["resize_signals"] == {"nri": False, "allocation_file": False}
    assert warnings(facts) == ["burst_reset_bug"]


def test_a_new_pod_gets_burst_without_nri(cluster):
    wait_for_burst(cluster.pod("new", namespace="prod", limit="200m"), 20_000)


def test_the_agent_repairs_every_reset_and_blames_nobody(node, web, resets):
    with stopped(node, "cpuburst.path", "cpuburst.timer", "cpuburst.service"):
        # More than the five rewrites that mark another agent.
        for _ in range(6):
            write_quotas(node, web, resets)
            wait_for_burst(web, 40_000)
        assert agent_status(node)["contested"] == []


def test_a_burst_of_0_which_two_resets_leave_is_blamed_on_nobody(node, web):
    agent = unit_property(node, "cpuburst-agent", "MainPID")
    assert node.sh(f"cat /proc/{agent}/root/proc/sys/kernel/osrelease") == "5.15.131"
    for _ in range(6):
        node.sh(f"echo 0 >{web.cgroups().container.burst_file}")
        wait_for_burst(web, 40_000)
    assert agent_status(node)["contested"] == []


def test_a_reload_of_systemd_sets_off_the_bug_and_is_repaired(node, web, resets):
    before = len(resets())
    node.sh("systemctl daemon-reload")
    wait_for(lambda: len(resets()) >= before + 2, what="the bug to strike")
    wait_for_burst(web, 40_000)


def test_without_the_agent_the_timer_repairs_even_two_resets_in_a_row(node, web, resets):
    with stopped(node, "cpuburst-agent", "cpuburst.path", "cpuburst.timer", "cpuburst.service"):
        write_quotas(node, web, resets)
        assert bursts(web.cgroups()) == {"pod": 40, "app": 40}
        write_quotas(node, web, resets)
        assert bursts(web.cgroups()) == {"pod": 0, "app": 0}
        node.sh("systemctl start cpuburst.timer")
        wait_for_burst(web, 40_000, timeout=90)


def test_after_an_upgrade_of_containerd_site_switches_nri_on(node, web, old_containerd, playbook):
    before = web.container_ids()
    old_containerd()
    assert playbook(SITE).rc == 0
    wait_for_nri(node)
    assert web.container_ids() == before
    assert warnings(node.json("cpuburst preflight --json")) == ["burst_reset_bug"]


def test_uninstall_also_takes_back_a_burst_that_was_reset(node, web, resets, playbook):
    node.sh("systemctl stop cpuburst-agent cpuburst.path cpuburst.timer cpuburst.service")
    write_quotas(node, web, resets)
    assert bursts(web.cgroups()) == {"pod": 40, "app": 40}
    assert playbook("cpuburst.node.uninstall", {"cpuburst_hosts": node.name}).rc == 0
    assert bursts(web.cgroups()) == {"pod": 0, "app": 0}
