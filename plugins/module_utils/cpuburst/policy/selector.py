"""Label selectors, in the syntax of `kubectl get -l` or as a map."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import NamedTuple

from ..base.errors import BadInput
from ..base.text import quoted

_NAME = r"[A-Za-z0-9](?:[-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"
_KEY = rf"(?:[a-z0-9](?:[-a-z0-9.]{{0,251}}[a-z0-9])?/)?{_NAME}"
_INTEGER = r"-?[0-9]{1,18}"


class Requirement(NamedTuple):
    key: str
    operator: str  # in, notin, exists, !, < or >
    values: tuple[str, ...] = ()

    def holds(self, labels: Mapping[str, str]) -> bool:
        value = labels.get(self.key)
        if self.operator in ("in", "notin"):
            return (value in self.values) == (self.operator == "in")
        if self.operator in ("exists", "!"):
            return (value is not None) == (self.operator == "exists")
        if value is None or not re.fullmatch(_INTEGER, value):
            return False
        return int(value) > int(self.values[0]) if self.operator == ">" else int(value) < int(self.values[0])


def parse_selector(selector: object, place: str) -> tuple[Requirement, ...]:
    if not isinstance(selector, (str, dict)):
        raise BadInput(
            place, f"must be a selector such as 'app=web,!canary' or a map, not {quoted(selector)}"
        )
    if not (selector.strip() if isinstance(selector, str) else selector):
        raise BadInput(place, "is empty; leave it out, or write `match: all` to match everything")
    if isinstance(selector, str):
        return tuple(_parse_term(term.strip(), place) for term in _terms(selector, place))
    return tuple(_equality(key, value, place) for key, value in selector.items())


def _equality(key: object, value: object, place: str) -> Requirement:
    checked = _key(key, place)
    place = f"{place}.{checked}"
    if not isinstance(value, str):
        raise BadInput(place, f"a label value must be a string, not {quoted(value)}; put it in quotes")
    return Requirement(checked, "in", (_value(value, place),))


def _terms(selector: str, place: str) -> list[str]:
    terms, start, inside = [], 0, False
    for mark in re.finditer(r"[(),]", selector):
        if mark[0] != ",":
            if inside == (mark[0] == "("):
                raise BadInput(place, f"unexpected '{mark[0]}' at character {mark.end()}")
            inside = not inside
        elif not inside:
            terms.append(selector[start : mark.start()])
            start = mark.end()
    if inside:
        raise BadInput(place, "a '(' is never closed")
    return [*terms, selector[start:]]


def _parse_term(term: str, place: str) -> Requirement:
    if found := re.fullmatch(r"([^\s=!<>()]+)\s+(in|notin)\s*\((.*)\)", term, re.DOTALL):
        if not found[3].strip():
            raise BadInput(place, f"{quoted(term)} has an empty list")
        values = tuple(_value(value.strip(), place) for value in found[3].split(","))
        return Requirement(_key(found[1], place), found[2], values)
    if found := re.fullmatch(r"([^\s=!<>()]+)\s*(==?|!=|<|>)(.*)", term, re.DOTALL):
        key, operator, value = _key(found[1], place), found[2], found[3].strip()
        if operator not in ("<", ">"):
            return Requirement(key, "notin" if operator == "!=" else "in", (_value(value, place),))
        if not re.fullmatch(_INTEGER, value):
            raise BadInput(place, f"{quoted(term)} must compare with a whole number")
        return Requirement(key, operator, (value,))
    if found := re.fullmatch(r"(!?)\s*([^\s=!<>()]+)", term):
        return Requirement(_key(found[2], place), found[1] or "exists")
    raise BadInput(
        place, f"{quoted(term)} is not one of key=value, key!=value, key in (a,b), key notin (a,b), key, !key"
    )


def _key(key: object, place: str) -> str:
    if not isinstance(key, str) or not re.fullmatch(_KEY, key):
        raise BadInput(place, f"{quoted(key)} is not a valid label key")
    return key


def _value(value: str, place: str) -> str:
    if value and not re.fullmatch(_NAME, value):
        hint = "; labels take no globs, use `key in (a,b)`" if "*" in value else ""
        raise BadInput(place, f"{quoted(value)} is not a valid label value{hint}")
    return value
