"""The local off switch."""

from __future__ import annotations

import contextlib
import os

from ..errors import CpuburstError
from ..files import remove
from .node import Node
from .passes import recover_record, undo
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
    with contextlib.suppress(CpuburstError):
        recover_record(node)
    return undo(node)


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
