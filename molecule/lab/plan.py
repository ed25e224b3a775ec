"""Which scenarios run on which guests."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Boot:
    """Fresh guests that are up together, and the scenarios that share them, in order."""

    guests: tuple[str, ...]
    scenarios: tuple[str, ...]
    kubernetes: str | None = None  # Pins a version; otherwise the run's.


# `make test` runs the stage "default", and `make test-full` runs all. Keep each under an hour without KVM.
STAGES = {
    "default": (Boot(("trixie",), ("default",)),),
    "burst": (
        Boot(("trixie",), ("burst",)),
        Boot(("bookworm",), ("burst",)),
    ),
    "nri": (Boot(("trixie",), ("nri", "soak")),),
    "containerd": (Boot(("trixie",), ("containerd",)),),
    "containerd-2": (Boot(("forky",), ("containerd", "nri")),),
    "registration": (Boot(("forky",), ("registration",)),),
    "scaling": (
        Boot(("trixie",), ("scaling",)),
        Boot(("bookworm",), ("scaling",)),
    ),
    "lending": (
        Boot(("trixie",), ("lending",)),
        Boot(("bookworm",), ("lending",)),
        Boot(("trixie",), ("jvm",)),
    ),
    "fleet": (
        Boot(("trixie",), ("events", "monitoring")),
        Boot(("trixie", "bookworm"), ("fleet",)),
        Boot(("bullseye", "trixie"), ("unsupported",)),
    ),
    "install": (
        Boot(("trixie-pull",), ("install",)),
        Boot(("bookworm-grub",), ("cgroup_v2",)),
    ),
    "upgrade": (Boot(("forky",), ("upgrade",)),),
    "autoscaled": (Boot(("cloud",), ("autoscaled",)),),
    "kubelets": (
        Boot(("trixie",), ("kubelets",), kubernetes="1.33.4"),
        Boot(("trixie",), ("kubelets",), kubernetes="1.29.4"),
        Boot(("bookworm-v2",), ("older_node",), kubernetes="1.29.4"),
    ),
    "platforms": (
        Boot(("bookworm-v1",), ("default",)),
        Boot(("trixie-apparmor",), ("default",)),
        Boot(("trixie-selinux",), ("default",)),
        Boot(("cloud",), ("default",)),
    ),
    "questions": (
        Boot(("trixie",), ("questions",)),
        Boot(("trixie",), ("tutorial",)),
        Boot(("bookworm",), ("questions",)),
    ),
}
BOOTS = tuple(boot for stage in STAGES.values() for boot in stage)
