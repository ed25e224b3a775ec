"""The Kubernetes distributions that we know, and where each keeps what we need.

The table holds defaults. What the running kubelet says of itself comes first: see kubelet/config.py.
"""

from __future__ import annotations

import os
import re
from typing import NamedTuple

from ..util.paths import NodePaths
from .host.process import Process, processes_named

CONTAINERD_SOCKET = "/run/containerd/containerd.sock"


class Platform(NamedTuple):
    name: str
    # Processes that have kubelet inside them, or as their child.
    programs: tuple[str, ...] = ()
    # Files of an installed node. They decide while no kubelet runs, and for a platform without programs.
    marks: tuple[str, ...] = ()
    sockets: tuple[str, ...] = (CONTAINERD_SOCKET,)
    kubelet_root: str = "/var/lib/kubelet"
    kubeconfig: str = "/etc/kubernetes/kubelet.conf"
    # The config that the platform's containerd reads.
    runtime_config: str = "/etc/containerd/config.toml"
    # The program that rewrites that config, so that an edit would not last; None if it is the operator's.
    config_owner: str | None = None
    # The template, or the folder of drop-ins, from which the owner makes it; None if that is not on the node.
    config_source: str | None = None
    # Restarting the one of these that runs makes the runtime read its config anew.
    units: tuple[str, ...] = ("containerd.service", "crio.service")
    # Of k3s and RKE2, whose --data-dir moves the paths above.
    data_dir: str | None = None


def _rancher(name: str, data_dir: str | None = None) -> Platform:
    """RKE2 is built on k3s. Both prefer a config-v3.toml.tmpl beside the template, from containerd 2.0."""
    data_dir = data_dir or f"/var/lib/rancher/{name}"
    return Platform(
        name,
        programs=(name, f"{name}-server", f"{name}-agent"),
        marks=(f"{data_dir}/agent/kubelet.kubeconfig",),
        sockets=("/run/k3s/containerd/containerd.sock", "/run/k3s/cri-dockerd/cri-dockerd.sock"),
        kubeconfig=f"{data_dir}/agent/kubelet.kubeconfig",
        runtime_config=f"{data_dir}/agent/etc/containerd/config.toml",
        config_owner=name,
        config_source=f"{data_dir}/agent/etc/containerd/config.toml.tmpl",
        units=("k3s.service" if name == "k3s" else "rke2-server.service", f"{name}-agent.service"),
        data_dir=data_dir,
    )


K3S = _rancher("k3s")
RKE2 = _rancher("rke2")
K0S = Platform(
    "k0s",
    programs=("k0s",),
    marks=("/var/lib/k0s/kubelet.conf",),
    sockets=("/run/k0s/containerd.sock",),
    kubelet_root="/var/lib/k0s/kubelet",
    kubeconfig="/var/lib/k0s/kubelet.conf",
    runtime_config="/etc/k0s/containerd.toml",
    config_owner="k0s",
    config_source="/etc/k0s/containerd.d",
    units=("k0sworker.service", "k0scontroller.service"),
)
MICROK8S = Platform(
    "microk8s",
    programs=("kubelite",),
    marks=("/var/snap/microk8s/current/args/kubelet",),
    sockets=("/var/snap/microk8s/common/run/containerd.sock",),
    kubelet_root="/var/snap/microk8s/common/var/lib/kubelet",
    kubeconfig="/var/snap/microk8s/current/credentials/kubelet.config",
    runtime_config="/var/snap/microk8s/current/args/containerd.toml",
    config_owner="microk8s",
    config_source="/var/snap/microk8s/current/args/containerd-template.toml",
    units=("snap.microk8s.daemon-containerd.service",),
)
EKS = Platform(
    "eks",
    marks=("/etc/eks/release", "/etc/eks/kubelet/environment"),
    kubeconfig="/var/lib/kubelet/kubeconfig",
    config_owner="nodeadm",
    units=("containerd.service",),
)
# kubeadm, kubespray, and whatever else runs a plain kubelet.
GENERIC = Platform("generic", sockets=("/run/crio/crio.sock", "/run/cri-dockerd.sock", CONTAINERD_SOCKET))
PLATFORMS = (K3S, RKE2, K0S, MICROK8S, EKS, GENERIC)


def find_kubelet_process(paths: NodePaths) -> Process | None:
    """Kubelet, or the process that has it inside."""
    named = processes_named(paths, ("kubelet", *K3S.programs, *MICROK8S.programs))
    found = next((one for one in named if one.is_the_nodes_own), None)
    if found and found.name in K3S.programs:
        # With --log, k3s only copies the output of a child, which does the work.
        return next((one for one in processes_named(paths, ["exe"]) if one.parent == found), found)
    return found


def find_platform(paths: NodePaths) -> Platform:
    return platform_of(paths, find_kubelet_process(paths))


def platform_of(paths: NodePaths, kubelet: Process | None) -> Platform:
    """What runs beats what is on disk, which can be left over from another distribution."""
    if kubelet:
        names = {kubelet.program, kubelet.parent.program}
        for platform in PLATFORMS:
            if names.intersection(platform.programs):
                return _with_its_data_dir(paths, platform, kubelet) if platform.data_dir else platform
    candidates = [platform for platform in PLATFORMS if not (kubelet and platform.programs)]
    installed = (one for one in candidates if any(os.path.exists(paths.at(mark)) for mark in one.marks))
    return next(installed, GENERIC)


def _with_its_data_dir(paths: NodePaths, platform: Platform, kubelet: Process) -> Platform:
    """k3s hides its arguments. A server works in its data folder, and every node logs containerd there."""
    for path in sorted(kubelet.open_files()) if platform == K3S else ():
        if found := re.fullmatch(r"(.+)/(server|agent/containerd/containerd\.log)", path):
            moved = _rancher(platform.name, found[1])
            if os.path.exists(paths.at(moved.kubeconfig)):
                return moved
    # Both unpack their programs there, though k3s prefers a copy that it finds in the default folder.
    unpacked = re.fullmatch(r"(.+)/data/[^/]+/bin/[^/]+", kubelet.binary)
    return _rancher(platform.name, unpacked[1]) if unpacked else platform
