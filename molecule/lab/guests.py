"""The guests that the lab can boot."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from pathlib import Path

from lab.errors import LabError
from lab.platforms import K0S, K3S, Platform

KERNEL_ARGUMENTS = (
    "rw rootfstype=ext4 fsck.mode=skip",
    "console=ttyS0 quiet net.ifnames=0 systemd.ssh_auto=no",
    "mitigations=off nowatchdog init_on_alloc=0 cryptomgr.notests no_timer_check",
    "tsc=reliable clocksource=tsc",
    # At fixed addresses, QEMU can reuse the code that it translated for earlier processes.
    "norandmaps nokaslr",
)
CGROUP_ARGUMENTS = {
    "v2": (),
    "hybrid": ("systemd.unified_cgroup_hierarchy=0",),
    "v1": ("systemd.unified_cgroup_hierarchy=0", "systemd.legacy_systemd_cgroup_controller=1"),
}
SECURITY_ARGUMENTS = {
    None: ("selinux=0", "apparmor=0", "audit=0"),
    "apparmor": ("security=apparmor",),
    "selinux": ("security=selinux", "enforcing=1"),
}
# Without auditd, the kernel logs only the first few denials.
SECURITY_PACKAGES = {
    None: (),
    "apparmor": ("apparmor", "auditd"),
    "selinux": ("selinux-policy-default", "policycoreutils", "selinux-utils", "auditd"),
}
# How such files begin.
DISK_IMAGE = rb"QFI\xfb|.{510}\x55\xaa"
X86_64_PROGRAM = rb"\x7fELF.{14}\x3e\x00"


@dataclass(frozen=True)
class Guest:
    name: str  # Also the Kubernetes node name. Up to a hyphen, the Debian suite, unless `cloud`.
    cgroups: str = "v2"
    cgroup_driver: str = "systemd"
    runtimes: tuple[str, ...] = ("runc",)
    containerd_from: str | None = None  # A Debian suite whose containerd replaces the guest's own.
    security: str | None = None  # The security module that enforces.
    static_cpu_manager: bool = False
    extra_packages: tuple[str, ...] = ()
    apt_options: tuple[str, ...] = ()
    in_cluster: bool = True
    grub: bool = False  # Otherwise QEMU loads the kernel, which is quicker.
    cloud: bool = False  # Set up by cloud-init, on an image that has nothing of Kubernetes.
    platform: Platform | None = None  # Otherwise a plain kubelet joins the lab's control plane.
    image: Path | None = None  # The user's own cloud image.
    binary: Path | None = None  # The user's copy of the platform's program.

    @property
    def suite(self) -> str:
        return "bookworm" if self.cloud else self.name.partition("-")[0]

    def given(self, image: Path | None, binary: Path | None) -> Guest:
        """This guest with the files that the user supplies."""
        if image and not self.cloud:
            takers = ", ".join(name for name, guest in GUESTS.items() if guest.cloud)
            raise LabError(f"the guest {self.name} takes no IMAGE; these do: {takers}")
        if binary and not self.platform:
            takers = ", ".join(name for name, guest in GUESTS.items() if guest.platform)
            raise LabError(f"the guest {self.name} takes no BINARY; these do: {takers}")
        if self.platform and not binary:
            raise LabError(f"the guest {self.name} needs its makers' program for x86-64: add BINARY=PATH")
        # The wrong file would show only as a guest that never answers.
        if image and not _matches(image, DISK_IMAGE):
            raise LabError(f"{image} is not a qcow2 or raw disk image; if it is compressed, unpack it")
        if binary and not _matches(binary, X86_64_PROGRAM):
            raise LabError(f"{binary} is not a Linux program for x86-64")
        return replace(self, image=image, binary=binary)

    def command_line(self, root_device: str) -> str:
        # The other CPU is brought in by the seed's lab-quota.service, which says why.
        one_cpu = ("maxcpus=1",) if self.in_cluster else ()
        own = (*CGROUP_ARGUMENTS[self.cgroups], *SECURITY_ARGUMENTS[self.security])
        init = () if self.cloud else ("init=/usr/sbin/lab-init",)
        return " ".join((f"root={root_device}", *init, *KERNEL_ARGUMENTS, *one_cpu, *own))


def _matches(path: Path, beginning: bytes) -> bool:
    try:
        with path.open("rb") as file:
            return re.match(beginning, file.read(512), re.DOTALL) is not None
    except OSError as error:
        raise LabError(f"cannot read {path}: {error.strerror}") from error


GUESTS = {
    guest.name: guest
    for guest in (
        Guest("trixie", runtimes=("runc", "crun")),
        Guest("bookworm", cgroups="hybrid", cgroup_driver="cgroupfs"),
        # Testing's Release file is valid for a week, and mirrors can lag by more.
        Guest("forky", extra_packages=("mount",), apt_options=('Acquire::Check-Valid-Until "false"',)),
        Guest("bullseye", runtimes=(), in_cluster=False),
        Guest("bookworm-grub", cgroups="hybrid", runtimes=(), in_cluster=False, grub=True),
        Guest("trixie-pull", extra_packages=("ansible-core",)),
        # Trixie's kernel has no memory controller on v1, and bookworm's containerd has no NRI.
        Guest("bookworm-v1", cgroups="v1", containerd_from="trixie", static_cpu_manager=True),
        Guest("bookworm-v2", containerd_from="trixie"),
        Guest("trixie-apparmor", cgroup_driver="cgroupfs", security="apparmor", static_cpu_manager=True),
        Guest("trixie-selinux", security="selinux"),
        Guest("cloud", containerd_from="trixie", cloud=True, grub=True),
        Guest("k3s", platform=K3S, cloud=True, grub=True),
        Guest("k0s", cgroup_driver="cgroupfs", platform=K0S, cloud=True, grub=True),
    )
}
