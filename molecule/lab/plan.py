"""Which scenarios run on which guests."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Stage:
    """Guests that are up together, and the scenarios that share them, in order."""

    guests: tuple[str, ...]
    scenarios: tuple[str, ...]
    kubernetes: str | None = None  # Pins a version; otherwise the run's.


# `make test` runs "test"; `make test-extra` runs "extra"; `make test-full` runs both.
SUITES = {
    "test": (
        Stage(("trixie",), ("burst", "nri", "scaling", "soak")),
        Stage(("bookworm",), ("burst",)),
    ),
    "extra": (
        Stage(
            ("trixie",), ("advise", "monitoring", "fleet", "containerd_platforms", "containerd", "questions")
        ),
        Stage(("trixie",), ("jvm",)),
        Stage(("trixie",), ("lending",)),
        Stage(("bookworm",), ("scaling", "questions")),
        Stage(("bookworm",), ("lending",)),
        Stage(("forky",), ("containerd2", "nri", "registration")),
        Stage(("bullseye", "trixie"), ("unsupported",)),
        Stage(("trixie", "bookworm"), ("brake",)),
        Stage(("trixie",), ("kubelets",), kubernetes="1.33.4"),
        Stage(("trixie",), ("kubelets",), kubernetes="1.29.4"),
        Stage(("bookworm-grub",), ("cgroup_v2",)),
        Stage(("trixie-pull",), ("gitops", "install")),
        Stage(("bookworm-v1",), ("basics",)),
        Stage(("trixie-apparmor",), ("basics",)),
        Stage(("trixie-selinux",), ("basics",)),
        Stage(("cloud",), ("basics",)),
        Stage(("bookworm-v2",), ("older_node",), kubernetes="1.29.4"),
    ),
}
