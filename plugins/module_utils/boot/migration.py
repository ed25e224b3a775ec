"""Sets the next boot's cgroup mode or takes our setting back, and checks the node after its reboot."""

from __future__ import annotations

import contextlib
import json
import time
from typing import NamedTuple

from ..cpuburst.node.kubelet.config import find_kubelet
from ..cpuburst.util.files import remove, write_atomically
from .loaders import LOADERS, UNIFIED, Loader, asks_for_v2, find_loader
from .system import BootRefusal, System

# Outside /var/lib/cpuburst, which uninstalling the helper removes. The boot setting is ours while it exists.
RECORD = "/var/lib/cpuburst-cgroup-v2.json"
# Gone after the reboot that it asks for.
REVERTED = "/run/cpuburst-cgroup-v2.reverted"

NEEDED_CONTROLLERS = ("cpu", "memory")
# A kubelet that rejects the new mode still runs for a moment at each restart.
STEADY_SECONDS = 10


class NextBoot(NamedTuple):
    message: str
    changed: bool = False
    reboot_pending: bool = False
    warning: str | None = None


def move_to_v2(system: System, *, check_mode: bool) -> NextBoot:
    on_v2 = system.mode() == "v2"
    if on_v2 and not system.exists(REVERTED):
        return NextBoot("The node is on cgroup v2.", warning=_next_boot_warning(system))
    system.require_support_for_v2()
    loader = find_loader(system)
    if not on_v2 and asks_for_v2(system.read("/proc/cmdline")):
        raise BootRefusal(
            "argument-ignored",
            f"The node booted with {UNIFIED} and is in {system.mode()} mode, so a reboot would not help."
            " Look for something that mounts cgroups before systemd does.",
        )
    changed = not loader.boots_v2()
    if not check_mode:
        if changed:
            _choose_v2(system, loader)
        remove(system.paths.at(REVERTED))
    if on_v2:
        return NextBoot("The node stays on cgroup v2.", changed)
    return NextBoot(f"The next boot is on cgroup v2, through {loader.name}.", changed, reboot_pending=True)


def move_back(system: System, *, check_mode: bool) -> NextBoot:
    on_v2, changed = system.mode() == "v2", system.exists(RECORD)
    if changed:
        loader, originals = _read_record(system)
        if not check_mode:
            if on_v2:
                write_atomically(system.paths.at(REVERTED), b"")
            _restore(system, loader, originals)
    elif not system.exists(REVERTED):
        return NextBoot("This role has no change on the node.")
    if on_v2 and not (changed and check_mode) and find_loader(system).boots_v2():
        return NextBoot(
            "Our change is gone, and someone else's setting keeps the node on cgroup v2.", changed
        )
    return NextBoot("The boot loader has its old arguments.", changed, reboot_pending=on_v2)


def _choose_v2(system: System, loader: Loader) -> None:
    """All or nothing: a node that reports a failure must not change its mode at some later reboot."""
    if not system.exists(RECORD):
        record = {"loader": loader.name, "originals": loader.originals()}
        write_atomically(system.paths.at(RECORD), json.dumps(record).encode(), 0o644)
    originals = _read_record(system)[1]
    try:
        loader.choose_v2()
        if not loader.boots_v2():
            raise BootRefusal(
                "overridden",
                f"{UNIFIED} did not end up last in every boot entry, so the change was taken back."
                " Look for a later file in /etc/default/grub.d, or an entry that is written by hand.",
            )
    except (BootRefusal, OSError):
        # If this fails too, the record stays for `absent`.
        with contextlib.suppress(BootRefusal, OSError):
            _restore(system, loader, originals)
        raise


def _restore(system: System, loader: Loader, originals: dict[str, str | None]) -> None:
    loader.restore(originals)
    remove(system.paths.at(RECORD))


def _read_record(system: System) -> tuple[Loader, dict[str, str | None]]:
    try:
        record = json.loads(system.read(RECORD))
        return LOADERS[record["loader"]](system), dict(record["originals"])
    except (ValueError, KeyError, TypeError):
        raise BootRefusal(
            "bad-record", f"{RECORD} is damaged. Check the boot arguments by hand, then delete it."
        ) from None


def _next_boot_warning(system: System) -> str | None:
    try:
        wishes = set(map(asks_for_v2, find_loader(system).command_lines()))
    except BootRefusal:
        return None
    return "The node is on cgroup v2, but a boot entry asks for v1." if False in wishes else None


def verify_mounts(system: System, *, want_v2: bool) -> None:
    mode = system.mode()
    if (mode == "v2") != want_v2:
        raise BootRefusal(
            "wrong-mode",
            f"After the reboot the mounts show {mode} mode. The kernel got: {system.read('/proc/cmdline')}",
        )
    available = system.read("/sys/fs/cgroup/cgroup.controllers").split()
    missing = [name for name in NEEDED_CONTROLLERS if name not in available]
    if want_v2 and missing:
        raise BootRefusal("missing-controller", f"cgroup v2 is mounted without {' and '.join(missing)}.")


def wait_for_kubelet(system: System, timeout: float) -> None:
    started = last_missed = time.monotonic()
    while time.monotonic() - last_missed < STEADY_SECONDS:
        if find_kubelet(system.paths) is None:
            last_missed = time.monotonic()
            if last_missed - started > timeout:
                raise BootRefusal(
                    "kubelet-down",
                    f"kubelet ran before the reboot, and has not stayed up within {timeout} s.",
                )
        time.sleep(0.5)
