"""The guests that the lab can boot."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Guest:
    name: str  # Also the Debian suite and the Kubernetes node name.
    cgroup_driver: str = "systemd"
    runtimes: tuple[str, ...] = ("runc",)
    kernel_arguments: tuple[str, ...] = ()
    extra_packages: tuple[str, ...] = ()
    apt_options: tuple[str, ...] = ()
    in_cluster: bool = True


GUESTS = {
    guest.name: guest
    for guest in (
        Guest("trixie", runtimes=("runc", "crun")),
        Guest("bookworm", cgroup_driver="cgroupfs", kernel_arguments=("systemd.unified_cgroup_hierarchy=0",)),
        # Testing's Release file is valid for a week, and mirrors can lag by more.
        Guest("forky", extra_packages=("mount",), apt_options=('Acquire::Check-Valid-Until "false"',)),
        Guest("bullseye", runtimes=(), in_cluster=False),
    )
}
