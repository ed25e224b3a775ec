"""Bullseye's 5.10 kernel, beside a node that can do everything."""

import shlex
import subprocess
from pathlib import Path

import pytest
from fakes.cri_server import CriServer, FakeContainer, FakePod, made_up_id
from lab.expectations import unit_property
from lab.waiting import wait_for

CONVERGE = Path(__file__).with_name("converge.yml")
CAUSE = "has no CFS burst. Upgrade to Linux 5.14 or later"
SCALING = {
    "burst_preflight_unsupported": "fail",
    "burst_policy": {
        "rules": [{"match": "all", "max_quota": "300%"}],
        "node_ceiling": "100%",
        "sustained_ceiling": "100%",
    },
}


@pytest.fixture
def old(nodes):
    return nodes["bullseye"]


def text_of(run):
    return " ".join(run.output.split())


def test_preflight_refuses_with_the_cause(old, playbook):
    run = playbook(CONVERGE, {"burst_preflight_unsupported": "fail"}, limit=old.name)
    assert run.recap[old.name]["failed"] == 1
    assert f"Kernel {old.sh('uname -r')} {CAUSE}" in text_of(run)
    assert old.run("test -e /etc/cpuburst").rc == 1


def test_in_skip_mode_it_is_listed_and_the_other_host_finishes(old, nodes, playbook):
    run = playbook(CONVERGE)
    assert run.rc == 0
    assert f"bullseye: skipped: Kernel {old.sh('uname -r')} {CAUSE}" in text_of(run)
    assert old.run("test -e /etc/cpuburst").rc == 1
    assert nodes["trixie"].json("cpuburst status --json")["state"] == "active"


def test_uninstall_works_where_nothing_could_be_installed(old, playbook):
    run = playbook("cpuburst.node.uninstall", {"cpuburst_hosts": old.name})
    assert (run.rc, run.changed) == (0, 0)


def test_a_node_with_no_runtime_yet_provisions_and_says_that_it_waits(old, playbook):
    run = playbook(CONVERGE, SCALING, limit=old.name)
    assert run.rc == 0
    assert "bullseye: waiting: no container runtime socket was found" in text_of(run)
    assert unit_property(old, "cpuburst-agent", "ActiveState") == "active"


@pytest.fixture
def stand_in_runtime(old, tmp_path_factory):
    """A CRI server on this machine, forwarded to where the guest's containerd would listen."""
    variables = old.host.ansible.get_variables()
    local, remote = tmp_path_factory.mktemp("cri") / "cri.sock", "/run/containerd/containerd.sock"
    old.sh(f"mkdir -p /run/containerd; rm -f {remote}")
    command = ["ssh", "-N", "-S", "none", "-R", f"{remote}:{local}", "-p", str(variables["ansible_port"])]
    command += [*shlex.split(variables["ansible_ssh_common_args"]), f"root@{variables['ansible_host']}"]
    with CriServer(local) as server, subprocess.Popen(command) as tunnel:
        try:
            wait_for(lambda: old.run(f"test -S {remote}").rc == 0, what="the forwarded socket")
            yield server
        finally:
            tunnel.terminate()


def test_scaling_works_on_its_real_cgroups(old, stand_in_runtime):
    pod = FakePod("burner", containers=[FakeContainer("app", made_up_id("burner"), 10_000)])
    pod_cgroup = f"/sys/fs/cgroup/kubepods/pod{pod.uid}"
    container_cgroup = f"{pod_cgroup}/{pod['app'].id}"
    # A unit with a CPU setting makes systemd keep the controller on.
    old.sh(
        "systemd-run --unit=lab-cpu --property=CPUWeight=100 sleep infinity;"
        f" mkdir -p {container_cgroup} && cd /sys/fs/cgroup"
        f" && for level in . kubepods {pod_cgroup}; do echo +cpu >$level/cgroup.subtree_control; done"
        f" && echo 10000 100000 | tee {pod_cgroup}/cpu.max {container_cgroup}/cpu.max"
        f" && setsid --fork sh -c 'echo $$ >{container_cgroup}/cgroup.procs; while :; do :; done'"
        " </dev/null >/dev/null 2>&1"
    )
    stand_in_runtime.pods.append(pod)

    def quotas():
        return old.sh(f"cut -d' ' -f1 {pod_cgroup}/cpu.max {container_cgroup}/cpu.max").split()

    old.sh("systemctl restart cpuburst")
    wait_for(quotas, 120, until=["29999", "29999"].__eq__, what="the raise")
    [row] = old.json("cpuburst status --json")["containers"]
    assert (row["reason"], row["limit_us"], row["actual_burst_us"]) == ("matched", 10_000, None)

    old.sh(f"kill $(cat {container_cgroup}/cgroup.procs)")
    wait_for(quotas, until=["10000", "10000"].__eq__, what="the quota to return after a quiet spell")
