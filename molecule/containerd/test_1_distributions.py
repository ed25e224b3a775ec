"""The role under the unit layouts of RKE2, k0s and MicroK8s, and on the files of EKS.

systemd, containerd and the pod are real. The distribution's own program is played by stand_in.py.
The tests run in order.
"""

import contextlib
import re
from pathlib import Path
from typing import NamedTuple

import pytest
from lab.runtime import nri_listens, running_tasks
from lab.waiting import wait_for

pytestmark = pytest.mark.only_on("trixie")

FAULT = "/run/stand-in-fault"


class Layout(NamedTuple):
    program: str
    unit: str
    socket: str
    folder: str
    install: str  # Run in that folder.
    source: str


RKE2 = Layout(
    "rke2",
    "rke2-agent.service",
    "/run/k3s/containerd/containerd.sock",
    "/var/lib/rancher",
    "mkdir -p rke2/agent/etc/containerd && touch rke2/agent/kubelet.kubeconfig",
    "/var/lib/rancher/rke2/agent/etc/containerd/config.toml.tmpl",
)
K0S = Layout(
    "k0s",
    "k0sworker.service",
    "/run/k0s/containerd.sock",
    "/var/lib/k0s",
    "mkdir -p /etc/k0s/containerd.d && touch kubelet.conf",
    "/etc/k0s/containerd.d/cpuburst-nri.toml",
)
MICROK8S = Layout(
    "microk8s",
    "snap.microk8s.daemon-containerd.service",
    "/var/snap/microk8s/common/run/containerd.sock",
    "/var/snap/microk8s",
    "mkdir -p 7/args && ln -s 7 current && touch 7/args/kubelet"
    " && cp /etc/containerd/config.toml 7/args/containerd-template.toml",
    "/var/snap/microk8s/current/args/containerd-template.toml",
)


def content(node, path):
    return node.run(f"base64 {path} || echo missing").stdout


def main_pid(node, layout):
    return node.sh(f"systemctl show --property=MainPID --value {layout.unit}")


@pytest.fixture(scope="module")
def play(node, playbook):
    def run(**options):
        variables = {f"containerd_nri_{name}": value for name, value in options.items()}
        return playbook(Path(__file__).with_name("converge.yml"), variables, limit=node.name).output

    return run


@pytest.fixture(scope="module")
def role(play):
    return lambda **options: re.search(r"status=([a-z-]+/[a-z0-9-]+)", play(**options))[1]


@pytest.fixture(scope="module")
def workload(node, module_cluster, role):
    """A pod on a containerd 1.7 with NRI off. Kubelet is stopped, as it would give the node away."""
    assert re.search(r" v?1\.7\.", node.sh("containerd --version")), "this scenario needs containerd 1.7"
    was_on = nri_listens(node)
    # Also an edit that still waits for a restart, as the stand-ins start from this config.
    role(state="absent", restart=True)
    assert not nri_listens(node)
    ids = set(module_cluster.pod("bystander").container_ids().values())
    tasks = {task for task in running_tasks(node) if task[0] in ids}
    assert tasks
    node.sh("systemctl stop kubelet")
    yield tasks
    node.sh("systemctl start containerd kubelet")
    if was_on:
        role(restart=True)


@contextlib.contextmanager
def running(node, layout, workload):
    program, unit = f"/usr/local/bin/{layout.program}", f"/run/systemd/system/{layout.unit}"
    assert node.run(f"test -e {layout.folder}").rc != 0, f"this node has a real {layout.program}"
    node.put(program, Path(__file__).with_name("stand_in.py").read_text(), mode=0o755)
    node.put(unit, f"[Service]\nExecStart={program}\nKillMode=process\nDelegate=yes\nRestart=always\n")
    try:
        node.sh(f"mkdir -p {layout.folder} && cd {layout.folder} && {layout.install}")
        node.sh(f"systemctl stop containerd && systemctl start {layout.unit}")
        wait_for(lambda: workload <= running_tasks(node, layout.socket), what="the stand-in's containerd")
        yield
    finally:
        node.sh(
            f"systemctl stop {layout.unit}; rm -rf {unit} {program} {layout.folder} {layout.socket} {FAULT}"
        )
        if layout is K0S:
            node.sh("rm -rf /etc/k0s")


def test_eks_gets_a_node_config_and_no_edit(node, workload, play):
    original = content(node, "/etc/containerd/config.toml")
    assert node.run("test -e /etc/eks").rc != 0, "this node is a real one of EKS"
    node.put("/etc/eks/release", "")
    try:
        output = play(restart=True)
    finally:
        node.sh("rm -r /etc/eks")
    assert "status=unavailable/generated-file" in output
    assert "\nkind: NodeConfig\nspec:\n  containerd:\n    config: |\n      [plugins." in output
    assert content(node, "/etc/containerd/config.toml") == original


@pytest.mark.parametrize(
    ("layout", "cause"),
    [(RKE2, "add-template"), (K0S, "add-drop-in"), (MICROK8S, "append-table")],
    ids=["rke2", "k0s", "microk8s"],
)
def test_nri_goes_on_and_off_under_a_running_pod(node, workload, role, layout, cause):
    with running(node, layout, workload):
        original, pid = content(node, layout.source), main_pid(node, layout)
        assert not nri_listens(node)
        assert role(restart=True) == f"enabled/{cause}"
        assert nri_listens(node)
        assert content(node, layout.source) != original
        # k0s restarts containerd alone.
        assert (main_pid(node, layout) == pid) == (layout is K0S)

        assert role(state="absent", restart=True) == "disabled/edit-removed"
        assert not nri_listens(node)
        assert content(node, layout.source) == original
        assert workload <= running_tasks(node, layout.socket)


def test_a_drop_in_with_which_containerd_does_not_start_is_rolled_back(node, workload, role):
    with running(node, K0S, workload):
        node.put(FAULT, "")
        assert role(restart=True, restart_timeout=30) == "failed/rolled-back"
        assert node.sh("ls -A /etc/k0s/containerd.d") == ""
        assert workload <= running_tasks(node, K0S.socket)
