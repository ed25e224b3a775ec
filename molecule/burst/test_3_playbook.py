"""What an operator sees of `site` on a provisioned node."""

import threading

import pytest
from lab.expectations import POLICY_FILE, Journal, bursts, unit_property, wait_for_burst


def test_preflight_describes_the_guest(node, web):
    facts = node.json("cpuburst preflight --json")
    driver = "systemd" if web.cgroups().pod.path.endswith(".slice") else "cgroupfs"
    assert facts["verdict"] == "ready"
    assert facts["cgroup_mode"] == node.cgroup_mode
    assert facts["kernel"]["release"] == node.sh("uname -r")
    assert (facts["kernel"]["burst"], facts["kernel"]["burst_found_by"]) == (True, "file")
    assert facts["kernel"]["burst_reset_bug"] == "no"
    assert (facts["kubelet"]["cgroup_driver"], facts["runtime"]["cgroup_driver"]) == (driver, driver)
    assert facts["driver_mismatch"] is False
    assert facts["runtime"]["version"] in node.sh("containerd --version")
    assert str(facts["systemd"]["version"]) == node.sh("systemctl --version").split()[1]
    assert facts["resize_signals"]["allocation_file"]


@pytest.mark.v2_is_enough
def test_check_mode_shows_old_and_new_burst_and_changes_nothing(node, web, site):
    before = node.sh(f"cat {POLICY_FILE}")
    policy = {"rules": [{"name": "quarter", "match": "all", "burst": "25%"}]}
    run = site({"burst_policy": policy}, check=True, diff=True, limit=node.name)
    assert (run.rc, run.changed) == (0, 1)
    assert "-prod/web/app: burst 40ms\n" in run.output
    assert "+prod/web/app: burst 10ms (rule quarter)\n" in run.output
    assert node.sh(f"cat {POLICY_FILE}") == before
    assert bursts(web.cgroups()) == {"pod": 40_000, "app": 40_000}


@pytest.mark.v2_is_enough
def test_a_second_run_changes_nothing_while_pods_churn(node, cluster, site):
    daemons = [unit_property(node, unit, "MainPID") for unit in ("containerd", "kubelet")]
    finished, started = threading.Event(), []

    def churn():
        while not finished.is_set():
            started.append(cluster.pod(f"churn-{len(started)}", namespace="prod", limit="100m"))
            started[-1].delete(wait=False)

    # Beside pods that come and go, a container that ends and starts again all the time.
    cluster.pod("flapping", namespace="prod", limit="500m", command="sleep 2", wait=False)
    thread = threading.Thread(target=churn)
    thread.start()
    try:
        run = site(limit=node.name)
    finally:
        finished.set()
        thread.join()
    assert started
    assert (run.rc, run.changed) == (0, 0)
    assert [unit_property(node, unit, "MainPID") for unit in ("containerd", "kubelet")] == daemons


@pytest.mark.v2_is_enough
def test_the_role_fails_if_the_kernel_does_not_have_the_burst(node, web, site):
    burst_file = web.cgroups().container.burst_file
    # A read-only mount over the file stands in for a kernel that refuses the write.
    node.sh(f"echo 7 >/run/stuck && mount --bind -o ro /run/stuck {burst_file}")
    try:
        run = site({"burst_verify_timeout": 1}, limit=node.name)
    finally:
        node.sh(f"umount {burst_file}; rm /run/stuck; systemctl restart cpuburst")
    assert run.rc != 0
    assert "prod/web/app: burst is 7 us, not 40000 us" in " ".join(run.output.split())
    wait_for_burst(web, 40_000)


@pytest.mark.v2_is_enough
def test_a_gpu_node_takes_a_policy_without_a_reload_and_a_unit_only_with_consent(node, web, site):
    def reloads():
        return journal.read("_PID=1").count("Reloading")

    runtime, journal = "/usr/bin/nvidia-container-runtime", Journal(node)
    # This makes newer versions of systemd say that every unit needs a reload.
    node.sh(f"touch {runtime} && systemctl disable --no-reload cpuburst.timer")
    try:
        run = site({"burst_policy": {"rules": [{"match": "all", "burst": "25%"}]}}, limit=node.name)
        assert (run.rc, reloads()) == (0, 0)
        assert node.sh("systemctl is-enabled cpuburst.timer") == "enabled"
        wait_for_burst(web, 10_000)

        node.sh("echo '# of an earlier release' >>/etc/systemd/system/cpuburst.timer")
        check, refused = site(check=True, limit=node.name), site(limit=node.name)
        assert (check.rc, refused.rc != 0, refused.changed, reloads()) == (0, True, 0, 0)
        assert "[WARNING]: systemd must be reloaded for cpuburst.timer" in " ".join(check.output.split())
        assert "burst_allow_daemon_reload=true" in refused.output
        assert bursts(web.cgroups()) == {"pod": 10_000, "app": 10_000}
    finally:
        allowed = site({"burst_allow_daemon_reload": True}, limit=node.name)
        node.sh(f"rm {runtime}")
    assert allowed.rc == 0
    assert reloads() > 0
    wait_for_burst(web, 40_000)
