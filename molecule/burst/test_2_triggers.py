"""The path unit and the timer, each without the other, and what must not disturb them."""

import pytest
from lab.expectations import (
    POLICY_FILE,
    Journal,
    bursts,
    other_policy,
    stopped,
    unit_property,
    wait_for_burst,
    wait_for_idle_oneshot,
)
from lab.waiting import wait_for


@pytest.fixture
def timer_stopped(node):
    with stopped(node, "cpuburst.timer"):
        yield


@pytest.mark.usefixtures("timer_stopped")
def test_a_new_pod_and_a_restarted_container_converge_through_the_path_unit(node, cluster):
    pod = cluster.pod("new", namespace="dev", labels={"burst": "half"}, limit="600m")
    wait_for_burst(pod, 30_000)

    wait_for_idle_oneshot(node)
    first = pod.container_ids()["app"]
    node.sh(f"kill $(cat {pod.cgroups().container.path}/cgroup.procs)")
    wait_for(lambda: pod.container_ids().get("app", first) != first, 120, what="the restart")
    wait_for_burst(pod, 30_000)


@pytest.mark.usefixtures("timer_stopped")
def test_a_changed_policy_converges_through_the_path_unit(node, web):
    with other_policy(node, {"rules": [{"match": "all", "burst": "15ms"}]}):
        wait_for_burst(web, 15_000)
    wait_for_burst(web, 40_000)


def test_the_timer_repairs_what_the_path_unit_missed_and_logs_only_that(node, web):
    with stopped(node, "cpuburst.path", "cpuburst.service"):
        journal = Journal(node)
        node.sh(f"echo 0 >{web.cgroups().container.burst_file}")
        wait_for_burst(web, 40_000, timeout=90)
        node.sh("systemctl start cpuburst")
        assert journal.read("--unit=cpuburst.service") == "prod/web/app: burst 0 -> 40000 us"


@pytest.mark.usefixtures("timer_stopped")
def test_the_path_unit_outlives_200_quick_events(node, web):
    node.sh("cd /var/log/containers && for n in $(seq 200); do : >event-$n; rm event-$n; done")
    # The oneshot takes up most of those in one run, so also pass systemd's limit on starts.
    node.sh("systemctl stop cpuburst; for n in $(seq 8); do systemctl restart --no-block cpuburst; done")
    assert unit_property(node, "cpuburst.path", "ActiveState") == "active"
    with other_policy(node, {"rules": [{"match": "all", "burst": "25%"}]}):
        wait_for_burst(web, 10_000)
    wait_for_burst(web, 40_000)


def test_the_path_unit_needs_the_raised_inotify_limit_on_a_full_node(node):
    limit = "/proc/sys/fs/inotify/max_user_instances"
    raised = node.sh(f"cat {limit}")
    # As many instances as the shims of 110 pods with two containers hold.
    shims = (
        "import ctypes, os; [ctypes.CDLL(None).inotify_init() for _ in range(330)];"
        " print(os.system('systemctl restart cpuburst.path') == 0)"
    )
    try:
        node.sh(f"systemctl stop cpuburst.path cpuburst.service; echo 128 >{limit}")
        assert node.sh(f'python3 -c "{shims}"') == "False"
    finally:
        node.sh(f"echo {raised} >{limit}; systemctl restart cpuburst.path")
    assert node.sh(f'python3 -c "{shims}"') == "True"


def test_the_oneshot_runs_with_no_capabilities_and_no_network(node):
    # A fresh event makes it stay for some seconds.
    seen = node.sh(
        "systemctl stop cpuburst; : >/var/log/containers/event; rm /var/log/containers/event;"
        " until pid=$(systemctl show --value -p MainPID cpuburst);"
        " grep -qs ^Name:.cpuburst /proc/$pid/status; do :; done;"
        " grep ^Cap /proc/$pid/status; cat /proc/$pid/net/dev"
    ).splitlines()
    assert {line.split()[1] for line in seen if line.startswith("Cap")} == {"0" * 16}
    assert [line.split(":")[0].strip() for line in seen if ":" in line and "Cap" not in line] == ["lo"]


def test_burst_is_right_after_daemon_reload_and_a_containerd_restart(node, web, cluster):
    node.sh("systemctl daemon-reload")
    wait_for_burst(web, 40_000)
    node.sh("systemctl restart containerd")
    wait_for_burst(cluster.pod("after", namespace="prod", limit="200m"), 20_000)
    assert bursts(web.cgroups()) == {"pod": 40_000, "app": 40_000}


def test_a_broken_policy_leaves_the_last_good_one_in_force_through_a_reboot(node, web):
    journal, before = Journal(node), web.container_ids()
    with other_policy(node, '{"rules": [{"match": {"namespace": "prod"}}]}'):
        message = f"{POLICY_FILE}: rules[0].match.namespace: unknown key; did you mean 'namespaces'?"
        wait_for(lambda: message in journal.read(), what="the journal to name the mistake")
        node.reboot()
        wait_for(lambda: web.container_ids() not in ({}, before), 300, what="the pod to come back")
        wait_for_burst(web, 40_000, timeout=120)
        assert node.sh("cat /proc/sys/fs/inotify/max_user_instances") == "8190"
        policy = node.json("cpuburst status --json")["policy"]
        assert (policy["valid"], policy["error"]) == (False, message)
