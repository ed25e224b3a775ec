"""Distributions that come as one program, which the user supplies. Each is a cluster of one node."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass

from lab.workload import IMAGE

# A guest cannot pull images, so every add-on is off, and the pod network and the sandbox image are the lab's.
K3S_CONFIG = {
    "disable": ["coredns", "local-storage", "metrics-server", "servicelb", "traefik"],
    "disable-kube-proxy": True,
    "disable-network-policy": True,
    "flannel-backend": "none",
    "pause-image": IMAGE,
}
K0S_CONFIG = {
    "apiVersion": "k0s.k0sproject.io/v1beta1",
    "kind": "ClusterConfig",
    "metadata": {"name": "k0s"},
    "spec": {
        "images": {"pause": dict(zip(("image", "version"), IMAGE.split(":"), strict=True))},
        "network": {"provider": "custom", "kubeProxy": {"disabled": True}},
        "telemetry": {"enabled": False},
    },
}

K3S_UNIT = """\
[Unit]
Description=k3s

[Service]
Type=notify
ExecStart=/usr/local/bin/k3s server
KillMode=process
Delegate=yes
TimeoutStartSec=0
Restart=always

[Install]
WantedBy=multi-user.target
"""


@dataclass(frozen=True)
class Platform:
    program: str  # Where the user's binary goes.
    files: Mapping[str, str]
    start: str
    kubeconfig: str  # An administrator's, on the node.


K3S = Platform(
    program="/usr/local/bin/k3s",
    files={
        "/etc/rancher/k3s/config.yaml": json.dumps(K3S_CONFIG),
        "/etc/systemd/system/k3s.service": K3S_UNIT,
    },
    start="systemctl enable --now --no-block k3s",
    kubeconfig="/etc/rancher/k3s/k3s.yaml",
)
K0S = Platform(
    program="/usr/local/bin/k0s",
    files={"/etc/k0s/k0s.yaml": json.dumps(K0S_CONFIG)},
    start="k0s install controller --single --disable-components=coredns,metrics-server && k0s start",
    kubeconfig="/var/lib/k0s/pki/admin.conf",
)
