"""Failures that end in a message and an exit code, never in a traceback."""

from __future__ import annotations


class CpuburstError(Exception):
    """We could not do what was asked."""

    exit_code = 1


class BadInput(CpuburstError):
    """Something a person wrote is wrong."""

    exit_code = 2

    def __init__(self, place: str, cause: str) -> None:
        super().__init__(f"{place}: {cause}" if place else cause)
        self.place = place
        self.cause = cause


class RuntimeUnavailable(CpuburstError):
    """The container runtime gave no usable answer."""


class CallRefused(RuntimeUnavailable):
    """The runtime is there, but answered one call with an error."""


class WireError(RuntimeUnavailable):
    """A peer sent bytes that break its protocol or our limits."""


class LockBusy(CpuburstError):
    """Another writer held the lock for longer than we may wait."""
