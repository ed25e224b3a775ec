"""Finds out what a node can do. Changes nothing."""

# The helper is a program of its own.
# pylint: disable=ansible-bad-function
from __future__ import annotations

import contextlib
import os
import pathlib
import re
import shutil
import subprocess
from platform import python_version

from ..base.errors import CpuburstError, RuntimeUnavailable
from ..base.files import read_text
from ..node.cgroup.controller import cgroup_mode
from ..node.host.kernel import read_kernel
from ..node.host.other_agents import find_other_agents
from ..node.host.process import Process
from ..node.kubelet.allocation import AllocationFile
from ..node.kubelet.config import Kubelet, find_kubelet
from ..node.observer import Observer
from ..node.platforms import GENERIC, find_platform
from ..node.runtime.cri import Cri
from ..node.runtime.sockets import listener_pid
from ..node.runtime.versions import nri_obstacle
from .report import Report


def gather_facts(observer: Observer) -> Report:
    paths = observer.paths
    platform, kubelet = find_platform(paths), find_kubelet(paths)
    try:
        features = observer.controller.features()
        has_cpu, pod_cgroups = True, [pod.path for pod in observer.layout().pods.values()]
    except CpuburstError:
        features, has_cpu, pod_cgroups = None, False, []

    kernel = read_kernel(paths)
    has_burst = features[1] if features else kernel.should_have_burst()
    runtime = _runtime_facts(observer)
    seen = kubelet or Kubelet()
    kubelet_driver = seen.cgroup_driver
    if pod_cgroups:
        # Newer kubelets take the runtime's driver whatever their config says, so trust what they made.
        kubelet_driver = "systemd" if pod_cgroups[0].endswith(".slice") else "cgroupfs"
    drivers = {kubelet_driver, runtime["cgroup_driver"]}
    # While kubelet is stopped, a root that an earlier run found or was given beats the platform's usual one.
    known_root = observer.settings.kubelet_root
    kubelet_root = seen.root_dir or (
        platform.kubelet_root if known_root == GENERIC.kubelet_root else known_root
    )
    allocation_file = AllocationFile(paths.at(kubelet_root))
    return {
        "platform": platform.name,
        "kernel": {
            "release": kernel.release or None,
            "upstream": kernel.upstream and ".".join(map(str, kernel.upstream)),
            "quota": features[0] if features else None,
            "burst": has_burst,
            "burst_found_by": "file" if features else "version",
            "burst_switched_off": read_text(paths.at("/proc/sys/kernel/sched_cfs_bw_burst_enabled")) == "0",
            "burst_reset_bug": kernel.reset_bug(has_burst),
        },
        "cgroup_mode": cgroup_mode(paths),
        "cpu_controller": has_cpu,
        "pod_cgroups": len(pod_cgroups),
        "kubelet": {
            "running": kubelet is not None,
            "cgroup_driver": kubelet_driver,
            "cgroup_root": seen.cgroup_root or observer.settings.cgroup_root,
            "root_dir": kubelet_root,
            "kubeconfig": seen.kubeconfig or platform.kubeconfig,
            "unknown_allocation_format": allocation_file.is_unusable(),
        },
        "runtime": runtime,
        "driver_mismatch": None if None in drivers else len(drivers) > 1,
        "resize_signals": {
            "nri": runtime["nri"] == "available" and observer.settings.nri != "off",
            "allocation_file": allocation_file.read() is not None,
        },
        "systemd": {
            "running": os.path.isdir(paths.at("/run/systemd/system")),
            "version": _systemd_version(observer),
        },
        "python": {"version": python_version()},
        "rivals": find_other_agents(paths),
        "disabled": paths.is_disabled(),
        "captured": bool(paths.root),
    }


def _runtime_facts(observer: Observer) -> Report:
    facts: Report = dict.fromkeys(("name", "version", "socket", "cgroup_driver", "nri", "error"))
    try:
        with observer.runtime() as cri:
            facts["socket"] = cri.socket_path.removeprefix(observer.paths.root)
            facts["name"], facts["version"] = version = cri.version()
            facts["nri"] = nri_obstacle(*version) or _nri_state(observer, cri)
            with contextlib.suppress(RuntimeUnavailable):
                facts["cgroup_driver"] = cri.cgroup_driver()
    except RuntimeUnavailable as error:
        facts["error"] = str(error)
    return facts


def _nri_state(observer: Observer, cri: Cri) -> str:
    """The socket must be this runtime's. We do not connect, as the runtime would log a failed plugin."""
    path = os.path.realpath(observer.paths.at(observer.settings.nri_socket))
    held = map(os.path.realpath, Process(f"/proc/{listener_pid(cri.socket_path)}").socket_paths())
    return "available" if pathlib.Path(path).is_socket() and path in held else "off"


def _systemd_version(observer: Observer) -> int | None:
    systemctl = shutil.which("systemctl")
    if observer.paths.root or not systemctl:
        return None
    output = subprocess.run([systemctl, "--version"], capture_output=True, text=True, check=False).stdout
    found = re.match(r"systemd ([0-9]+)", output)
    return int(found[1]) if found else None
