"""Reads and saves the record, under the lock that all writers share."""

from __future__ import annotations

import contextlib
import fcntl
import os
import threading
import time
from collections.abc import Collection, Iterator

from ..base.errors import LockBusy
from ..base.files import create, read_bytes, write_atomically
from ..base.paths import NodePaths
from ..right_of_way import right_of_way
from .record import Record
from .record_text import EMPTY, RecordText, split_record


class Transaction:
    """Some pods of the record, or all, to be changed. Without the lock it can never be saved."""

    def __init__(
        self,
        text: RecordText,
        uids: Collection[str] | None,
        path: str | None = None,
        on_disk: bytes | None = None,
    ) -> None:
        self.text = text
        self.record = text.record(uids)
        self.error = None if path else "the lock is held by another writer"
        self._uids = set(text.pods if uids is None else uids)
        self._path = path
        self.on_disk = on_disk
        self._saved = text if on_disk else None

    def include(self, uids: Collection[str]) -> None:
        self.record["pods"] |= self.text.record(set(uids) - self._uids)["pods"]
        self._uids.update(uids)

    def save(self) -> bool:
        if self._path is None:
            return False
        self._uids.update(self.record["pods"])
        text = self.text.replacing(self._uids, self.record)
        if text != self._saved:
            data = text.data()
            try:
                write_atomically(self._path, data)
            except OSError as error:
                self.error = f"{self._path} cannot be written: {error.strerror}"
                return False
            self.on_disk = data
        self.text, self._saved, self.error = text, text, None
        return True


class RecordStore:
    def __init__(self, paths: NodePaths) -> None:
        self._paths = paths
        self._threads = threading.Lock()
        # A process that outlives the file still knows what it wrote.
        self._last_saved = EMPTY
        self._last_seen: tuple[bytes | None, RecordText | None] = (None, None)

    def split(self, data: bytes | None) -> RecordText | None:
        seen = self._last_seen
        if data != seen[0]:
            seen = self._last_seen = data, split_record(data)
        return seen[1]

    def is_lost(self) -> bool:
        text = self.split(read_bytes(self._paths.record))
        return text is None or len(text.record()["pods"]) < len(text.pods)

    def peek_text(self) -> RecordText:
        return self.split(read_bytes(self._paths.record)) or EMPTY

    def peek(self) -> Record:
        """A private copy, read without the lock."""
        return self.peek_text().record()

    @contextlib.contextmanager
    def locked(self, wait_s: float, uids: Collection[str] | None = None) -> Iterator[Transaction]:
        """Name the pods wherever they are known: the runtime may be waiting for this lock."""
        with self._lock(wait_s), right_of_way():
            text, on_disk = self._read()
            transaction = Transaction(text, uids, self._paths.record, on_disk)
            yield transaction
            if transaction.save():
                self._last_saved = transaction.text
                self._last_seen = transaction.on_disk, transaction.text

    @contextlib.contextmanager
    def locked_or_not(self, wait_s: float, uids: Collection[str] | None = None) -> Iterator[Transaction]:
        """For taking back and making room, which must not depend on the lock."""
        with contextlib.ExitStack() as stack:
            try:
                transaction = stack.enter_context(self.locked(wait_s, uids))
            except (LockBusy, OSError):
                transaction = Transaction(self._read()[0], uids)
            yield transaction

    def _read(self) -> tuple[RecordText, bytes | None]:
        """The record, and the file if that is what it holds."""
        data = read_bytes(self._paths.record)
        if data is None:
            return self._last_saved, None
        text = self.split(data)
        return (text, data) if text else (EMPTY, None)

    @contextlib.contextmanager
    def _lock(self, wait_s: float) -> Iterator[None]:
        deadline = time.monotonic() + wait_s
        with contextlib.ExitStack() as stack:
            if self._threads.acquire(timeout=wait_s):
                stack.callback(self._threads.release)
                descriptor = take_lock(self._paths.lock, deadline)
                if descriptor is not None:
                    stack.callback(os.close, descriptor)
                    yield
                    return
        raise LockBusy(f"another cpuburst process held {self._paths.lock} for over {wait_s:g} s")


def take_lock(path: str, deadline: float) -> int | None:
    """A descriptor that holds the lock until it is closed."""
    descriptor = create(path, os.O_RDWR, 0o600)
    # Most holders are done in a millisecond, and the runtime may be waiting for us.
    impatient_until = time.monotonic() + 0.02
    while True:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            if time.monotonic() >= deadline:
                os.close(descriptor)
                return None
            time.sleep(0.0003 if time.monotonic() < impatient_until else 0.005)
        else:
            return descriptor


def is_locked(path: str) -> bool:
    try:
        with open(path, "rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except FileNotFoundError:
        pass
    return False
