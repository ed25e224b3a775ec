"""How two policies differ in meaning. That also counts where no pod is there to feel it yet."""

from __future__ import annotations

import itertools
import json
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from ...module_utils.cpuburst.policy.matching import Globs
from ...module_utils.cpuburst.policy.parse import load_policy
from ...module_utils.cpuburst.policy.schema import Policy, Rule
from ...module_utils.cpuburst.util.errors import BadInput
from .cluster import offer, summary

Document = Mapping[str, Any]


class Edit(NamedTuple):
    code: str
    rule: str | None
    text: str


def edits(old: Document, new: Document) -> Iterator[Edit]:
    yield from (Edit("setting", None, text) for text in _differences(old, new, "rules", _settings))
    old_rules, new_rules = _loaded(old).rules, _loaded(new).rules

    def meaning(rule: Rule) -> object:
        # A key that does nothing for the rule's own quotas still governs what annotations switch on.
        terms = rule.terms if "annotations" in new else tuple(offer(rule.terms).items())
        return _selection(rule), terms

    def meaning_of_written(rule: Document) -> object:
        return meaning(_loaded({"rules": [rule]}).rules[0])

    # A rule without a name is called by its place, so it is known again by what it says.
    old_keys, new_keys = (
        [rule.name if not rule.name.endswith("]") else meaning(rule) for rule in rules]
        for rules in (old_rules, new_rules)
    )
    earlier = _pairs(old_keys, new_keys, {})
    earlier = _pairs([rule.name for rule in old_rules], [rule.name for rule in new_rules], earlier)
    for index, rule in enumerate(new_rules):
        if index not in earlier:
            match = _shown(new["rules"][index]["match"])
            yield Edit("rule_added", rule.name, f"is new, with match {match}, {summary(rule.terms)}")
        elif texts := list(
            _differences(old["rules"][earlier[index]], new["rules"][index], "name", meaning_of_written)
        ):
            yield Edit("rule_changed", rule.name, "; ".join(texts))
    for index in sorted(set(range(len(old_rules))).difference(earlier.values())):
        yield Edit(
            "rule_removed", old_rules[index].name, f"is gone, and had {summary(old_rules[index].terms)}"
        )
    for first, second in itertools.combinations(sorted(earlier), 2):
        one, other = new_rules[first], new_rules[second]
        if earlier[first] > earlier[second] and one.terms != other.terms and _may_overlap(one, other):
            yield Edit("rules_reordered", one.name, f"now comes before {other.name}")
            break


def _pairs(old: list[Any], new: list[Any], known: Mapping[int, int]) -> dict[int, int]:
    """Adds the index in `old` of each further item of `new` that has one."""
    taken, pairs = set(known.values()), dict(known)
    free: dict[object, list[int]] = {}
    for index, key in enumerate(old):
        if index not in taken:
            free.setdefault(key, []).append(index)
    for index, key in enumerate(new):
        if index not in pairs and free.get(key):
            pairs[index] = free[key].pop(0)
    return pairs


def _loaded(document: Document) -> Policy:
    return load_policy(json.dumps(document).encode())


def _settings(document: Document) -> object:
    return _loaded({**document, "rules": []})._replace(warnings=())


def _selection(rule: Rule) -> object:
    match = rule.match
    names = tuple(globs or Globs(["*"]) for globs in (match.namespaces, match.pods, match.containers))
    labels = frozenset((each.key, each.operator, frozenset(each.values)) for each in match.labels)
    return names, labels, frozenset(match.qos)


def _may_overlap(one: Rule, other: Rule) -> bool:
    pairs = zip(*((rule.match.namespaces, rule.match.pods, rule.match.containers) for rule in (one, other)))
    return not any(a and b and (a.shuns(b) or b.shuns(a)) for a, b in pairs)


def _differences(
    old: Document, new: Document, apart_from: str, meaning: Callable[[Document], object]
) -> Iterator[str]:
    def matters(key: str, base: Document, other: Document) -> bool:
        mixed = {name: value for name, value in {**base, key: other.get(key)}.items() if value is not None}
        try:
            return meaning(mixed) != meaning(base)
        except BadInput:
            return True

    for key in {**old, **new}:
        is_rewritten = key != apart_from and old.get(key) != new.get(key)
        if is_rewritten and (matters(key, old, new) or matters(key, new, old)):
            yield f"{key} was {_shown(old.get(key))}, and is {_shown(new.get(key))}"


def _shown(value: object) -> str:
    if value is None:
        return "not set"
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
