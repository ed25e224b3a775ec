"""Finds out what a node can do. Changes nothing."""

# The helper is a program of its own.
# pylint: disable=ansible-bad-function
from __future__ import annotations

import contextlib
import os
import re
import shutil
import subprocess
from pathlib import Path
from platform import python_version

from ..node.cgroup.controller import cgroup_mode
from ..node.host.kernel import read_kernel
from ..node.host.process import Process, processes_named
from ..node.kubelet.config import Kubelet, find_kubelet
from ..node.kubelet.state_files import AllocationFile, ResizeGate
from ..node.observer import Observer
from ..node.platforms import GENERIC, find_platform
from ..node.runtime.cri import Cri
from ..node.runtime.discovery import listener_pid
from ..node.runtime.versions import nri_obstacle
from ..util.errors import CpuburstError, RuntimeUnavailable
from ..util.files import read_text
from ..util.paths import NodePaths
from .status import Report

# That one of these runs does not prove that its burst feature is on.
_RIVALS = {"katalyst-agent": "Katalyst", "koordlet": "Koordinator", "vc-agent": "Volcano"}
# By the units' ProtectHome= and PrivateDevices=, which spares /dev/shm.
_HIDDEN_FOLDERS = ("/home", "/root", "/run/user", "/dev")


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
    # The units may have been given a bind mount of it, which they can reach.
    units_root = known_root if _is_same(paths.at(known_root), paths.at(kubelet_root)) else kubelet_root
    allocation_file = AllocationFile(paths.at(kubelet_root))
    gate = ResizeGate(paths.at(kubelet_root), allocation_file)
    nri_socket = observer.settings.nri_socket if observer.settings.nri != "off" else None
    needed = {
        "runtime": runtime["socket"],
        "kubelet_root": units_root,
        "nri": nri_socket if runtime["nri"] == "available" else None,
    }
    hidden = {name: why for name, path in needed.items() if path and (why := _why_hidden(paths, path))}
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
            "sched_ext": _sched_ext_scheduler(paths),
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
            "resizes_unannounced": gate.unannounced_pods() != frozenset(),
        },
        "runtime": runtime,
        "driver_mismatch": None if None in drivers else len(drivers) > 1,
        "resize_signals": {
            "nri": bool(needed["nri"]) and "nri" not in hidden,
            "allocation_file": allocation_file.read() is not None and "kubelet_root" not in hidden,
        },
        "hidden": hidden,
        "systemd": {
            "running": os.path.isdir(paths.at("/run/systemd/system")),
            "version": _systemd_version(observer),
        },
        "python": {"version": python_version()},
        "rivals": [product for name, product in _RIVALS.items() if any(processes_named(paths, [name]))],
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
    return "available" if Path(path).is_socket() and path in held else "off"


def _is_same(one: str, other: str) -> bool:
    return os.path.exists(one) and os.path.exists(other) and os.path.samefile(one, other)


def _why_hidden(paths: NodePaths, path: str) -> str | None:
    """What would keep the units from a socket or a folder that we, outside their sandbox, can use."""

    def real(node_path: str | Path) -> Path:
        return Path(os.path.realpath(paths.at(str(node_path))))

    top, target = real("/"), real(path)
    steps = {target, *target.parents, *map(real, Path(path).parents)} - set(top.parents)
    for folder in _HIDDEN_FOLDERS:
        if real(folder) in steps and real("/dev/shm") not in steps:
            return f"The units cannot reach {path}, as they hide {folder}"
    # Root without capabilities is bound by a file's mode. In a captured tree, its owner stands for root.
    root = top.stat()
    for step in filter(os.path.exists, sorted(steps)):
        file = step.stat()
        shift = 6 if file.st_uid == root.st_uid else 3 if file.st_gid == root.st_gid else 0
        if not file.st_mode >> shift & (os.X_OK if step.is_dir() else os.W_OK):
            closed = str(step).removeprefix(paths.root)
            return f"The units cannot reach {path}, as the mode of {closed} keeps their user, root, out"
    return None


def _sched_ext_scheduler(paths: NodePaths) -> str | None:
    """One that runs only the tasks that ask for it leaves containers to the kernel's own."""
    folder = paths.at("/sys/kernel/sched_ext")
    runs_all = read_text(folder + "/state") == "enabled" and read_text(folder + "/switch_all") == "1"
    return read_text(folder + "/root/ops") if runs_all else None


def _systemd_version(observer: Observer) -> int | None:
    systemctl = shutil.which("systemctl")
    if observer.paths.root or not systemctl:
        return None
    output = subprocess.run([systemctl, "--version"], capture_output=True, text=True, check=False).stdout
    found = re.match(r"systemd ([0-9]+)", output)
    return int(found[1]) if found else None
