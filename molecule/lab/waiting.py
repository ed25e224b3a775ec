"""Waiting on conditions."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")


class WaitTimeout(AssertionError):
    """A condition did not come true in time."""


def wait_for(
    condition: Callable[[], T],
    timeout: float = 60,
    *,
    until: Callable[[T], object] = bool,
    what: str = "a condition",
    interval: float = 0.3,
) -> T:
    """Call `condition` until its value satisfies `until`, and return that value.

    An AssertionError from `condition` means "not yet". A timeout reports the last thing seen.
    """
    deadline = time.monotonic() + timeout
    while True:
        try:
            value = condition()
        except AssertionError as error:
            last_seen = str(error)
        else:
            if until(value):
                return value
            last_seen = repr(value)
        if time.monotonic() >= deadline:
            raise WaitTimeout(f"waited {timeout:g} s for {what}; last seen: {last_seen}")
        time.sleep(interval)
