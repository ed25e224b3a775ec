"""The seed disk: everything that makes a cached image into one particular node."""

from __future__ import annotations

import json
import shutil
import tempfile
from pathlib import Path

from lab import binaries
from lab.commands import run
from lab.control_plane import (
    ADDRESS_IN_GUEST,
    PORT_IN_GUEST,
    ControlPlane,
    feature_gates,
    kubeconfig_text,
    minor_version,
)
from lab.guests import Guest
from lab.paths import FILES
from lab.workload import IMAGE, PROGRAM_ON_NODE, workload_files

IMAGE_ARCHIVE_IN_GUEST = "/opt/lab/image.tar"
CONTAINERD_PROGRAMS = ("bin/containerd", "bin/containerd-shim-runc-v2", "bin/ctr")
CNI_PLUGINS = ("lib/cni/host-local", "lib/cni/loopback", "lib/cni/ptp")
SITE_PACKAGES = "/usr/lib/python3/dist-packages"

SSHD_CONFIG = """\
HostKey /etc/ssh/ssh_host_ed25519_key
PasswordAuthentication no
UsePAM no
MaxSessions 64
LogLevel ERROR
Subsystem sftp internal-sftp
"""

KUBELET_UNIT = """\
[Unit]
Description=kubelet
After=containerd.service
StartLimitIntervalSec=0

[Service]
ExecStart=/usr/bin/kubelet --kubeconfig=/etc/kubernetes/kubelet.conf \
--config=/var/lib/kubelet/config.yaml --housekeeping-interval=5m
Restart=always
RestartSec=1

[Install]
WantedBy=multi-user.target
"""

# Less background work for an emulated CPU.
LIGHT_KUBELET_CONFIG = """\
enableServer: false
healthzPort: 0
makeIPTablesUtilChains: false
localStorageCapacityIsolation: false
imageGCHighThresholdPercent: 100
nodeStatusUpdateFrequency: 30s
"""

CONTAINERD_UNIT = """\
[Unit]
Description=containerd

[Service]
Type=notify
ExecStartPre=-/sbin/modprobe overlay
ExecStart=/usr/bin/containerd
KillMode=process
Delegate=yes
Restart=always

[Install]
WantedBy=multi-user.target
"""

# The kernel patches its scheduler when the first quota is set and when the last one goes. That is the
# riskiest thing that an emulated guest does, so one quota is set while one CPU runs, and stays.
QUOTA_UNIT = """\
[Unit]
Description=Keep one CPU quota in place, and start the second CPU
DefaultDependencies=no
Before=sysinit.target

[Service]
Slice=-.slice
CPUQuota=100%
ExecStartPre=/bin/sh -c 'echo 1 >/sys/devices/system/cpu/cpu1/online'
ExecStart=/bin/sleep infinity
"""

POD_NETWORK = {
    "cniVersion": "0.4.0",
    "name": "lab",
    "plugins": [
        {"type": "ptp", "ipam": {"type": "host-local", "subnet": "10.88.0.0/24", "dataDir": "/run/cni-ipam"}}
    ],
}

NODE_FILES = {
    "/etc/systemd/system/lab-quota.service": QUOTA_UNIT,
    "/etc/systemd/system/sysinit.target.d/lab.conf": "[Unit]\nRequires=lab-quota.service\n",
    "/etc/cni/net.d/10-lab.conflist": json.dumps(POD_NETWORK),
}


def write_seed(disk: Path, guest: Guest, ssh_key: Path, host_key: Path, control_plane: ControlPlane) -> None:
    files = {"/etc/hosts": f"127.0.0.1 localhost\n10.0.2.15 {guest.name}\n"}
    if not guest.cloud:
        files.update(_system_files(guest, ssh_key, host_key))
    if guest.in_cluster:
        files.update(NODE_FILES)
        files.update(guest.platform.files if guest.platform else _kubelet_files(guest, control_plane))
    programs = _programs(guest, control_plane.version)
    with tempfile.TemporaryDirectory(dir=disk.parent) as name:
        seed = Path(name)
        for path, text in files.items():
            _place(seed, path).write_text(text)
        for path, source in programs.items():
            program = seed / Path(path).name
            shutil.copyfile(source, program)
            program.chmod(0o755)
            _place(seed, path).symlink_to(f"/opt/lab/{program.name}")
        shutil.copy(workload_files() / "image.tar", seed)
        shutil.copy(FILES / "boot.sh", seed)
        # The host's umask must not reach the guest: sshd refuses group-writable keys.
        run("chmod", "-R", "u=rwX,go=rX", seed)
        run("mkfs.ext4", "-q", "-O", "none,extent,filetype,sparse_super", "-d", seed, disk, "1G")


def _place(seed: Path, path: str) -> Path:
    target = seed / "root" / path.lstrip("/")
    target.parent.mkdir(parents=True, exist_ok=True)
    return target


def _programs(guest: Guest, version: str) -> dict[str, Path]:
    """By their paths in the guest."""
    programs = {PROGRAM_ON_NODE: workload_files() / "workload"}

    def add(folder: str, suite: str, package: str, *paths: str) -> None:
        found = binaries.suite_programs(suite, package, *paths)
        programs.update({f"{folder}/{program.name}": program for program in found})

    if guest.platform and guest.binary:
        programs[guest.platform.program] = guest.binary
    elif guest.in_cluster:
        programs["/usr/bin/kubelet"] = binaries.kubernetes(version) / "kubelet"
    if guest.containerd_from:
        add("/usr/bin", guest.containerd_from, "containerd", *CONTAINERD_PROGRAMS)
    # These need no newer glibc than 2.34, which Ubuntu 22.04 and EL 9 have. Trixie's runc does.
    if guest.cloud:
        folder = "/opt/cni/bin" if guest.platform else "/usr/lib/cni"
        add(folder, "bookworm", "containernetworking-plugins", *CNI_PLUGINS)
    if guest.cloud and not guest.platform:
        add("/usr/bin", "bookworm", "runc", "sbin/runc")
    return programs


def _system_files(guest: Guest, ssh_key: Path, host_key: Path) -> dict[str, str]:
    return {
        "/etc/hostname": f"{guest.name}\n",
        "/etc/resolv.conf": "",
        "/etc/ssh/sshd_config": SSHD_CONFIG,
        "/etc/ssh/ssh_host_ed25519_key": host_key.read_text(),
        "/root/.ssh/authorized_keys": ssh_key.with_suffix(".pub").read_text(),
        f"{SITE_PACKAGES}/ansible_bytecode_cache.py": (FILES / "ansible_bytecode_cache.py").read_text(),
        # Only for a script on standard input, which is how Ansible sends modules.
        f"{SITE_PACKAGES}/lab.pth": 'import sys; sys.argv == [""] and __import__("ansible_bytecode_cache")\n',
        # Lingering containers would hold up a reboot for 90 s.
        "/etc/systemd/system.conf.d/lab.conf": "[Manager]\nDefaultTimeoutStopSec=20s\n",
    }


def _kubelet_files(guest: Guest, control_plane: ControlPlane) -> dict[str, str]:
    certificate, key = control_plane.authority.issue(
        guest.name, f"/O=system:nodes/CN=system:node:{guest.name}"
    )
    authority_file = "/etc/kubernetes/pki/ca.crt"
    client_file = "/var/lib/kubelet/pki/kubelet-client-current.pem"
    server = f"https://{ADDRESS_IN_GUEST}:{PORT_IN_GUEST}"
    return {
        authority_file: control_plane.authority.certificate.read_text(),
        client_file: certificate.read_text() + key.read_text(),
        "/etc/kubernetes/kubelet.conf": kubeconfig_text(server, authority_file, client_file, client_file),
        "/var/lib/kubelet/config.yaml": _kubelet_config(guest, control_plane.version),
        "/etc/systemd/system/kubelet.service": KUBELET_UNIT,
        "/etc/containerd/config.toml": _containerd_config(guest),
        **({"/etc/systemd/system/containerd.service": CONTAINERD_UNIT} if guest.cloud else {}),
    }


def _kubelet_config(guest: Guest, version: str) -> str:
    gates = feature_gates(version)
    if minor_version(version) < 33:
        # As in real clusters, where the gate is on by default only from then.
        gates.remove("InPlacePodVerticalScaling")
    quick_restarts = ""
    if minor_version(version) >= 32:
        gates.append("KubeletCrashLoopBackOffMax")
        quick_restarts = "crashLoopBackOff:\n  maxContainerRestartPeriod: 2s\n"
    cpu_manager = 'cpuManagerPolicy: static\nreservedSystemCPUs: "0"\n' if guest.static_cpu_manager else ""
    return f"""\
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
cgroupDriver: {guest.cgroup_driver}
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
staticPodPath: /etc/kubernetes/manifests
featureGates: {json.dumps(dict.fromkeys(gates, True))}
{quick_restarts}{cpu_manager}\
# A cloud image may have no such file.
resolvConf: ""
{LIGHT_KUBELET_CONFIG}"""


def _containerd_config(guest: Guest) -> str:
    cri = 'plugins."io.containerd.grpc.v1.cri"'
    handlers = "".join(
        f"""
[{cri}.containerd.runtimes.{runtime}]
  runtime_type = "io.containerd.runc.v2"

[{cri}.containerd.runtimes.{runtime}.options]
  BinaryName = "{runtime}"
  SystemdCgroup = {json.dumps(guest.cgroup_driver == "systemd")}
"""
        for runtime in guest.runtimes
    )
    return f"""\
version = 2

[{cri}]
  sandbox_image = "{IMAGE}"

[{cri}.cni]
  bin_dir = "/usr/lib/cni"
  conf_dir = "/etc/cni/net.d"
{handlers}"""
