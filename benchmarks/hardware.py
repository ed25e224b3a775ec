"""What the figures were measured on."""

from __future__ import annotations

import os
import platform
import re
from pathlib import Path

from lab.node import Node, inventory_hosts
from lab.target import Target


def host() -> dict[str, object]:
    model = re.search(r"^model name\s*: (.*)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return {
        "cpu": model[1] if model else platform.machine(),
        "cores": os.cpu_count(),
        "python": platform.python_version(),
    }


def guest(target: Target) -> dict[str, object]:
    node = Node(inventory_hosts(target)[0], target)
    virtualisation = node.run("systemd-detect-virt --vm").stdout.strip()
    return {
        "name": node.name,
        "accelerator": "none (QEMU's emulation)" if virtualisation == "qemu" else virtualisation,
        "cpus": int(node.sh("nproc")),
        "kernel": node.sh("uname -r"),
        "cgroups": node.cgroup_mode,
        "containerd": node.sh("containerd --version").split()[2],
        "kubernetes": node.sh("kubelet --version").split()[1],
    }
