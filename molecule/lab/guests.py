"""The guests that the lab can boot."""

from __future__ import annotations

from dataclasses import dataclass

KERNEL_ARGUMENTS = (
    "rw rootfstype=ext4 fsck.mode=skip init=/usr/sbin/lab-init",
    "console=ttyS0 quiet net.ifnames=0 selinux=0 systemd.ssh_auto=no",
    "mitigations=off audit=0 apparmor=0 nowatchdog init_on_alloc=0 cryptomgr.notests no_timer_check",
    "tsc=reliable clocksource=tsc",
    # At fixed addresses, QEMU can reuse the code that it translated for earlier processes.
    "norandmaps nokaslr",
)
HYBRID = ("systemd.unified_cgroup_hierarchy=0",)


@dataclass(frozen=True)
class Guest:
    name: str  # Also the Kubernetes node name. Up to a hyphen, it is the Debian suite.
    cgroup_driver: str = "systemd"
    runtimes: tuple[str, ...] = ("runc",)
    kernel_arguments: tuple[str, ...] = ()
    extra_packages: tuple[str, ...] = ()
    apt_options: tuple[str, ...] = ()
    in_cluster: bool = True
    grub: bool = False  # Otherwise QEMU loads the kernel, which is quicker.

    @property
    def suite(self) -> str:
        return self.name.partition("-")[0]

    def command_line(self, root_device: str) -> str:
        # The other CPU is brought in by the seed's lab-quota.service, which says why.
        one_cpu = ("maxcpus=1",) if self.in_cluster else ()
        return " ".join((f"root={root_device}", *KERNEL_ARGUMENTS, *one_cpu, *self.kernel_arguments))


GUESTS = {
    guest.name: guest
    for guest in (
        Guest("trixie", runtimes=("runc", "crun")),
        Guest("bookworm", cgroup_driver="cgroupfs", kernel_arguments=HYBRID),
        # Testing's Release file is valid for a week, and mirrors can lag by more.
        Guest("forky", extra_packages=("mount",), apt_options=('Acquire::Check-Valid-Until "false"',)),
        Guest("bullseye", runtimes=(), in_cluster=False),
        Guest("bookworm-grub", runtimes=(), kernel_arguments=HYBRID, in_cluster=False, grub=True),
        Guest("trixie-pull", extra_packages=("ansible-core",)),
    )
}
