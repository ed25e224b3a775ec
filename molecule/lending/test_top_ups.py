"""Top-ups and the start-up boost, measured by the kernel's own counters."""

import signal

import pytest
from lab.expectations import agent_status, bursts, quotas, status_of, wait_for_burst, wait_for_quota
from lab.resizing import resize_conditions
from lab.waiting import wait_for
from use import Use, pids_in

BURN = ["workload", "burn"]
AT_LIMIT = {"pod": 10_000, "app": 10_000}


def cgroup_of(pod):
    return pod.cgroups().container.path


def wait_for_loan(node, pod):
    wait_for(lambda: status_of(node, pod)["lending"]["loan_cpus"], 120, what=f"a loan for {pod}")


@pytest.fixture(scope="module")
def hungry(module_cluster):
    return module_cluster.pod("topped-up", limit="100m", command=BURN)


def check_max_quota(node, pod):
    wait_for_loan(node, pod)
    cpus = Use(node, 10, [cgroup := cgroup_of(pod)]).cpus(cgroup, 0, 10)
    print(f"{pod.name}: {cpus:.3f} CPUs of 0.3")
    assert cpus == pytest.approx(0.3, rel=0.1)
    assert quotas(pod.cgroups()) == bursts(pod.cgroups()) == AT_LIMIT


def test_a_start_is_boosted_without_nri_and_the_boost_ends(node, cluster):
    """First, as the guest has less to lend while kubelet removes the sandboxes of earlier tests."""
    pod = cluster.pod("starting", limit="100m", command=BURN)
    wait_for_loan(node, pod)
    cpus = Use(node, 4, [cgroup := cgroup_of(pod)]).cpus(cgroup, 0, 4)
    print(f"start: {cpus:.3f} CPUs of 0.4")
    assert (cpus, quotas(pod.cgroups())) == (pytest.approx(0.4, rel=0.1), AT_LIMIT)
    wait_for(lambda: not status_of(node, pod)["lending"]["starting"], what="the boost to end")
    assert Use(node, 2, [cgroup]).cpus(cgroup, 0, 2) < 0.11


def test_a_hungry_container_gets_max_quota_and_no_value_changes(node, hungry):
    check_max_quota(node, hungry)


@pytest.mark.v2_is_enough
def test_also_with_crun(node, cluster):
    pod = cluster.pod("topped-up-crun", limit="100m", command=BURN, spec={"runtimeClassName": "crun"})
    assert pod.cgroups().container.child
    check_max_quota(node, pod)


@pytest.mark.parametrize("end", [signal.SIGSTOP, signal.SIGKILL], ids=["frozen", "killed"])
def test_without_the_agent_it_is_back_at_its_limit_at_once(node, hungry, end):
    wait_for_loan(node, hungry)
    pid, cgroup = agent_status(node)["pid"], cgroup_of(hungry)
    use = Use(node, 1.8, [cgroup], end, [pid])
    node.run(f"kill -CONT {pid}")
    before, after = use.cpus(cgroup, -1, 0), use.cpus(cgroup, 0.3, 1.8)
    print(f"{end.name}: {before:.3f} CPUs before, {after:.3f} from 0.3 s after")
    assert (before > 0.2, after < 0.11) == (True, True)
    assert quotas(hungry.cgroups()) == bursts(hungry.cgroups()) == AT_LIMIT


def test_a_budget_is_overdrawn_by_less_than_a_period_a_second(node, cluster):
    pod = cluster.pod("budgeted", limit="100m", command="mkfifo /tmp/go; cat /tmp/go; exec workload burn")
    wait_for_burst(pod, 10_000)
    cgroup = cgroup_of(pod)
    wait_for(lambda: status_of(node, pod)["lending"]["budget_left_cpu_seconds"] == 1, what="a full budget")
    [reader] = set(node.sh("pgrep -xf 'cat /tmp/go'").split()) & set(map(str, pids_in(node, cgroup)))
    borrowed_s = (Use(node, 7, [cgroup], signal.SIGKILL, [int(reader)]).cpus(cgroup, 0, 7) - 0.1) * 7
    print(f"budget: {borrowed_s:.3f} CPU seconds of 1 in 7 s")
    assert 0.9 <= borrowed_s <= 1 + 7 * 0.01


@pytest.mark.v2_is_enough
def test_disabling_lending_keeps_burst(node, hungry):
    wait_for_loan(node, hungry)
    node.sh("cpuburst disable --lending")
    cpus = Use(node, 2, [cgroup := cgroup_of(hungry)]).cpus(cgroup, 0, 2)
    refused = status_of(node, hungry)["lending"]["refused"]
    node.sh("cpuburst enable")
    assert (cpus < 0.11, refused, bursts(hungry.cgroups())) == (True, "disabled", AT_LIMIT)
    wait_for_loan(node, hungry)


def test_a_downsize_goes_through_while_it_borrows(node, hungry):
    wait_for_loan(node, hungry)
    hungry.resize("50m")
    wait_for_quota(hungry, 5_000, timeout=90)
    wait_for(lambda: not resize_conditions(hungry))
    wait_for_loan(node, hungry)
    assert quotas(hungry.cgroups()) == {"pod": 5_000, "app": 5_000}
    hungry.delete()


@pytest.mark.v2_is_enough
def test_a_write_of_burst_can_undo_a_write_of_the_quota(node, cluster):
    """Which is why top-ups pause for a resize. No rule matches this pod."""
    node.sh(
        f"cd {cgroup_of(cluster.pod('unmatched', limit='100m'))};"
        " timeout 60 sh -c 'while :; do echo 0 >cpu.max.burst; done' >/dev/null 2>&1 &"
        " timeout 60 sh -c 'q=10000; got=$q; while [ $got = $q ]; do"
        " q=$((q + 1)); echo $q >cpu.max; read got _ <cpu.max; done'; raced=$?; kill $!; exit $raced"
    )
