"""What must be true of a node after its reboot, before the next one is touched."""

from __future__ import annotations

import time

from ..cpuburst.node.kubelet.config import find_kubelet
from .system import Refusal, System

NEEDED_CONTROLLERS = ("cpu", "memory")
# A kubelet that rejects the new mode still runs for a moment at each restart.
STEADY_SECONDS = 10


def verify_mounts(system: System, *, want_v2: bool) -> None:
    mode = system.mode()
    if (mode == "v2") != want_v2:
        raise Refusal(
            "wrong-mode",
            f"After the reboot the mounts show {mode} mode. The kernel got: {system.read('/proc/cmdline')}",
        )
    available = system.read("/sys/fs/cgroup/cgroup.controllers").split()
    missing = [name for name in NEEDED_CONTROLLERS if name not in available]
    if want_v2 and missing:
        raise Refusal("missing-controller", f"cgroup v2 is mounted without {' and '.join(missing)}.")


def wait_for_kubelet(system: System, timeout: float) -> None:
    started = last_missed = time.monotonic()
    while time.monotonic() - last_missed < STEADY_SECONDS:
        if find_kubelet(system.paths) is None:
            last_missed = time.monotonic()
            if last_missed - started > timeout:
                raise Refusal(
                    "kubelet-down",
                    f"kubelet ran before the reboot, and has not stayed up within {timeout} s.",
                )
        time.sleep(0.5)
