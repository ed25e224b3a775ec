"""The record under /run: what each pod was granted, and what we wrote to which cgroup.

It holds all that is needed to repair, make room for a resize or undo without the runtime or a policy.
"""

from __future__ import annotations

import contextlib
import fcntl
import json
import os
import threading
import time
from collections.abc import Iterator
from typing import Any, TypedDict, cast

from ..errors import CpuburstError, LockBusy
from ..files import read_bytes, write_atomically
from ..paths import NodePaths

FORMAT = 1


class Grant(TypedDict):
    name: str
    cgroups: list[str]
    limit_us: int
    period_us: int
    burst_percent: float
    burst_time_us: int | None
    max_quota_percent: float
    budget_s: float | None


class Entry(TypedDict, total=False):
    """Values are listed before they are written, so a list holds two of them in the middle of a change."""

    original_burst: int
    bursts: list[int]
    base_quota: int
    quotas: list[int]
    # A quota that may be there only because we got in the way of a resize.
    doubtful_quota: int


class PodRecord(TypedDict):
    name: str
    cgroup: str | None
    may_have_overhead: bool
    generation: int
    running: list[str]  # Names of the containers that a pass last saw, granted or not.
    grants: dict[str, Grant]  # By container id.
    lent_us: dict[str, int]  # By container id: quota on top of the limit.
    cgroups: dict[str, Entry]
    allocation: str  # Kubelet's last allocation, to notice a new one.
    resizing_until: float  # On the monotonic clock.
    failures: dict[str, str]  # By cgroup.


class Record(TypedDict):
    version: int
    generation: int
    pods: dict[str, PodRecord]  # By pod UID.
    limits: dict[str, int]  # By container id, to save a runtime call each.
    logged: list[str]  # Warnings that the journal already has.


def new_pod_record(name: str) -> PodRecord:
    return PodRecord(
        name=name,
        cgroup=None,
        may_have_overhead=False,
        generation=0,
        running=[],
        grants={},
        lent_us={},
        cgroups={},
        allocation="",
        resizing_until=0,
        failures={},
    )


def mark_changed(record: Record, pod: PodRecord) -> None:
    """Tells passes that observed earlier to keep their hands off this pod."""
    record["generation"] += 1
    pod["generation"] = record["generation"]


def _has_fields(value: Any, kind: type) -> bool:
    return isinstance(value, dict) and value.keys() >= kind.__annotations__.keys()


def _parse(data: bytes | None) -> Record | None:
    """None if the record is lost."""
    try:
        document = json.loads(data or b"")
        if document["version"] > FORMAT:
            raise CpuburstError(
                f"the record has format {document['version']}, of a newer release than this one"
            )
        if _has_fields(document, Record) and all(
            _has_fields(p, PodRecord) for p in document["pods"].values()
        ):
            return cast(Record, document)
    except (ValueError, LookupError, TypeError, AttributeError):
        pass
    return None


def _parse_or_start(data: bytes | None) -> Record:
    return _parse(data) or Record(version=FORMAT, generation=0, pods={}, limits={}, logged=[])


class Transaction:
    """A record that may be changed. Without the lock it can never be saved."""

    def __init__(self, record: Record, path: str | None = None, on_disk: bytes | None = None) -> None:
        self.record = record
        self.on_disk = on_disk
        self.error = None if path else "the lock is held by another writer"
        self._path = path

    def save(self) -> bool:
        if self._path is None:
            return False
        data = json.dumps(self.record, separators=(",", ":")).encode()
        try:
            if data != self.on_disk:
                write_atomically(self._path, data)
        except OSError as error:
            self.error = f"{self._path} cannot be written: {error.strerror}"
            return False
        self.on_disk, self.error = data, None
        return True


class RecordStore:
    def __init__(self, paths: NodePaths) -> None:
        self._paths = paths
        self._threads = threading.Lock()
        self._last: Transaction | None = None

    def is_lost(self) -> bool:
        return _parse(read_bytes(self._paths.record)) is None

    def peek(self) -> Record:
        """A private copy, read without the lock."""
        return _parse_or_start(read_bytes(self._paths.record))

    @contextlib.contextmanager
    def locked(self, wait_s: float) -> Iterator[Transaction]:
        with self._lock(wait_s):
            data, last, self._last = read_bytes(self._paths.record), self._last, None
            # A process that outlives the file still knows what it wrote.
            record = last.record if last and data in (None, last.on_disk) else _parse_or_start(data)
            transaction = Transaction(record, self._paths.record, data)
            yield transaction
            if transaction.save():
                self._last = transaction

    @contextlib.contextmanager
    def locked_or_not(self, wait_s: float) -> Iterator[Transaction]:
        """For taking back and making room, which must not depend on the lock."""
        with contextlib.ExitStack() as stack:
            try:
                transaction = stack.enter_context(self.locked(wait_s))
            except (LockBusy, OSError):
                last = self._last
                transaction = Transaction(
                    _parse_or_start(read_bytes(self._paths.record) or (last.on_disk if last else None))
                )
            yield transaction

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
    os.makedirs(os.path.dirname(path), exist_ok=True)
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
    while True:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            if time.monotonic() >= deadline:
                os.close(descriptor)
                return None
            time.sleep(0.002)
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
