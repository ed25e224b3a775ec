"""Taking back, and the local off switch. Neither needs a runtime, a policy, the lock or free space.

Only after the record was lost must the runtime and the policy say which values are ours.
"""

from __future__ import annotations

import contextlib
import logging
import os
from collections.abc import Collection
from typing import Callable

from ..node.observer import Observer
from ..util.errors import CpuburstError
from ..util.files import create, remove, write_atomically
from ..util.paths import NodePaths
from .events import Check, Listed, Recovered, Release
from .findings import Finding
from .inputs import ask_runtime
from .model import State
from .reconciler import Reconciler
from .targets import looks_raised

log = logging.getLogger("cpuburst")


def disable(reconciler: Reconciler) -> list[Finding]:
    """Returns what failed. Undoing goes ahead even if the flag cannot be stored."""
    paths = reconciler.observer.paths
    failures = _set_flag(paths.disabled_flag, paths.disabled_until_reboot_flag)
    log.info("switched off by `cpuburst disable`")
    reconciler.switch_off()
    _give_up_unreadable_record(reconciler)
    return failures + undo(reconciler)


def disable_lending(reconciler: Reconciler) -> list[Finding]:
    paths = reconciler.observer.paths
    failures = _set_flag(paths.no_lending_flag, paths.no_lending_until_reboot_flag)
    log.info("lending switched off by `cpuburst disable --lending`")
    _give_up_unreadable_record(reconciler)
    return failures + release(reconciler)


def enable(paths: NodePaths) -> None:
    flags = (paths.disabled_flag, paths.disabled_until_reboot_flag)
    for flag in (*flags, paths.no_lending_flag, paths.no_lending_until_reboot_flag):
        remove(flag)
    log.info("switched on by `cpuburst enable`")


def undo(
    reconciler: Reconciler, wait_s: float = 10, ask: Callable[[], Listed] | None = None
) -> list[Finding]:
    """Takes back every value. Call while the node, or this reconciler, is switched off.

    `ask` gives the runtime's list, where the caller has it already.
    """
    return _take_back(reconciler, Check(), wait_s, ask)


def release(reconciler: Reconciler) -> list[Finding]:
    """Takes back every raised quota. Burst stays, except where it was safe only with the agent on NRI."""
    failures = _take_back(reconciler, Release(), wait_s=2)
    if unwatched := list(filter(reconciler.observer.blind_spot().covers, reconciler.record.load().pods)):
        failures += [each for each in reconciler.handle(Check(unwatched), 2).findings if each.is_failure]
    return failures


def _take_back(
    reconciler: Reconciler, event: Check | Release, wait_s: float, ask: Callable[[], Listed] | None = None
) -> list[Finding]:
    observer, handle, before = reconciler.observer, reconciler.handle, reconciler.record.load()
    with_burst = isinstance(event, Check)
    findings = handle(event, wait_s).findings
    if not before.lost:
        return [finding for finding in findings if finding.is_failure]
    if left := unaccounted(observer, before, with_burst):
        cause = "the runtime and the policy do not account for them"
        try:
            listed = ask() if ask else ask_runtime(reconciler, reconciler.record.load())
            findings += handle(listed, wait_s).findings
        except CpuburstError as error:
            cause = str(error)
        if left := unaccounted(observer, before, with_burst):
            findings.append(Finding("record_lost", (left[0], len(left) - 1, cause)))
    if with_burst and not left:
        handle(Recovered(), wait_s)
    return [finding for finding in dict.fromkeys(findings) if finding.is_failure]


def unaccounted(
    observer: Observer, state: State, with_burst: bool, listed: Collection[str] = ()
) -> list[str]:
    """Cgroups with a value that may be ours, and that the state does not know. Listed pods may have burst."""
    layout = observer.layout()
    claims = {cgroup: owned for pod in state.pods.values() for cgroup, owned in pod.claims.items()}
    unlisted = set(layout.all_cgroups(except_pods=listed)) if with_burst else set()
    found, unreadable = observer.bandwidths(layout.all_cgroups())
    return [*unreadable] + [
        cgroup
        for cgroup, live in found.items()
        if (looks_raised(live) and not (cgroup in claims and live.quota_us in claims[cgroup].quotas))
        or (live.burst_us and cgroup in unlisted and cgroup not in claims)
    ]


def _give_up_unreadable_record(reconciler: Reconciler) -> None:
    """The brake must work, also over a newer release's record. An empty one is lost, and needs no space."""
    try:
        reconciler.record.load()
    except (CpuburstError, OSError) as error:
        log.warning("%s; it counts as lost", error)
        write_atomically(reconciler.observer.paths.record, b"")


def _set_flag(path: str, until_reboot_path: str) -> list[Finding]:
    try:
        _touch(path)
    except OSError as error:
        if isinstance(error, PermissionError) and os.geteuid():
            raise
        with contextlib.suppress(OSError):
            _touch(until_reboot_path)
        return [Finding("flag_unsaved", (path, error.strerror))]
    return []


def _touch(path: str) -> None:
    descriptor = create(path, os.O_WRONLY, 0o644)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
