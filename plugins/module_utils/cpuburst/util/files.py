"""Bounded reads, atomic writes, signs of change, and locks."""

from __future__ import annotations

import contextlib
import fcntl
import io
import json
import os
import threading
import time
from collections.abc import Iterator
from typing import Any, Callable

from .errors import BadInput, LockBusy

MIB = 1 << 20
_DRAFT = ".cpuburst-draft-"


def read_input(path: str, limit: int) -> bytes:
    """Read a file that a person wrote or named."""
    data = io.BytesIO()
    try:
        with open(path, "rb") as file:
            # In pieces, as one read reserves all that it is asked for. A pipe does not tell its size.
            size = os.fstat(file.fileno()).st_size
            while size <= limit and data.write(file.read(MIB)):
                size = data.tell()
    except OSError as error:
        raise BadInput(path, f"cannot be read: {error.strerror}") from None
    if size > limit:
        raise BadInput(path, f"is larger than the limit of {limit // MIB} MiB")
    return data.getvalue()


def decode_json(data: bytes | str, **hooks: Callable[..., object]) -> Any:
    with json_errors():
        return json.loads(data, **hooks)  # type: ignore[arg-type]


@contextlib.contextmanager
def json_errors() -> Iterator[None]:
    try:
        yield
    except json.JSONDecodeError as error:
        if not error.doc.strip():
            raise BadInput("", "is empty") from None
        raise BadInput(f"line {error.lineno}, column {error.colno}", f"not JSON: {error.msg}") from None
    except UnicodeDecodeError as error:
        raise BadInput(f"byte {error.start}", f"not {error.encoding} text; save it as UTF-8") from None
    except RecursionError:
        raise BadInput("", "is nested too deeply") from None
    except ValueError:
        raise BadInput("", "holds a number that is too long") from None


def read_bytes(path: str) -> bytes | None:
    """The content of a file that need not exist."""
    try:
        with open(path, "rb") as file:
            return file.read()
    except (FileNotFoundError, NotADirectoryError, ProcessLookupError):
        return None


def read_text(path: str) -> str:
    """What the kernel or another program says in a file; empty if it will not say."""
    try:
        with open(path, encoding="utf-8", errors="replace") as file:
            return file.read().strip()
    except OSError:
        return ""


def list_dir(path: str) -> list[str]:
    try:
        return os.listdir(path)
    except (FileNotFoundError, NotADirectoryError):
        return []


def create(path: str, flags: int, mode: int) -> int:
    """Opens a file, and makes it and its folder if need be."""
    try:
        return os.open(path, flags | os.O_CREAT, mode)
    except FileNotFoundError:
        os.makedirs(os.path.dirname(path), exist_ok=True)
        return os.open(path, flags | os.O_CREAT, mode)


def write_atomically(path: str, data: bytes, mode: int = 0o600) -> None:
    """Replace a file whole. Of several writers, the last wins."""
    with _draft_of(path) as draft, open(create(draft, os.O_WRONLY | os.O_EXCL, mode), "wb") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())


def write_link(path: str, text: str) -> None:
    """A short text as the target of a symbolic link: atomic, and it needs no free block."""
    os.makedirs(os.path.dirname(path), exist_ok=True)
    with _draft_of(path) as draft:
        os.symlink(text, draft)


@contextlib.contextmanager
def _draft_of(path: str) -> Iterator[str]:
    """A name of this thread's own, which becomes `path` at the end. Drafts of killed writers go first."""
    folder = os.path.dirname(path) or "."
    own = f"{_DRAFT}{os.getpid()}-{threading.get_ident()}"
    for name in list_dir(folder):
        if name == own or (name.startswith(_DRAFT) and _writer_is_gone(name)):
            # In a shared folder it may be another user's.
            with contextlib.suppress(OSError):
                os.unlink(f"{folder}/{name}")
    draft = f"{folder}/{own}"
    try:
        yield draft
        os.replace(draft, path)
    except OSError as error:
        with contextlib.suppress(OSError):
            os.unlink(draft)
        error.filename = path
        raise


def _writer_is_gone(draft: str) -> bool:
    try:
        os.kill(int(draft.removeprefix(_DRAFT).partition("-")[0]), 0)
    except (OSError, ValueError, OverflowError) as error:
        return isinstance(error, ProcessLookupError)
    return False


def touch(path: str) -> None:
    os.close(create(path, os.O_WRONLY, 0o600))
    os.utime(path)


def remove(path: str) -> None:
    with contextlib.suppress(FileNotFoundError):
        os.unlink(path)


def fingerprint(path: str) -> tuple[int, int, int] | None:
    """Differs after the file, or the folder's list of entries, has changed."""
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_ino, status.st_ctime_ns, status.st_size


def changed_within(path: str, seconds: float) -> bool:
    try:
        return abs(time.time() - os.stat(path).st_mtime) < seconds
    except OSError:
        return False


def take_lock(path: str, wait_s: float) -> int:
    """A descriptor that holds the lock, against other threads too, until it is closed."""
    descriptor = create(path, os.O_RDWR, 0o600)
    deadline = time.monotonic() + wait_s
    while not _try_lock(descriptor, fcntl.LOCK_EX):
        if time.monotonic() >= deadline:
            os.close(descriptor)
            raise LockBusy(f"another cpuburst process held {path} for over {wait_s:g} s")
        time.sleep(0.002)
    return descriptor


def is_locked(path: str) -> bool:
    try:
        with open(path, "rb") as file:
            return not _try_lock(file.fileno(), fcntl.LOCK_SH)
    except FileNotFoundError:
        return False


def _try_lock(descriptor: int, kind: int) -> bool:
    try:
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
