"""Replaces, creates or removes one file atomically."""

from __future__ import annotations

import contextlib
import errno
import os
import stat
import tempfile

from .messages import Change
from .reading import read_file
from .refusal import Refusal

# The kernel derives these from the content, so the old values would be wrong.
_CONTENT_ATTRIBUTES = {"security.ima", "security.evm"}


def write_change(change: Change) -> None:
    """Writes through a symlink, and only if the file still holds `before`."""
    target = os.path.realpath(change["path"])
    try:
        if change["after"] is None:
            _require_unchanged(change)
            os.unlink(target)
        else:
            _replace(target, change["after"], change)
        _sync_folder(os.path.dirname(target))
    except OSError as error:
        raise Refusal(
            "write-failed",
            f"cannot write {target}: {error.strerror}. Check permissions, free space and `lsattr`.",
        ) from None


def _replace(target: str, text: str, change: Change) -> None:
    folder = os.path.dirname(target)
    if not os.path.isdir(folder):
        os.mkdir(folder, 0o755)
    descriptor, draft = tempfile.mkstemp(dir=folder, prefix=".cpuburst-", suffix=".tmp")
    try:
        with open(descriptor, "w", encoding="utf-8", errors="surrogateescape", newline="") as stream:
            stream.write(text)
            stream.flush()
            if os.path.exists(target):
                _copy_metadata(target, draft)
            else:
                os.chmod(draft, 0o644)
            os.fsync(descriptor)
        _require_unchanged(change)
        os.replace(draft, target)
    finally:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(draft)


def _require_unchanged(change: Change) -> None:
    current = read_file(change["path"])
    if current["problem"] or current["text"] != change["before"]:
        raise Refusal("changed-meanwhile", f"something else just wrote {change['path']}. Run again.")


def _copy_metadata(source: str, draft: str) -> None:
    status = os.stat(source)
    os.chown(draft, status.st_uid, status.st_gid)
    # The SELinux label and ACLs are extended attributes. A new file inherits the folder's.
    wanted, inherited = _attributes(source), _attributes(draft)
    for name in inherited.keys() - wanted.keys() - {"security.selinux"}:
        os.removexattr(draft, name)
    for name, value in wanted.items() - inherited.items():
        os.setxattr(draft, name, value)
    os.chmod(draft, stat.S_IMODE(status.st_mode))


def _attributes(path: str) -> dict[str, bytes]:
    try:
        return {name: os.getxattr(path, name) for name in set(os.listxattr(path)) - _CONTENT_ATTRIBUTES}
    except OSError as error:
        if error.errno == errno.ENOTSUP:
            return {}
        raise


def _sync_folder(folder: str) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
