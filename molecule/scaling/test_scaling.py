"""Annotations and quota scaling, on real cgroups under real load."""

import pytest
from lab.expectations import (
    POLICY_FILE,
    Journal,
    agent_status,
    bursts,
    cpus_used,
    other_policy,
    quotas,
    status_of,
    stopped,
    unit_property,
    wait_for_burst,
    wait_for_idle_oneshot,
    wait_for_quota,
)
from lab.resizing import resize_conditions
from lab.waiting import wait_for

KATALYST = "katalyst.kubewharf.io/cpu_enhancement"
AUTO = {KATALYST: '{"cpu_burst_policy":"auto","cpu_burst_percent":"100"}'}
BURN = ["workload", "burn"]
BASE, RAISED = 10_000, 29_999
AGENT = "cpuburst-agent"


@pytest.fixture(scope="module")
def katalyst_pod(module_cluster):
    return module_cluster.pod("katalyst", namespace="team-a", annotations=AUTO, limit="100m", command=BURN)


@pytest.fixture
def raised(katalyst_pod):
    wait_for_quota(katalyst_pod, RAISED, timeout=120)
    return katalyst_pod


def at_base(pod):
    return quotas(pod.cgroups()) == {"pod": BASE, "app": BASE}


def test_by_default_a_young_container_borrows_by_top_ups(node, katalyst_pod):
    lending = wait_for(lambda: status_of(node, katalyst_pod)["lending"], until=lambda now: now["loan_cpus"])
    assert (lending["lend_by"], at_base(katalyst_pod)) == ("top-up", True)


def test_katalysts_annotation_gives_burst_and_scaling(node, raised):
    assert bursts(raised.cgroups()) == {"pod": BASE, "app": BASE}
    row = status_of(node, raised)
    assert (row["reason"], row["limit_us"], row["max_quota_us"]) == ("annotation", BASE, 30_000)

    cgroup = raised.cgroups().container.path
    wait_for(lambda: cpus_used(node, cgroup), until=lambda cpus: cpus > 0.2, what="over twice the limit")


def test_a_neighbours_load_takes_the_quota_back(node, cluster, raised):
    def periods_at_base():
        now = raised.cgroups()
        if now.container.quota != BASE:
            pytest.fail("the quota rose again on a full node")
        return now.container.stat["nr_periods"]

    ceilings = {"node_ceiling": "90%", "sustained_ceiling": "80%"}
    with other_policy(node, node.json(f"cat {POLICY_FILE}") | ceilings):
        neighbour = cluster.pod("neighbour", command=[*BURN, "4"])
        wait_for_quota(raised, BASE)
        end = periods_at_base() + 50
        wait_for(periods_at_base, until=lambda periods: periods >= end, what="50 periods under the neighbour")
        neighbour.delete()
    wait_for_quota(raised, RAISED, timeout=120)


@pytest.mark.v2_is_enough
def test_a_spent_budget_takes_back_that_containers_quota_alone(node, cluster, raised):
    journal = Journal(node)
    pod = cluster.pod("budgeted", labels={"budget": "short"}, limit="100m", command=BURN)
    wait_for(lambda: "default/budgeted/app: loan of " in journal.read(), 120, what="the raise")

    def both():
        return quotas(pod.cgroups())["app"], quotas(raised.cgroups())["app"]

    wait_for(both, 120, until=(BASE, RAISED).__eq__, what="one quota back while the other is raised")


@pytest.fixture
def no_restart(node):
    """What a test then sees is the work of ExecStopPost, and not of the next agent."""
    drop_in = f"/run/systemd/system/{AGENT}.service.d/lab.conf"
    node.put(drop_in, "[Service]\nRestart=no\n")
    node.sh("systemctl daemon-reload")
    yield
    node.sh(f"rm -r {drop_in.rpartition('/')[0]}; systemctl daemon-reload; systemctl start {AGENT}")


@pytest.mark.usefixtures("no_restart")
def test_kill_9_leaves_nothing_raised_even_with_the_runtime_down(node, raised):
    with stopped(node, "cpuburst.path", "cpuburst.timer", "containerd"):
        wait_for_quota(raised, RAISED, timeout=120)
        node.sh(f"kill -9 {agent_status(node)['pid']}")
        wait_for(lambda: unit_property(node, AGENT, "ActiveState") == "failed")
        assert at_base(raised)
        assert bursts(raised.cgroups()) == {"pod": BASE, "app": BASE}


@pytest.mark.v2_is_enough
@pytest.mark.usefixtures("no_restart")
def test_with_the_record_lost_disable_fails_until_the_quota_is_back(node, raised):
    with stopped(node, "cpuburst.path", "cpuburst.timer"):
        with stopped(node, "containerd"):
            pid = agent_status(node)["pid"]
            wait_for_quota(raised, RAISED, timeout=120)
            wait_for_idle_oneshot(node)
            node.sh(f"kill -STOP {pid}; : >/run/cpuburst/record.json; kill -9 {pid}")
            wait_for(lambda: unit_property(node, AGENT, "ActiveState") == "failed")
            for _attempt in range(2):
                refused = node.run("cpuburst disable")
                assert (refused.rc, "the record is lost" in refused.stdout) == (1, True)
            assert not at_base(raised)
        assert "Everything is undone" in wait_for(lambda: node.sh("cpuburst disable"), what="the runtime")
        assert (at_base(raised), bursts(raised.cgroups())) == (True, {"pod": 0, "app": 0})
        node.sh("cpuburst enable")


@pytest.mark.v2_is_enough
def test_a_watchdog_kill_takes_the_quota_back(node, raised):
    journal = Journal(node)
    node.sh(f"kill -STOP {agent_status(node)['pid']}")
    wait_for(lambda: "Watchdog timeout" in journal.read(f"--unit={AGENT}"), 90)
    wait_for(lambda: f"team-a/katalyst/app: quota {RAISED} -> {BASE}" in journal.read())


@pytest.mark.v2_is_enough
def test_stop_disable_and_a_removed_rule_each_take_the_quota_back(node, raised):
    with stopped(node, AGENT):
        assert at_base(raised)
    wait_for_quota(raised, RAISED, timeout=120)
    node.sh("cpuburst disable")
    assert at_base(raised)
    node.sh("cpuburst enable")
    wait_for_quota(raised, RAISED, timeout=120)
    with other_policy(node, {"rules": []}):
        wait_for_quota(raised, BASE)
        wait_for_burst(raised, 0)


@pytest.mark.v2_is_enough
def test_a_live_edit_to_none_clears_both_and_the_oneshot_agrees(node, raised):
    wait_for(lambda: agent_status(node)["api"] == "watching")
    raised.annotate({KATALYST: '{"cpu_burst_policy":"none","cpu_burst_percent":"100"}'})
    wait_for_burst(raised, 0)
    assert at_base(raised)
    with stopped(node, AGENT):
        node.sh("systemctl restart cpuburst")
        assert bursts(raised.cgroups()) == {"pod": 0, "app": 0}
    raised.annotate(AUTO)
    wait_for_burst(raised, BASE)


@pytest.mark.v2_is_enough
def test_a_malformed_annotation_falls_back_to_the_rules_and_is_logged_once(node, cluster):
    journal = Journal(node)
    annotations = {"cpuburst/burst": "lots\n\x1b[2J<3>forged"}
    pod = cluster.pod(
        "malformed", namespace="team-a", labels={"scaled": ""}, annotations=annotations, limit="500m"
    )
    wait_for_burst(pod, 50_000)
    node.sh("systemctl restart cpuburst; systemctl restart cpuburst")
    assert "cpuburst/burst: 'lots\\n\\x1b[2J<3>forged'" in status_of(node, pod)["annotation_error"]
    assert len([line for line in journal.read().splitlines() if "forged" in line]) == 1


def test_a_resize_to_exactly_the_raised_value_becomes_the_new_base(node, cluster):
    pod = cluster.pod("resized", labels={"scaled": "yes"}, limit="50m", command=BURN)
    wait_for_quota(pod, 14_999, timeout=120)
    pod.resize("150m")
    wait_for_burst(pod, 15_000)
    wait_for(lambda: not resize_conditions(pod))
    with stopped(node, AGENT):
        assert quotas(pod.cgroups()) == {"pod": 15_000, "app": 15_000}
    wait_for_quota(pod, 44_999, timeout=120)

    pod.resize("30m")
    wait_for_burst(pod, 3_000)
    wait_for(lambda: not resize_conditions(pod))
    wait_for_quota(pod, 8_999, timeout=120)
    with stopped(node, AGENT):
        assert quotas(pod.cgroups()) == {"pod": 3_000, "app": 3_000}


def test_uninstall_takes_the_quota_back(node, raised, playbook):
    assert playbook("cpuburst.node.uninstall", {"cpuburst_hosts": node.name}).rc == 0
    assert at_base(raised)
    assert bursts(raised.cgroups()) == {"pod": 0, "app": 0}
