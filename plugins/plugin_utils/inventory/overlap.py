"""Whether two globs can mean the same namespace."""

from __future__ import annotations

import fnmatch
import functools
import re
import string
from collections import deque

_ALPHABET = frozenset(string.ascii_lowercase + string.digits + "-")


def is_glob(pattern: str) -> bool:
    return any(mark in pattern for mark in "*?[")


def common_name(first: str, second: str) -> str | None:
    """A shortest name that both match, found by walking through the two side by side."""
    left, right = _steps(first), _steps(second)
    # Each entry: how many steps of either glob are done, and the name so far.
    queue, seen = deque([(0, 0, "")]), set()
    while queue:
        i, j, name = queue.popleft()
        # A name neither starts nor ends with a hyphen.
        state = (i, j, name == "", name.endswith("-"))
        if state in seen:
            continue
        seen.add(state)
        if i == len(left) and j == len(right) and name and not name.endswith("-"):
            return name
        (ours, we_repeat), (theirs, they_repeat) = _at(left, i), _at(right, j)
        if we_repeat:
            queue.appendleft((i + 1, j, name))
        if they_repeat:
            queue.appendleft((i, j + 1, name))
        if shared := (ours & theirs) - ({"-"} if name == "" else set()):
            queue.append((i + (not we_repeat), j + (not they_repeat), name + max(shared)))
    return None


def _at(steps: tuple[tuple[frozenset[str], bool], ...], index: int) -> tuple[frozenset[str], bool]:
    return steps[index] if index < len(steps) else (frozenset(), False)


@functools.cache
def _steps(pattern: str) -> tuple[tuple[frozenset[str], bool], ...]:
    """For each part of the glob, the characters that it takes, and whether it takes any number of them."""
    return tuple(
        (frozenset(fnmatch.filter(_ALPHABET, part)), part == "*")
        for part in re.findall(r"\[.*?\]|.", pattern)
    )
