"""That a guest of the lab really is what the support matrix takes it for."""

import pytest
from lab.expectations import bursts, quotas, status_of, unit_property, wait_for_burst
from lab.guests import GUESTS
from lab.waiting import wait_for


@pytest.fixture
def guest(node):
    if node.name not in GUESTS:
        pytest.skip("nothing is claimed about your own machine")
    return GUESTS[node.name]


def label(node, pid):
    return node.sh(f"tr -d '\\0' </proc/{pid}/attr/current")


def first_process(node, pod):
    return node.sh(f"head -1 {pod.cgroups().container.path}/cgroup.procs")


def test_cgroups_and_driver(node, guest, web):
    assert node.cgroup_mode == guest.cgroups
    cgroups = web.cgroups()
    by_systemd = guest.cgroup_driver == "systemd"
    assert cgroups.pod.path.endswith(".slice") == cgroups.container.path.endswith(".scope") == by_systemd

    facts = node.json("cpuburst preflight --json")
    assert (facts["verdict"], facts["cgroup_mode"]) == ("ready", guest.cgroups)
    assert facts["platform"] == (guest.name if guest.platform else "generic")
    assert facts["kubelet"]["cgroup_driver"] == facts["runtime"]["cgroup_driver"] == guest.cgroup_driver


def test_the_security_module_enforces(node, guest, web):
    if guest.security == "apparmor":
        assert label(node, first_process(node, web)) == "cri-containerd.apparmor.d (enforce)"
    elif guest.security == "selinux":
        assert node.sh("getenforce") == "Enforcing"
        agent = unit_property(node, "cpuburst-agent", "MainPID")
        assert label(node, agent) == "system_u:system_r:initrc_t:s0"
    else:
        pytest.skip("this guest has none")


def test_burst_outlasts_the_static_cpu_managers_updates(node, guest, web, cluster):
    if not guest.static_cpu_manager:
        pytest.skip("this guest has none")

    def cpus(pod):
        return node.sh(f"grep Cpus_allowed_list /proc/{first_process(node, pod)}/status").split()[1]

    assert cpus(web) == "0-1"
    pinned = cluster.pod("pinned", namespace="prod", limit="1", memory="32Mi")
    # Kubelet takes that CPU from every other container, by the call that also resizes.
    wait_for(lambda: (cpus(pinned), cpus(web)), until=("1", "0").__eq__, what="the CPUs to be divided")
    wait_for_burst(web, 40_000)

    # A pod with CPUs of its own has no quota, and a burst there would block a later one.
    node.sh("cpuburst apply")
    cgroups = pinned.cgroups()
    assert (quotas(cgroups), bursts(cgroups)) == ({"pod": None, "app": None}, {"pod": 0, "app": 0})
    assert status_of(node, pinned)["reason"] == "no_limit"
