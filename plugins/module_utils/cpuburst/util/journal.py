"""Log lines, on standard error and in the journal."""

from __future__ import annotations

import contextlib
import logging
import os
import socket

from .text import printable

_REPEAT_AFTER_S = 300
_SYSLOG_PRIORITY = {logging.INFO: 5, logging.WARNING: 4, logging.ERROR: 3}


class _Formatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        # Under a unit the priority goes first. Lines are "notice" so that LogLevelMax can hide systemd's own.
        prefix = f"<{_SYSLOG_PRIORITY[record.levelno]}>" if _is_under_unit() else "cpuburst: "
        return prefix + printable(super().format(record))


class _WithoutRepeats(logging.Filter):
    """The agent meets a lasting fault several times a second."""

    def __init__(self) -> None:
        super().__init__()
        self._logged: dict[str, float] = {}

    def filter(self, record: logging.LogRecord) -> bool:
        if record.levelno < logging.WARNING:
            return True
        recent = {text: at for text, at in self._logged.items() if record.created - at < _REPEAT_AFTER_S}
        is_new = record.getMessage() not in recent
        self._logged = {record.getMessage(): record.created, **recent}
        return is_new


class _ToJournal(logging.Handler):
    def __init__(self, socket_path: str) -> None:
        super().__init__()
        self._socket_path = socket_path

    def emit(self, record: logging.LogRecord) -> None:
        entry = f"SYSLOG_IDENTIFIER=cpuburst\nPRIORITY={_SYSLOG_PRIORITY[record.levelno]}\n"
        entry += f"MESSAGE={printable(record.getMessage())}\n"
        # An undo must not wait for journald.
        with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as link:
            link.sendto(entry.encode(), socket.MSG_DONTWAIT, self._socket_path)


def copy_to_journal(socket_path: str) -> None:
    """For commands that change the node. Under a unit, standard error leads there already."""
    if not _is_under_unit():
        log = logging.getLogger("cpuburst")
        log.addHandler(_ToJournal(socket_path))
        log.setLevel(logging.INFO)


def _is_under_unit() -> bool:
    stream = os.fstat(2)
    return os.environ.get("JOURNAL_STREAM") == f"{stream.st_dev}:{stream.st_ino}"


def start_logging() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter())
    handler.addFilter(_WithoutRepeats())
    log = logging.getLogger("cpuburst")
    log.handlers = [handler]
    log.setLevel(logging.INFO)
