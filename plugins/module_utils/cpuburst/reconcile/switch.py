"""The local off switch."""

from __future__ import annotations

import contextlib
import os

from ..base.errors import CpuburstError
from ..base.files import remove
from .node import Node
from .passes import look, undo
from .signals import is_disabled


def disable(node: Node) -> list[str]:
    """Returns what failed. Undoing goes ahead even if the flag cannot be stored."""
    failures = []
    was_disabled = is_disabled(node.paths)
    try:
        _touch(node.paths.disabled_flag)
    except PermissionError:
        raise
    except OSError as error:
        failures.append(
            f"{node.paths.disabled_flag}: {error.strerror}; the node will not stay off after a reboot"
        )
        with contextlib.suppress(OSError):
            _touch(node.paths.disabled_until_reboot_flag)
    return failures + (undo(node) if was_disabled else undo_everything(node))


def undo_everything(node: Node) -> list[str]:
    node.board.switch_off()
    if not node.records.is_lost():
        return undo(node)
    try:
        node.policies.load()
        unrecorded = look(node, node.records.peek())
    except CpuburstError as error:
        failures = undo(node)
        if _may_have_left_burst(node):
            failures.append(
                f"the record is lost, so burst may be left on pods: {error}; "
                "when that is mended, run `cpuburst enable` and then `cpuburst disable`"
            )
        return failures
    return undo(node, unrecorded)


def _may_have_left_burst(node: Node) -> bool:
    """Every pass keeps its policy, so without one we have never written here."""
    with contextlib.suppress(CpuburstError, OSError):
        layout = node.layout()
        cgroups = [
            path for pod in layout.pods.values() for path in (pod.path, *layout.children(pod).values())
        ]
        bursts = (live.burst_us for live in map(node.controller.bandwidth, cgroups) if live)
        return os.path.exists(node.paths.last_good_policy) and any(bursts)
    return False


def enable(node: Node) -> None:
    remove(node.paths.disabled_flag)
    remove(node.paths.disabled_until_reboot_flag)


def _touch(path: str) -> None:
    os.makedirs(os.path.dirname(path), exist_ok=True)
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT, 0o644)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
