"""Lets one thread's short, urgent work go before the others' long loops.

Python runs one thread at a time, and a thread loses its turn at every system call. Beside a busy thread,
each of the dozens of calls in an answer to the runtime would wait out that thread's time slice.
"""

from __future__ import annotations

import contextlib
import time
from collections.abc import Iterable, Iterator
from threading import get_ident
from typing import TypeVar

T = TypeVar("T")

# Work that takes longer is waiting for something, and must not hold up the rest.
_LONGEST_S = 0.05

# By thread: when its claim lapses.
_claims: dict[int, float] = {}


@contextlib.contextmanager
def right_of_way() -> Iterator[None]:
    if get_ident() in _claims:
        yield
        return
    _claims[get_ident()] = time.monotonic() + _LONGEST_S
    try:
        yield
    finally:
        del _claims[get_ident()]


def giving_way(items: Iterable[T]) -> Iterator[T]:
    for item in items:
        while _claims and get_ident() not in _claims and time.monotonic() < max([0, *_claims.values()]):
            time.sleep(0.001)
        yield item
