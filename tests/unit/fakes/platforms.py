"""Nodes laid out as each distribution's own source lays them out. Nothing here comes from our table."""

import contextlib
import json
from typing import NamedTuple

from .cri_server import CriServer
from .node import FakeNode

PLAIN_SOCKET = "/run/containerd/containerd.sock"
K3S_SOCKET = "/run/k3s/containerd/containerd.sock"
SNAP = "/var/snap/microk8s"


class Tree(NamedTuple):
    platform: str
    driver: str
    socket: str
    kubelet_root: str
    kubeconfig: str
    # Each as (name, binary, *arguments), and each the child of the one before.
    processes: list
    files: dict
    runtime: tuple = ("containerd", "v2.1.4")
    # The links in /proc of the last process, beside its binary.
    links: tuple = ()


def k3s(
    role="server",
    data="/var/lib/rancher/k3s",
    root="/var/lib/kubelet",
    socket=K3S_SOCKET,
    driver="systemd",
    unpacked_in=None,
    log=False,
):
    """k3s-io/k3s: cmd/k3s/main.go, pkg/cli/cmds/log_linux.go, pkg/agent/config and pkg/server/server.go."""
    binary = f"{unpacked_in or data}/data/9f3c/bin/k3s"
    links = [("cwd", f"{data}/server" if role == "server" else "/")]
    if socket == K3S_SOCKET:
        links.append(("fd/7", f"{data}/agent/containerd/containerd.log"))
    config = (
        f"cgroupDriver: {driver}\ncontainerRuntimeEndpoint: unix://{socket}\nkind: KubeletConfiguration\n"
    )
    return Tree(
        "k3s",
        driver,
        socket,
        root,
        f"{data}/agent/kubelet.kubeconfig",
        [(f"k3s-{role}", binary), *([("exe", binary)] if log else [])],
        {f"{data}/agent/etc/kubelet.conf.d/00-k3s-defaults.conf": config},
        ("containerd", "v2.0.5-k3s1"),
        tuple(links),
    )


def rke2(data="/var/lib/rancher/rke2"):
    """rancher/rke2: pkg/executor/staticpod and pkg/bootstrap."""
    kubeconfig, drop_ins = f"{data}/agent/kubelet.kubeconfig", f"{data}/agent/etc/kubelet.conf.d"
    flags = ("--volume-plugin-dir=/var/lib/kubelet/volumeplugins", f"--config-dir={drop_ins}")
    return Tree(
        "rke2",
        "systemd",
        K3S_SOCKET,
        "/var/lib/kubelet",
        kubeconfig,
        [
            ("rke2", "/usr/local/bin/rke2"),
            ("kubelet", f"{data}/data/v1.33.1-rke2r1-5d1e/bin/kubelet", *flags, f"--kubeconfig={kubeconfig}"),
        ],
        {
            f"{drop_ins}/00-rke2-defaults.conf": f"cgroupDriver: systemd\ncontainerRuntimeEndpoint: unix://{K3S_SOCKET}"
        },
    )


def k0s(data="/var/lib/k0s"):
    """k0sproject/k0s: pkg/component/worker/kubelet.go and pkg/config/cfgvars.go."""
    socket, config = "/run/k0s/containerd.sock", "/run/k0s/kubelet/config.yaml"
    flags = (f"--root-dir={data}/kubelet", f"--config={config}", f"--kubeconfig={data}/kubelet.conf")
    return Tree(
        "k0s",
        "cgroupfs",
        socket,
        f"{data}/kubelet",
        f"{data}/kubelet.conf",
        [("k0s", "/usr/local/bin/k0s", "worker"), ("kubelet", f"{data}/bin/kubelet", *flags)],
        {
            config: f"containerRuntimeEndpoint: unix://{socket}\nkubeletCgroups: /system.slice\n",
        },
    )


def microk8s(driver="cgroupfs", edits=""):
    """canonical/microk8s: microk8s-resources/default-args/kubelet and the wrapper of kubelite."""
    arguments = (
        "--kubeconfig=${SNAP_DATA}/credentials/kubelet.config\n"
        "--root-dir=${SNAP_COMMON}/var/lib/kubelet\n"
        '--eviction-hard="memory.available<100Mi"\n'
        "--container-runtime-endpoint=${SNAP_COMMON}/run/containerd.sock\n"
    )
    return Tree(
        "microk8s",
        driver,
        f"{SNAP}/common/run/containerd.sock",
        f"{SNAP}/common/var/lib/kubelet",
        f"{SNAP}/current/credentials/kubelet.config",
        [("kubelite", "/snap/microk8s/8148/kubelite", f"--kubelet-args-file={SNAP}/8148/args/kubelet")],
        {f"{SNAP}/current/args/kubelet": arguments + edits},
        ("containerd", "v1.7.27"),
    )


def kubespray(socket=PLAIN_SOCKET, runtime=("containerd", "v2.1.4")):
    """kubernetes-sigs/kubespray: the templates of roles/kubernetes/node, with their space before a colon."""
    kubeconfig, config = "/etc/kubernetes/kubelet.conf", "/etc/kubernetes/kubelet-config.yaml"
    flags = ("--bootstrap-kubeconfig=/etc/kubernetes/bootstrap-kubelet.conf", f"--config={config}")
    return Tree(
        "generic",
        "systemd",
        socket,
        "/var/lib/kubelet",
        kubeconfig,
        [("kubelet", "/usr/local/bin/kubelet", *flags, f"--kubeconfig={kubeconfig}")],
        {config: f"cgroupDriver: systemd\ncontainerRuntimeEndpoint : unix://{socket}\n"},
        runtime,
    )


def eks():
    """awslabs/amazon-eks-ami: nodeadm/internal/kubelet."""
    kubeconfig, config = "/var/lib/kubelet/kubeconfig", "/etc/kubernetes/kubelet/config.json"
    values = {
        "cgroupDriver": "systemd",
        "cgroupRoot": "/",
        "containerRuntimeEndpoint": f"unix://{PLAIN_SOCKET}",
    }
    return Tree(
        "eks",
        "systemd",
        PLAIN_SOCKET,
        "/var/lib/kubelet",
        kubeconfig,
        [
            (
                "kubelet",
                "/usr/bin/kubelet",
                f"--config={config}",
                f"--config-dir={config}.d",
                f"--kubeconfig={kubeconfig}",
            )
        ],
        {config: json.dumps(values, indent=4), "/etc/eks/release": 'ARCH="x86_64"\n'},
    )


DEFAULTS = {
    "k3s": k3s(),
    "rke2": rke2(),
    "k0s": k0s(),
    "microk8s": microk8s(),
    "kubespray": kubespray(),
    "eks": eks(),
}
VARIANTS = {
    "k3s agent": k3s("agent", driver="cgroupfs"),
    "k3s with its folders moved": k3s(data="/srv/k3s", root="/mnt/kubelet"),
    "k3s agent unpacked before its data moved": k3s("agent", "/srv/k3s", unpacked_in="/var/lib/rancher/k3s"),
    "k3s server with its own runtime, unpacked before its data moved": k3s(
        data="/srv/k3s", socket="/opt/cri.sock", unpacked_in="/var/lib/rancher/k3s"
    ),
    "k3s agent with its own runtime": k3s("agent", "/srv/k3s", socket="/opt/cri.sock"),
    "k3s with --log": k3s(root="/mnt/kubelet", log=True),
    "k3s with --log, unpacked before its data moved": k3s(
        "agent", "/srv/k3s", "/mnt/kubelet", unpacked_in="/var/lib/rancher/k3s", log=True
    ),
    "k3s before 1.32": k3s()._replace(files={}),
    "k3s before 1.32 with docker": k3s(socket="/run/k3s/cri-dockerd/cri-dockerd.sock")._replace(
        files={}, runtime=("docker", "27.3.1")
    ),
    "rke2 moved": rke2("/srv/rke2"),
    "k0s moved": k0s("/srv/k0s"),
    "microk8s edited": microk8s("systemd", "# --root-dir=/old\r\n--cgroup-driver 'systemd'\r\n"),
    "kubespray with cri-o": kubespray("/run/crio/crio.sock", ("cri-o", "1.33.2")),
}


@contextlib.contextmanager
def node_of(tree, running=True):
    """With one pod, and an idle containerd, such as Docker's, where the platform has its own."""
    node = FakeNode(driver=tree.driver)
    node.cri.socket_path = f"{node.root}{tree.socket}"
    node.cri.name, node.cri.version = tree.runtime
    for path, text in (tree.files | {tree.kubeconfig: ""}).items():
        node.write(path.lstrip("/"), text)
    if running:
        _start(node, tree)
    idle = (
        CriServer(f"{node.root}{PLAIN_SOCKET}") if tree.socket != PLAIN_SOCKET else contextlib.nullcontext()
    )
    with node, idle:
        node.add_pod("web")
        allocations = (node.root / "var/lib/kubelet/allocated_pods_state").rename(node.root / "moving")
        node.write(f"{tree.kubelet_root[1:]}/allocated_pods_state", allocations.read_text())
        yield node


def _start(node, tree):
    for pid, (name, binary, *arguments) in enumerate(tree.processes, 500):
        node.write(f"proc/{pid}/comm", name + "\n")
        node.write(f"proc/{pid}/cmdline", "\0".join([binary, *arguments, ""]))
        node.write(f"proc/{pid}/status", f"PPid:\t{pid - 1}\nUid:\t0\t0\t0\t0\nNSpid:\t{pid}\n")
        (node.root / f"proc/{pid}/exe").symlink_to(binary)
    # Kubelet binds this socket under a random name, which /proc goes on showing after the rename.
    rows = [(71, "/var/lib/another/pod-resources/1"), (72, f"{tree.kubelet_root}/pod-resources/3904417")]
    node.write(f"proc/{pid}/net/unix", "".join(f"0: 2 0 10000 1 01 {inode} {path}\n" for inode, path in rows))
    (node.root / f"proc/{pid}/fd").mkdir()
    (node.root / f"proc/{pid}/fd/9").symlink_to("socket:[72]")
    for name, target in tree.links:
        (node.root / f"proc/{pid}/{name}").symlink_to(target)
