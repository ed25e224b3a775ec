"""Reads config files for the controller, which has the TOML parser, and replaces one atomically."""

from __future__ import annotations

import contextlib
import errno
import fnmatch
import os
import re
import stat
import tempfile

from .messages import Change, ConfigFile, NriRefusal, Snapshot

MAX_FILE_BYTES = 1024 * 1024
MAX_FILES = 256
NOT_REGULAR = "it is not a regular file"

_IMPORTS = re.compile(r"""(?m)^[\ufeff \t"']*imports["' \t]*=\s*\[((?:"[^"\n]*"|'[^'\n]*'|#.*\n|[\s,])*)""")
_STRING_OR_COMMENT = re.compile(r""""([^"\n]*)"|'([^'\n]*)'|#.*""")

# The kernel derives these from the content, so the old values would be wrong.
_CONTENT_ATTRIBUTES = {"security.ima", "security.evm"}


def resolve_import(parent: str, entry: str) -> str:
    """As containerd does: relative to the importing file's name, not to a symlink's target."""
    return os.path.normpath(os.path.join(os.path.dirname(parent), entry))


def read_file(path: str) -> ConfigFile:
    real_path = os.path.realpath(path)
    folder = os.path.dirname(real_path)
    found: ConfigFile = {
        "text": None,
        "problem": None,
        "real_path": real_path,
        "replaceable": os.access(folder if os.path.exists(folder) else os.path.dirname(folder), os.W_OK),
    }
    try:
        status = os.stat(path)
        if not stat.S_ISREG(status.st_mode):
            found["problem"] = NOT_REGULAR
        elif status.st_size > MAX_FILE_BYTES:
            found["problem"] = f"it is larger than {MAX_FILE_BYTES} bytes"
        else:
            with open(path, encoding="utf-8", errors="surrogateescape", newline="") as stream:
                found["text"] = stream.read()
    except FileNotFoundError:
        pass
    except OSError as error:
        found["problem"] = error.strerror
    return found


def take_snapshot(path: str, *, is_import: bool = False) -> Snapshot:
    """Reads `path` and what it seems to import.

    The guess only saves round trips: the controller asks again for whatever it missed.
    """
    snapshot: Snapshot = {"files": {}, "matches": {}}

    def expand(pattern: str) -> list[str]:
        return snapshot["matches"].setdefault(pattern, _glob(pattern) if "*" in pattern else [pattern])

    pending = list(expand(path)) if is_import else [path]
    while pending and len(snapshot["files"]) < MAX_FILES:
        current = pending.pop(0)
        if current not in snapshot["files"]:
            snapshot["files"][current] = read_file(current)
            for entry in _guess_imports(snapshot["files"][current]["text"] or ""):
                pending += expand(resolve_import(current, entry))
    return snapshot


def _guess_imports(text: str) -> list[str]:
    array = _IMPORTS.search(text)
    strings = [basic or literal for basic, literal in _STRING_OR_COMMENT.findall(array[1])] if array else []
    return [entry for entry in strings if entry and "\0" not in entry]


def _glob(pattern: str) -> list[str]:
    """Go's filepath.Glob, which unlike Python's matches hidden files and negates with `[^`."""
    folder, name = os.path.split(pattern)
    name = name.replace("[^", "[!")
    matches: list[str] = []
    for parent in _glob(folder) if re.search(r"[*?\[]", folder) else [folder]:
        try:
            entries = sorted(os.listdir(parent))
        except OSError:
            continue
        matches += [os.path.join(parent, entry) for entry in fnmatch.filter(entries, name)]
    return matches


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
        raise NriRefusal(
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
        raise NriRefusal("changed-meanwhile", f"something else just wrote {change['path']}. Run again.")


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
