"""Log lines on standard error, which systemd hands to the journal."""

from __future__ import annotations

import logging
import os

from .text import printable

_REPEAT_AFTER_S = 300
_SYSLOG_PRIORITY = {logging.INFO: 5, logging.WARNING: 4, logging.ERROR: 3}


class _Formatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        # Under a unit the priority goes first. Lines are "notice" so that LogLevelMax can hide systemd's own.
        prefix = f"<{_SYSLOG_PRIORITY[record.levelno]}>" if "JOURNAL_STREAM" in os.environ else "cpuburst: "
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


def start_logging() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter())
    handler.addFilter(_WithoutRepeats())
    log = logging.getLogger("cpuburst")
    log.handlers = [handler]
    log.setLevel(logging.INFO)
