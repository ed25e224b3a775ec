"""What must work on every node, however it is set up, from install to uninstall. The tests run in order."""

import pytest
from lab.expectations import (
    agent_status,
    bursts,
    cpus_used,
    quotas,
    stopped,
    unit_property,
    wait_for_burst,
    wait_for_quota,
)
from lab.manifests import container
from lab.resizing import resize_and_wait
from lab.waiting import wait_for

METRICS = "/var/lib/lab-metrics/cpuburst.prom"
PRINT_BURST = (
    "cat /sys/fs/cgroup/cpu.max.burst /sys/fs/cgroup/cpu/cpu.cfs_burst_us 2>/dev/null; exec workload"
)
AT_LIMIT, RAISED = {"pod": 10_000, "app": 10_000}, 29_999
NO_BURST = {"pod": 0, "app": 0}


@pytest.fixture(scope="module", autouse=True)
def hungry(module_cluster):
    """No quota is raised in a container's first minute, so that passes during the other tests."""
    command = "sleep 60; exec workload burn"
    return module_cluster.pod("hungry", namespace="edge", limit="100m", command=command, wait=False)


@pytest.mark.usefixtures("web")
def test_preflight_finds_both_resize_signals_and_has_no_warning(node):
    facts = node.json("cpuburst preflight --json")
    assert facts["resize_signals"] == {"nri": True, "allocation_file": True}
    assert facts["warnings"] == []


def test_the_agent_watches_the_api_with_kubelets_kubeconfig(node):
    wait_for(lambda: agent_status(node)["api"], until="watching".__eq__, what="the API watch")


def test_the_agent_keeps_its_memory_out_of_a_core_dump(node):
    assert (
        node.sh(f"cat /proc/{unit_property(node, 'cpuburst-agent', 'MainPID')}/coredump_filter") == "00000000"
    )


def test_metrics_reach_a_folder_whose_owner_has_no_account(node):
    wait_for(lambda: node.sh(f"grep ^cpuburst_ {METRICS}"), 90, what="the metrics")
    assert node.sh(f"stat -c %u {METRICS}") == "54321"


def test_the_command_is_on_sudos_path(node):
    assert node.json("PATH=/sbin:/bin:/usr/sbin:/usr/bin cpuburst preflight --json")["verdict"] == "ready"


def test_nri_gives_burst_before_the_first_command_and_lets_a_downsize_pass(node, web, cluster):
    with stopped(node, "cpuburst.path", "cpuburst.timer", "cpuburst.service"):
        pod = cluster.pod("early", namespace="prod", limit="800m", command=PRINT_BURST)
        assert wait_for(pod.logs, what="its first line") == "80000"
        wait_for_burst(pod, 80_000)
        resize_and_wait(pod, {"app": 200})


def test_without_the_agent_a_pod_gets_burst_and_a_downsize_passes(node, cluster):
    with stopped(node, "cpuburst-agent"):
        pod = cluster.pod("late", namespace="prod", limit="800m")
        wait_for_burst(pod, 80_000)
        resize_and_wait(pod, {"app": 200})


def test_a_pod_level_limit_caps_the_pods_burst(cluster):
    pod = cluster.pod(
        "shared",
        namespace="prod",
        containers=[container("app", limit="200m"), container("inherits")],
        spec={"resources": {"limits": {"cpu": "300m"}, "requests": {"cpu": "20m"}}},
    )
    wanted = {"pod": 30_000, "app": 20_000, "inherits": 30_000}
    wait_for_burst(pod, wanted)
    assert quotas(pod.cgroups()) == wanted


def test_a_hungry_container_gets_a_loan_and_uses_it(node, hungry):
    wait_for_quota(hungry.wait_running(), RAISED, timeout=120)
    cgroup = hungry.cgroups().container.path
    wait_for(lambda: cpus_used(node, cgroup), until=lambda cpus: cpus > 0.2, what="over twice the limit")


def test_the_brake_undoes_everything_until_it_is_lifted(node, web, hungry, playbook):
    wait_for_quota(hungry, RAISED, timeout=120)
    assert playbook("cpuburst.node.disable", limit=node.name).rc == 0
    assert bursts(web.cgroups()) == bursts(hungry.cgroups()) == NO_BURST
    assert quotas(hungry.cgroups()) == AT_LIMIT

    assert playbook("cpuburst.node.enable", limit=node.name).rc == 0
    assert bursts(web.cgroups()) == {"pod": 40_000, "app": 40_000}
    wait_for_quota(hungry, RAISED, timeout=120)


def test_uninstall_leaves_no_burst_and_no_loan_and_the_pods_running(node, web, hungry, playbook):
    before = web.container_ids(), hungry.container_ids()
    wait_for_quota(hungry, RAISED, timeout=120)
    assert bursts(web.cgroups()) == {"pod": 40_000, "app": 40_000}
    assert playbook("cpuburst.node.uninstall", {"cpuburst_hosts": node.name}).rc == 0
    assert bursts(web.cgroups()) == bursts(hungry.cgroups()) == NO_BURST
    assert quotas(hungry.cgroups()) == AT_LIMIT
    assert (web.container_ids(), hungry.container_ids()) == before
    assert node.sh("systemctl list-units --all --plain --no-legend 'cpuburst*'") == ""
    assert node.run(f"ls -d /usr/bin/cpuburst {METRICS}").stdout == ""
