"""Mistakes and warnings, gathered while a policy is read."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from ..util.errors import BadInput
from ..util.text import printable, quoted
from .peer_keys import peer_hint
from .values import suggestion

# Aliases can repeat one mistake a hundred thousand times, and each costs a search for its line.
MOST_DIAGNOSTICS = 200
_MOST_UNKNOWN_KEYS = 10


class Diagnostic(NamedTuple):
    place: str
    cause: str
    # The name that was written for the rule that it is about.
    rule: str | None = None

    def __str__(self) -> str:
        return str(self.as_error())

    def as_error(self) -> BadInput:
        return BadInput(self.place, self.cause + (f" (rule {printable(self.rule)})" if self.rule else ""))


class JsonObject(dict[str, Any]):
    """Remembers repeated keys until the parser, which knows the place, gets here."""

    def __init__(self, pairs: list[tuple[str, Any]]) -> None:
        super().__init__()
        self.repeated: list[str] = []
        for key, value in pairs:
            if key in self:
                self.repeated.append(key)
            self[key] = value


class Diagnostics:
    def __init__(self, *, strict: bool, raises: bool) -> None:
        """`raises` ends the reading at the first mistake."""
        self._strict, self._raises = strict, raises
        self.mistakes: list[Diagnostic] = []
        self.warnings: list[Diagnostic] = []
        self.rule: str | None = None

    def refuse(self, place: str, cause: str) -> None:
        if self._raises:
            raise BadInput(place, cause) from None
        self._add(self.mistakes, place, cause)

    def refuse_if_strict(self, place: str, cause: str) -> None:
        """For what an earlier release accepted, so that a node may still hold it."""
        (self.refuse if self._strict else self.warn)(place, cause)

    def warn(self, place: str, cause: str) -> None:
        self._add(self.warnings, place, cause)

    def _add(self, found: list[Diagnostic], place: str, cause: str) -> None:
        if len(found) < MOST_DIAGNOSTICS:
            found.append(Diagnostic(place, cause, self.rule))
        elif len(found) == MOST_DIAGNOSTICS:
            found.append(Diagnostic(place, f"{cause}; any more like it are not listed", self.rule))

    @contextlib.contextmanager
    def caught(self) -> Iterator[None]:
        """A mistake ends the block, and the reading goes on after it."""
        try:
            yield
        except BadInput as error:
            self.refuse(error.place, error.cause)

    def fields(self, value: object, place: str, known: Sequence[str]) -> dict[str, Any]:
        if not isinstance(value, dict):
            raise BadInput(place, f"must be a map of {', '.join(known)}, not {quoted(value)}")
        self.refuse_repeated_keys(value, place)
        unknown = [key for key in value if key not in known]
        if len(unknown) > _MOST_UNKNOWN_KEYS:
            cause = f"unknown key, as are {len(unknown) - 1:,} more; expected one of {', '.join(known)}"
            self.refuse(below(place, unknown[0]), cause)
        elif len(self.mistakes) <= MOST_DIAGNOSTICS:
            for key in unknown:
                self.refuse(
                    below(place, key), f"unknown key; {peer_hint(str(key)) or suggestion(str(key), known)}"
                )
        return value

    def refuse_repeated_keys(self, value: object, place: str) -> None:
        for key in value.repeated if isinstance(value, JsonObject) else ():
            self.refuse(below(place, key), "duplicate key; keep one of the two")

    def strings(self, value: object, place: str) -> Iterator[tuple[str, str]]:
        """Each item with its place. One string stands for a list of one."""
        if value is None or value == []:
            self.refuse(place, "is empty; name at least one, or leave the key out")
            return
        for at, item in placed_items(value, place):
            if not isinstance(item, str):
                hint = "; put it in quotes" if isinstance(item, (int, float)) else ""
                self.refuse(at, f"must be a string, not {quoted(item)}{hint}")
            elif not item.strip():
                self.refuse(at, "is empty")
            else:
                yield at, item.strip()


def placed_items(value: object, place: str) -> list[tuple[str, Any]]:
    if not isinstance(value, list):
        return [(place, value)]
    return [(f"{place}[{index}]", item) for index, item in enumerate(value)]


def below(place: str, key: object) -> str:
    name = quoted(str(key))[1:-1]
    return f"{place}.{name}" if place else name
