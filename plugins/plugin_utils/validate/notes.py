"""Mistakes and warnings about an inventory, each with the place where a person can mend it."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, Union

from ...module_utils.cpuburst.policy.diagnostics import Diagnostic
from ...module_utils.cpuburst.util.text import printable


class Source(NamedTuple):
    """Ansible knows no file for a value from the command line, and no line for one from JSON."""

    file: str | None = None
    line: int | None = None

    def __str__(self) -> str:
        return f"{self.file}:{self.line}" if self.file and self.line else self.file or ""


# Takes a place such as `burst_policy.rules[1].match`.
Locate = Callable[[str], Source]
# Of a part of a document: a list's items, or for each of a map's keys as text, the key itself and its value.
Children = Union[list[Any], dict[str, tuple[Any, Any]], None]


class Note(NamedTuple):
    code: str
    place: str
    cause: str
    source: Source = Source()
    rule: str | None = None

    def __str__(self) -> str:
        parts = (str(self.source), self.rule and f"rule {self.rule}", self.place, self.cause)
        return printable(": ".join(filter(None, parts)))

    def row(self) -> dict[str, Any]:
        where = self.source._asdict() | {"rule": self.rule, "place": self.place}
        return {"code": self.code, **where, "cause": self.cause, "message": str(self)}


def short_path(path: str) -> str:
    """From the working directory, as a pull request names it, if the file is below that."""
    relative = os.path.relpath(path)
    return os.path.normpath(path) if relative.startswith(os.pardir) else relative


def source_within(
    part: object, place: str, source_of: Callable[[Any], Source | None], children: Callable[[Any], Children]
) -> Source:
    """Follows a place into a document for as far as that goes, and takes the last source on the way."""
    found = source_of(part)
    while step := _first_step(children(part), place):
        marked, part, place = step
        found = source_of(marked) or source_of(part) or found
    return found or Source()


def _first_step(children: Children, place: str) -> tuple[object, object, str] | None:
    """What stands first on the step's line, what the step leads to, and the rest of the place."""
    if isinstance(children, list) and (item := re.match(r"\[(\d+)\]", place)):
        index = int(item[1])
        return (children[index], children[index], place[item.end() :]) if index < len(children) else None
    if not isinstance(children, dict):
        return None
    # A key can have dots, as those of labels do.
    place = place.removeprefix(".")
    keys = [key for key in children if f"{place}.".startswith((f"{key}.", f"{key}["))]
    return (*children[key], place[len(key) :]) if (key := max(keys, key=len, default="")) else None


def placed(code: str, diagnostics: Iterable[Diagnostic], locate: Locate) -> list[Note]:
    return [Note(code, each.place, each.cause, locate(each.place), each.rule) for each in diagnostics]
