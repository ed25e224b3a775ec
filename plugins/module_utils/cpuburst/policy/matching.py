"""A rule's `match`: globs for names, a label selector and QoS classes. What it selects, then its parser."""

from __future__ import annotations

import fnmatch
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from ..util.errors import BadInput
from ..util.text import quoted
from .diagnostics import Diagnostics, below, placed_items
from .pods import QOS_CLASSES, Pod
from .values import parse_word


class NameKind(NamedTuple):
    noun: str
    longest: int
    has_dots: bool


NAMESPACE = NameKind("namespace", 63, has_dots=False)
CONTAINER = NameKind("container", 63, has_dots=False)
POD = NameKind("pod", 253, has_dots=True)
_NAME_KINDS = {"namespaces": NAMESPACE, "pods": POD, "containers": CONTAINER}
_MATCH_KEYS = (*_NAME_KINDS, "labels", "qos")

_TOKEN = r"[-a-z0-9.*?]|\[!?[-a-z0-9.]+\]"
_ALPHABET = "abcdefghijklmnopqrstuvwxyz0123456789-."
# What may follow what in a name, where "a" is any letter or digit. A name starts as if after a dot.
_FOLLOWERS = {".": "a", "a": "a-.", "-": "a-"}

_NAME = r"[A-Za-z0-9](?:[-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"
_KEY = rf"(?:[a-z0-9](?:[-a-z0-9.]{{0,251}}[a-z0-9])?/)?{_NAME}"
_INTEGER = r"-?[0-9]{1,18}"
_OPERATORS = {"In": "in", "NotIn": "notin", "Exists": "exists", "DoesNotExist": "!"}
_MANIFEST_KEYS = ("matchLabels", "matchExpressions")


class Globs:
    """Compiles only real patterns, and only when asked: a policy can hold thousands of names."""

    def __init__(self, patterns: Sequence[str]) -> None:
        self.patterns = tuple(patterns)
        self._names = frozenset(patterns)
        self._wild = [pattern for pattern in patterns if _is_wild(pattern)]
        self._regex: re.Pattern[str] | None = None

    def __contains__(self, name: str) -> bool:
        if self._wild and self._regex is None:
            self._regex = re.compile("|".join(map(fnmatch.translate, self._wild)))
        return name in self._names or bool(self._regex and self._regex.match(name))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Globs) and self._names == other._names

    def __hash__(self) -> int:
        return hash(self._names)

    def covers(self, other: Globs | None) -> bool:
        """True only if these match every name that the others match. None stands for every name."""
        stars = Globs([each for each in self._wild if "?" not in each and "[" not in each])
        # Only a star is sure to take whatever a wildcard stands for.
        return all(
            each in self._names or re.sub(r"\[.*?\]", "?", each) in stars if _is_wild(each) else each in self
            for each in (other.patterns if other else ["*"])
        )

    def shuns(self, other: Globs) -> bool:
        """True only if these match no name that the others match."""
        return not other._wild and not any(name in self for name in other.patterns)


def _is_wild(pattern: str) -> bool:
    return "*" in pattern or "?" in pattern or "[" in pattern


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


class Match(NamedTuple):
    """A key that is None, or empty, matches everything."""

    namespaces: Globs | None = None
    pods: Globs | None = None
    containers: Globs | None = None
    labels: tuple[Requirement, ...] = ()
    qos: tuple[str, ...] = ()

    @property
    def exact_labels(self) -> frozenset[tuple[str, str]]:
        """A pod that lacks one of these is not selected."""
        exact = (each for each in self.labels if each.operator == "in" and len(each.values) == 1)
        return frozenset((each.key, each.values[0]) for each in exact)

    def selects_namespace(self, name: str) -> bool:
        return self.namespaces is None or name in self.namespaces

    def selects_pod(self, pod: Pod) -> bool:
        return (
            self.selects_namespace(pod.namespace)
            and (self.pods is None or pod.name in self.pods)
            # The class comes from the cgroup. Without one we match, and report the missing cgroup.
            and (not self.qos or pod.qos is None or pod.qos in self.qos)
            and all(requirement.holds(pod.labels) for requirement in self.labels)
        )

    def selects_container(self, name: str) -> bool:
        return self.containers is None or name in self.containers


def parse_match(value: object, place: str, diagnostics: Diagnostics) -> Match:
    if isinstance(value, str) and value.strip().lower() == "all":
        return Match()
    if not value or not isinstance(value, dict):
        found = f"is {quoted(value)}" if value else "is missing or empty"
        raise BadInput(place, f"{found}; give a map of {', '.join(_MATCH_KEYS)}, or write `match: all`")
    for key in ("matchLabels", "matchExpressions"):
        if key in value:
            raise BadInput(f"{place}.{key}", f"belongs one level down, as in `labels: {{{key}: ...}}`")
    fields = diagnostics.fields(value, place, _MATCH_KEYS)
    parts: dict[str, Any] = {
        key: parse_globs(fields[key], f"{place}.{key}", kind, diagnostics)
        for key, kind in _NAME_KINDS.items()
        if key in fields
    }
    if "labels" in fields:
        with diagnostics.caught():
            parts["labels"] = _parse_selector(fields["labels"], f"{place}.labels", diagnostics)
    classes = []
    for at, name in diagnostics.strings(fields["qos"], f"{place}.qos") if "qos" in fields else ():
        with diagnostics.caught():
            classes.append(parse_word(name, at, QOS_CLASSES, "a QoS class"))
    return Match(**parts, qos=tuple(classes))


def parse_globs(value: object, place: str, kind: NameKind, diagnostics: Diagnostics) -> Globs:
    """A pattern that no name can match would do nothing, silently."""
    patterns = []
    for at, pattern in diagnostics.strings(value, place):
        if not _is_glob(pattern):
            diagnostics.refuse(at, f"{quoted(pattern)} can match no Kubernetes name; {_hint(pattern, kind)}")
            continue
        patterns.append(pattern)
        if not _can_match(pattern, kind):
            cause = f"{quoted(pattern)} can match no {kind.noun}'s name; {_hint(pattern, kind)}"
            diagnostics.refuse_if_strict(at, cause)
        elif pattern == "all":
            diagnostics.warn(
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


def _parse_selector(selector: object, place: str, diagnostics: Diagnostics) -> tuple[Requirement, ...]:
    """As for `kubectl get -l`, as a manifest's `selector`, or as a plain map."""
    if not isinstance(selector, (str, dict)):
        raise BadInput(
            place, f"must be a selector such as 'app=web,!canary' or a map, not {quoted(selector)}"
        )
    mistakes = len(diagnostics.mistakes)
    requirements: list[Requirement] = []
    if isinstance(selector, str):
        for term in _terms(selector, place) if selector.strip() else ():
            with diagnostics.caught():
                requirements.append(_parse_term(term.strip(), place))
    # With a string as its value, either key is an ordinary label.
    elif any(not isinstance(selector.get(key, ""), str) for key in _MANIFEST_KEYS):
        fields = diagnostics.fields(selector, place, _MANIFEST_KEYS)
        with diagnostics.caught():
            requirements += _from_map(fields.get("matchLabels"), f"{place}.matchLabels", diagnostics)
        requirements += _from_expressions(
            fields.get("matchExpressions"), f"{place}.matchExpressions", diagnostics
        )
    else:
        requirements += _from_map(selector, place, diagnostics)
    if not requirements and len(diagnostics.mistakes) == mistakes:
        raise BadInput(place, "is empty; leave it out, or write `match: all` to match everything")
    for cause in _contradictions(requirements):
        diagnostics.warn(place, cause)
    return tuple(requirements)


def _from_map(labels: object, place: str, diagnostics: Diagnostics) -> Iterator[Requirement]:
    if labels is not None and not isinstance(labels, dict):
        raise BadInput(place, f"must be a map of labels, not {quoted(labels)}")
    diagnostics.refuse_repeated_keys(labels, place)
    for key, value in (labels or {}).items():
        with diagnostics.caught():
            yield Requirement(_key(key, place), "in", _values(value, f"{place}.{key}", diagnostics))


def _from_expressions(expressions: object, place: str, diagnostics: Diagnostics) -> Iterator[Requirement]:
    for at, expression in [] if expressions is None else placed_items(expressions, place):
        with diagnostics.caught():
            yield _expression(
                diagnostics.fields(expression, at, ("key", "operator", "values")), at, diagnostics
            )


def _expression(fields: Mapping[str, Any], place: str, diagnostics: Diagnostics) -> Requirement:
    for name in ("key", "operator"):
        if name not in fields:
            raise BadInput(below(place, name), "is missing")
    key = _key(fields["key"], f"{place}.key")
    word = parse_word(fields["operator"], f"{place}.operator", list(_OPERATORS), "an operator")
    if word in ("In", "NotIn"):
        return Requirement(
            key, _OPERATORS[word], _values(fields.get("values", []), f"{place}.values", diagnostics)
        )
    if fields.get("values") not in (None, []):
        raise BadInput(f"{place}.values", f"must be left out with {word}")
    return Requirement(key, _OPERATORS[word])


def _values(written: object, place: str, diagnostics: Diagnostics) -> tuple[str, ...]:
    if written == []:
        raise BadInput(place, "is missing or empty; name at least one value")
    values = []
    for at, value in placed_items(written, place):
        with diagnostics.caught():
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
