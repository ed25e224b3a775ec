"""Label selectors, as for `kubectl get -l`, as a manifest's `selector`, or as a plain map."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from ..base.errors import BadInput
from ..base.text import quoted
from .remarks import Remarks, below, placed_items
from .values import parse_word

_NAME = r"[A-Za-z0-9](?:[-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"
_KEY = rf"(?:[a-z0-9](?:[-a-z0-9.]{{0,251}}[a-z0-9])?/)?{_NAME}"
_INTEGER = r"-?[0-9]{1,18}"
_OPERATORS = {"In": "in", "NotIn": "notin", "Exists": "exists", "DoesNotExist": "!"}
_MANIFEST_KEYS = ("matchLabels", "matchExpressions")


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

    @property
    def needed_labels(self) -> list[tuple[str, str | None]]:
        """A pod must have one of these, if there are any. None is any value."""
        if self.operator == "in":
            return [(self.key, value) for value in self.values]
        return [] if self.operator in ("notin", "!") else [(self.key, None)]


def parse_selector(selector: object, place: str, remarks: Remarks) -> tuple[Requirement, ...]:
    if not isinstance(selector, (str, dict)):
        raise BadInput(
            place, f"must be a selector such as 'app=web,!canary' or a map, not {quoted(selector)}"
        )
    mistakes = len(remarks.mistakes)
    requirements: list[Requirement] = []
    if isinstance(selector, str):
        for term in _terms(selector, place) if selector.strip() else ():
            with remarks.caught():
                requirements.append(_parse_term(term.strip(), place))
    # With a string as its value, either key is an ordinary label.
    elif any(not isinstance(selector.get(key, ""), str) for key in _MANIFEST_KEYS):
        fields = remarks.fields(selector, place, _MANIFEST_KEYS)
        with remarks.caught():
            requirements += _from_map(fields.get("matchLabels"), f"{place}.matchLabels", remarks)
        requirements += _from_expressions(
            fields.get("matchExpressions"), f"{place}.matchExpressions", remarks
        )
    else:
        requirements += _from_map(selector, place, remarks)
    if not requirements and len(remarks.mistakes) == mistakes:
        raise BadInput(place, "is empty; leave it out, or write `match: all` to match everything")
    for cause in _contradictions(requirements):
        remarks.warn(place, cause)
    return tuple(requirements)


def _from_map(labels: object, place: str, remarks: Remarks) -> Iterator[Requirement]:
    if labels is not None and not isinstance(labels, dict):
        raise BadInput(place, f"must be a map of labels, not {quoted(labels)}")
    remarks.refuse_repeated_keys(labels, place)
    for key, value in (labels or {}).items():
        with remarks.caught():
            yield Requirement(_key(key, place), "in", _values(value, f"{place}.{key}", remarks))


def _from_expressions(expressions: object, place: str, remarks: Remarks) -> Iterator[Requirement]:
    for at, expression in [] if expressions is None else placed_items(expressions, place):
        with remarks.caught():
            yield _expression(remarks.fields(expression, at, ("key", "operator", "values")), at, remarks)


def _expression(fields: Mapping[str, Any], place: str, remarks: Remarks) -> Requirement:
    for name in ("key", "operator"):
        if name not in fields:
            raise BadInput(below(place, name), "is missing")
    key = _key(fields["key"], f"{place}.key")
    word = parse_word(fields["operator"], f"{place}.operator", list(_OPERATORS), "an operator")
    if word in ("In", "NotIn"):
        return Requirement(
            key, _OPERATORS[word], _values(fields.get("values", []), f"{place}.values", remarks)
        )
    if fields.get("values") not in (None, []):
        raise BadInput(f"{place}.values", f"must be left out with {word}")
    return Requirement(key, _OPERATORS[word])


def _values(written: object, place: str, remarks: Remarks) -> tuple[str, ...]:
    if written == []:
        raise BadInput(place, "is missing or empty; name at least one value")
    values = []
    for at, value in placed_items(written, place):
        with remarks.caught():
            if value is None:
                raise BadInput(at, 'has no value; give one, or "" for a label that is empty')
            if not isinstance(value, str):
                hint = "" if isinstance(value, (dict, list)) else "; put it in quotes"
                raise BadInput(at, f"a label value must be a string, not {quoted(value)}{hint}")
            values.append(_value(value, at))
    return tuple(values)


def _contradictions(requirements: Sequence[Requirement]) -> Iterator[str]:
    by_key: dict[str, list[Requirement]] = {}
    for requirement in requirements:
        by_key.setdefault(requirement.key, []).append(requirement)
    for key, group in by_key.items():
        if len(group) == 1 or any(
            all(each.holds(labels) for each in group) for labels in _trials(key, group)
        ):
            continue
        cause = f"matches nothing, as no pod's label {quoted(key)} can meet all of its terms"
        if all(each.operator == "in" for each in group):
            either = ",".join(dict.fromkeys(value for each in group for value in each.values))
            cause += f"; for any of these values, write {quoted(f'{key} in ({either})', 200)}"
        yield cause


def _trials(key: str, group: Sequence[Requirement]) -> Iterator[dict[str, str]]:
    """If any labels meet all of these requirements for one key, one of these does."""
    yield from ({}, {key: "a value that no term names"})
    for each in group:
        if each.operator == "in":
            yield from ({key: value} for value in each.values)
        elif each.operator in ("<", ">"):
            # Padded, so that no `!=` term names it.
            yield {key: f"{int(each.values[0]) + (1 if each.operator == '>' else -1):018}"}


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
        hint = (
            "; labels take no globs, use `key in (a,b)`"
            if "*" in value
            else "; write several values as a list"
            if "," in value
            else ""
        )
        raise BadInput(place, f"{quoted(value)} is not a valid label value{hint}")
    return value
