"""Patterns for the names of namespaces, pods and containers, and whether any such name can match one."""

from __future__ import annotations

import fnmatch
import re
from collections.abc import Sequence
from typing import NamedTuple

from ..base.text import quoted
from .remarks import Remarks


class Globs:
    """Compiles only real patterns, and only when asked: a policy can hold thousands of names."""

    def __init__(self, patterns: Sequence[str]) -> None:
        self.patterns = tuple(patterns)
        self._names = frozenset(patterns)
        self._wild = [pattern for pattern in patterns if "*" in pattern or "?" in pattern or "[" in pattern]
        self._regex: re.Pattern[str] | None = None

    def __contains__(self, name: str) -> bool:
        if self._wild and self._regex is None:
            self._regex = re.compile("|".join(map(fnmatch.translate, self._wild)))
        return name in self._names or bool(self._regex and self._regex.match(name))


class NameKind(NamedTuple):
    noun: str
    longest: int
    has_dots: bool


NAMESPACE = NameKind("namespace", 63, has_dots=False)
CONTAINER = NameKind("container", 63, has_dots=False)
POD = NameKind("pod", 253, has_dots=True)

_TOKEN = r"[-a-z0-9.*?]|\[!?[-a-z0-9.]+\]"
_ALPHABET = "abcdefghijklmnopqrstuvwxyz0123456789-."
# What may follow what in a name, where "a" is any letter or digit. A name starts as if after a dot.
_FOLLOWERS = {".": "a", "a": "a-.", "-": "a-"}


def parse_globs(value: object, place: str, kind: NameKind, remarks: Remarks) -> Globs:
    """A pattern that no name can match would do nothing, silently."""
    patterns = []
    for at, pattern in remarks.strings(value, place):
        if not _is_glob(pattern):
            remarks.refuse(at, f"{quoted(pattern)} can match no Kubernetes name; {_hint(pattern, kind)}")
            continue
        patterns.append(pattern)
        if not _can_match(pattern, kind):
            cause = f"{quoted(pattern)} can match no {kind.noun}'s name; {_hint(pattern, kind)}"
            remarks.refuse_if_strict(at, cause)
        elif pattern == "all":
            remarks.warn(
                at, f"'all' matches only a {kind.noun} of that name; write \"*\" for every {kind.noun}"
            )
    return Globs(patterns)


def _is_glob(pattern: str) -> bool:
    return bool(re.fullmatch(f"(?:{_TOKEN}){{1,253}}", pattern)) and not _runs_backwards(pattern)


def _runs_backwards(pattern: str) -> bool:
    classes = re.findall(r"\[[^\[\]]*\]", pattern)
    return any(first > last for each in classes for first, last in re.findall(r"([^\[!])-([^\]])", each))


def _can_match(pattern: str, kind: NameKind) -> bool:
    if len(pattern) <= kind.longest and re.fullmatch(r"[a-z0-9*][-a-z0-9*]*(?<!-)", pattern):
        return True  # Nearly all are this plain, and every pass on a node reads them.
    # For each character that a name can end in so far, the length of the shortest such name.
    shortest = {".": 0}
    for token in re.findall(_TOKEN, pattern):
        allowed = {char if char in "-." else "a" for char in fnmatch.filter(_ALPHABET, token)}
        longer = {char: length for char, length in shortest.items() if token == "*"}
        # Two characters lead from any one to any other, so a star need never stand for more.
        for _step in range(2 if token == "*" else 1):
            for last, length in list((longer if token == "*" else shortest).items()):
                for char in allowed.intersection(_FOLLOWERS[last]):
                    if char != "." or kind.has_dots:
                        longer[char] = min(length + 1, longer.get(char, length + 1))
        shortest = longer
    return shortest.get("a", kind.longest + 1) <= kind.longest


def _hint(pattern: str, kind: NameKind) -> str:
    if re.search(r"[,|\s]", pattern):
        return "write several names as a list"
    from_regex = re.sub(r"^\^|\$$|\\(?=[-.])", "", re.sub(r"\.[*+]", "*", pattern))
    meant = from_regex.lower()
    if meant != pattern and _is_glob(meant) and _can_match(meant, kind):
        return (
            "this is a glob, not a regular expression: " * (from_regex != pattern)
            + f"did you mean {quoted(meant)}?"
        )
    if _runs_backwards(pattern):
        return "it has a range that runs backwards"
    marks = "'-' and '.'" if kind.has_dots else "'-'"
    return (
        f"a name has up to {kind.longest} of a-z, 0-9, {marks}, and starts and ends with a letter or digit; "
        "the wildcards are *, ? and [abc]"
    )
