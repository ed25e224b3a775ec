"""Sets the next boot's cgroup mode, or takes our setting back, and says whether a reboot is due."""

from __future__ import annotations

import contextlib
import json
from typing import NamedTuple

from ..cpuburst.base.files import remove, write_atomically
from .argument import UNIFIED, asks_for_v2
from .loaders import LOADERS, Loader, find_loader
from .system import Refusal, System

# Outside /var/lib/cpuburst, which uninstalling the helper removes. The boot setting is ours while it exists.
RECORD = "/var/lib/cpuburst-cgroup-v2.json"
# Gone after the reboot that it asks for.
REVERTED = "/run/cpuburst-cgroup-v2.reverted"


class Outcome(NamedTuple):
    message: str
    changed: bool = False
    reboot_pending: bool = False
    warning: str | None = None


def move_to_v2(system: System, *, check_mode: bool) -> Outcome:
    on_v2 = system.mode() == "v2"
    if on_v2 and not system.exists(REVERTED):
        return Outcome("The node is on cgroup v2.", warning=_next_boot_warning(system))
    system.require_support_for_v2()
    loader = find_loader(system)
    if not on_v2 and asks_for_v2(system.read("/proc/cmdline")):
        raise Refusal(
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
        return Outcome("The node stays on cgroup v2.", changed)
    return Outcome(f"The next boot is on cgroup v2, through {loader.name}.", changed, reboot_pending=True)


def move_back(system: System, *, check_mode: bool) -> Outcome:
    on_v2, changed = system.mode() == "v2", system.exists(RECORD)
    if changed:
        loader, originals = _read_record(system)
        if not check_mode:
            if on_v2:
                write_atomically(system.paths.at(REVERTED), b"")
            _restore(system, loader, originals)
    elif not system.exists(REVERTED):
        return Outcome("This role has no change on the node.")
    if on_v2 and not (changed and check_mode) and find_loader(system).boots_v2():
        return Outcome("Our change is gone, and someone else's setting keeps the node on cgroup v2.", changed)
    return Outcome("The boot loader has its old arguments.", changed, reboot_pending=on_v2)


def _choose_v2(system: System, loader: Loader) -> None:
    """All or nothing: a node that reports a failure must not change its mode at some later reboot."""
    if not system.exists(RECORD):
        record = {"loader": loader.name, "originals": loader.originals()}
        write_atomically(system.paths.at(RECORD), json.dumps(record).encode(), 0o644)
    originals = _read_record(system)[1]
    try:
        loader.choose_v2()
        if not loader.boots_v2():
            raise Refusal(
                "overridden",
                f"{UNIFIED} did not end up last in every boot entry, so the change was taken back."
                " Look for a later file in /etc/default/grub.d, or an entry that is written by hand.",
            )
    except (Refusal, OSError):
        # If this fails too, the record stays for `absent`.
        with contextlib.suppress(Refusal, OSError):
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
        raise Refusal(
            "bad-record", f"{RECORD} is damaged. Check the boot arguments by hand, then delete it."
        ) from None


def _next_boot_warning(system: System) -> str | None:
    try:
        wishes = set(map(asks_for_v2, find_loader(system).command_lines()))
    except Refusal:
        return None
    return "The node is on cgroup v2, but a boot entry asks for v1." if False in wishes else None
