"""Turns a policy document into a Policy, or says where and why it is wrong."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import Any

from ..base.errors import BadInput
from ..base.files import MIB, decode_json
from ..base.text import quoted
from .pods import QOS_CLASSES
from .schema import AnnotationScope, Globs, Match, NamespaceCap, Policy, Rule, Terms
from .selector import parse_selector
from .values import (
    parse_budget,
    parse_burst,
    parse_lend_by,
    parse_millicores,
    parse_percent,
    parse_priority,
    parse_quota,
    parse_startup_time,
    parse_word,
    suggestion,
)

MAX_POLICY_BYTES = MIB
MAX_RULES = 1_000

_POLICY_KEYS = (
    "version",
    "rules",
    "exclude_namespaces",
    "annotations",
    "node_threshold",
    "node_ceiling",
    "namespace_caps",
)
_RULE_KEYS = (
    "name",
    "match",
    "burst",
    "max_quota",
    "quota_budget",
    "lend_by",
    "priority",
    "startup_quota",
    "startup_time",
)
_MATCH_KEYS = ("namespaces", "pods", "containers", "labels", "qos")
_ANNOTATION_KEYS = ("namespaces", "max_burst", "max_quota", "max_startup_quota")


class _JsonObject(dict[str, Any]):
    """Remembers a repeated key until the parser, which knows the place, gets here."""

    repeated: str | None = None

    def __init__(self, pairs: list[tuple[str, Any]]) -> None:
        super().__init__()
        for key, value in pairs:
            if key in self:
                self.repeated = key
            self[key] = value


def load_policy(data: bytes) -> Policy:
    if len(data) > MAX_POLICY_BYTES:
        raise BadInput("", f"is larger than the limit of {MAX_POLICY_BYTES // MIB} MiB")
    return parse_policy(decode_json(data, object_pairs_hook=_JsonObject))


def parse_policy(document: object) -> Policy:
    if isinstance(document, dict) and "burst_policy" in document:
        raise BadInput("burst_policy", "is the variable's name; the policy is what stands below it")
    fields = _fields(document, "", _POLICY_KEYS)
    version = fields.get("version", 1)
    if isinstance(version, bool) or version not in (1, "1"):
        raise BadInput("version", f"{quoted(version)} is unknown to this release, which reads version 1")
    if "rules" not in fields and "annotations" not in fields:
        raise BadInput("rules", "is missing; write `rules: []` to give no burst")

    rules = _rules(fields.get("rules", []))
    excluded = fields.get("exclude_namespaces", ["kube-system"])
    exclude_namespaces = Globs([]) if excluded == [] else _globs(excluded, "exclude_namespaces")
    threshold = parse_percent(fields.get("node_threshold", "50%"), "node_threshold", 1, 100, "50%")
    policy = Policy(
        rules,
        exclude_namespaces,
        _annotation_scope(fields["annotations"]) if "annotations" in fields else None,
        threshold,
        parse_percent(fields["node_ceiling"], "node_ceiling", 1, 100, "90%")
        if "node_ceiling" in fields
        else max(90, threshold),
        _namespace_caps(fields.get("namespace_caps", [])),
    )
    return policy._replace(warnings=tuple(_warnings(policy, fields)))


def _warnings(policy: Policy, fields: dict[str, Any]) -> Iterator[str]:
    for index, (rule, written) in enumerate(zip(policy.rules, fields.get("rules", []))):
        # A rule's keys also govern what annotations switch on, unless it is final.
        offers = [rule.terms]
        if policy.annotations and not rule.terms.burst.is_zero:
            offers.append(policy.annotations.caps)
        scales = any(terms.max_quota.lends for terms in offers)
        boosts = any(terms.startup_quota.lends for terms in offers)
        for key, has_effect, needed in (
            ("quota_budget", scales or not rule.terms.budget_s, "max_quota"),
            ("lend_by", scales, "max_quota"),
            ("startup_time", boosts, "startup_quota"),
            ("priority", scales or boosts, "max_quota or startup_quota"),
        ):
            if key in written and not has_effect:
                yield f"rules[{index}].{key}: has no effect without a {needed} over 100%"
    catch_all = next((index for index, rule in enumerate(policy.rules[:-1]) if rule.match == Match()), None)
    if catch_all is not None:
        yield f"rules[{catch_all}].match: matches everything, so the rules after it never apply"
    if "kube-system" not in policy.exclude_namespaces:
        yield "exclude_namespaces: replaces the default, so kube-system is no longer excluded"
    for key in ("node_ceiling", "namespace_caps"):
        if fields.get(key) and not policy.scales:
            yield f"{key}: has no effect without a max_quota or startup_quota over 100%"
    if "node_threshold" in fields and policy.node_ceiling_percent < policy.node_threshold_percent:
        yield "node_threshold: has no effect, as node_ceiling is lower"


def _namespace_caps(items: object) -> tuple[NamespaceCap, ...]:
    if not isinstance(items, list):
        raise BadInput(
            "namespace_caps",
            f"must be a list of maps like {{namespaces: shop, cpus: 2}}, not {quoted(items)}",
        )
    caps = []
    for index, item in enumerate(items):
        place = f"namespace_caps[{index}]"
        fields = _fields(item, place, ("namespaces", "cpus"))
        for key in ("namespaces", "cpus"):
            if key not in fields:
                raise BadInput(f"{place}.{key}", "is missing")
        namespaces = _globs(fields["namespaces"], f"{place}.namespaces")
        caps.append(NamespaceCap(namespaces, parse_millicores(fields["cpus"], f"{place}.cpus") / 1000))
    return tuple(caps)


def _rules(items: object) -> tuple[Rule, ...]:
    if not isinstance(items, list):
        raise BadInput("rules", f"must be a list, not {quoted(items)}; write `rules: []` to give no burst")
    if len(items) > MAX_RULES:
        raise BadInput("rules", f"has {len(items):,} rules; the limit is {MAX_RULES:,}")
    rules: list[Rule] = []
    places: dict[str, str] = {}
    for index, item in enumerate(items):
        place = f"rules[{index}]"
        rules.append(rule := _rule(item, place))
        if places.setdefault(rule.name, place) != place:
            raise BadInput(f"{place}.name", f"{quoted(rule.name)} is already the name of {places[rule.name]}")
    return tuple(rules)


def _rule(item: object, place: str) -> Rule:
    fields = _fields(item, place, _RULE_KEYS)
    name = fields.get("name", place)
    if not isinstance(name, str) or not name.strip() or len(name) > 253:
        raise BadInput(f"{place}.name", f"must be text of 1 to 253 characters, not {quoted(name)}")
    return Rule(
        name.strip(),
        _match(fields.get("match"), f"{place}.match"),
        Terms(
            parse_burst(fields.get("burst", "100%"), f"{place}.burst"),
            parse_quota(fields.get("max_quota", "100%"), f"{place}.max_quota"),
            parse_quota(fields.get("startup_quota", "100%"), f"{place}.startup_quota"),
            parse_budget(fields.get("quota_budget", "unlimited"), f"{place}.quota_budget"),
            parse_startup_time(fields.get("startup_time", "60s"), f"{place}.startup_time"),
            parse_lend_by(fields.get("lend_by", "raise"), f"{place}.lend_by"),
            parse_priority(fields.get("priority", "normal"), f"{place}.priority"),
        ),
    )


def _match(value: object, place: str) -> Match:
    if isinstance(value, str) and value.strip().lower() == "all":
        return Match()
    if not value or not isinstance(value, dict):
        found = f"is {quoted(value)}" if value else "is missing or empty"
        raise BadInput(place, f"{found}; give a map of {', '.join(_MATCH_KEYS)}, or write `match: all`")
    fields = _fields(value, place, _MATCH_KEYS)
    globs = {key: _globs(fields[key], f"{place}.{key}") for key in _MATCH_KEYS[:3] if key in fields}
    _refuse_repeated_key(fields.get("labels"), f"{place}.labels")
    return Match(
        globs.get("namespaces"),
        globs.get("pods"),
        globs.get("containers"),
        parse_selector(fields["labels"], f"{place}.labels") if "labels" in fields else (),
        _qos(fields["qos"], f"{place}.qos") if "qos" in fields else (),
    )


def _annotation_scope(value: object) -> AnnotationScope:
    fields = _fields(value, "annotations", _ANNOTATION_KEYS)
    if "namespaces" not in fields:
        raise BadInput("annotations.namespaces", "is missing; name who may use annotations, or write '*'")
    return AnnotationScope(
        _globs(fields["namespaces"], "annotations.namespaces"),
        Terms(
            parse_burst(fields.get("max_burst", "100%"), "annotations.max_burst"),
            parse_quota(fields.get("max_quota", "100%"), "annotations.max_quota"),
            parse_quota(fields.get("max_startup_quota", "100%"), "annotations.max_startup_quota"),
        ),
    )


def _globs(value: object, place: str) -> Globs:
    items = _strings(value, place)
    for item_place, pattern in items:
        # A pattern that no Kubernetes name can match would do nothing, silently.
        if not re.fullmatch(r"(?:[-a-z0-9.*?]|\[!?[-a-z0-9.]+\]){1,253}", pattern):
            if re.search(r"[,\s]", pattern):
                hint = "write several names as a list"
            elif pattern != pattern.lower():
                hint = f"did you mean {quoted(pattern.lower())}?"
            else:
                hint = "use a-z, 0-9, '-', '.' and the wildcards *, ? and [abc]"
            raise BadInput(item_place, f"{quoted(pattern)} can match no Kubernetes name; {hint}")
        if any(first > last for group in re.findall(r"\[.*?\]", pattern) for first, last in _ranges(group)):
            raise BadInput(item_place, f"{quoted(pattern)} has a range that runs backwards")
    return Globs([pattern for _place, pattern in items])


def _ranges(character_class: str) -> list[tuple[str, str]]:
    return re.findall(r"([^\[!])-([^\]])", character_class)


def _qos(value: object, place: str) -> tuple[str, ...]:
    return tuple(parse_word(name, at, QOS_CLASSES, "a QoS class") for at, name in _strings(value, place))


def _strings(value: object, place: str) -> list[tuple[str, str]]:
    """Each item with its place. One string stands for a list of one."""
    if value is None or value == []:
        raise BadInput(place, "is empty; name at least one, or leave the key out")
    items = (
        [(f"{place}[{n}]", item) for n, item in enumerate(value)]
        if isinstance(value, list)
        else [(place, value)]
    )
    for item_place, item in items:
        if not isinstance(item, str):
            hint = "; put it in quotes" if isinstance(item, (int, float)) else ""
            raise BadInput(item_place, f"must be a string, not {quoted(item)}{hint}")
        if not item.strip():
            raise BadInput(item_place, "is empty")
    return [(item_place, str(item).strip()) for item_place, item in items]


def _fields(value: object, place: str, known: Sequence[str]) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise BadInput(place, f"must be a map of {', '.join(known)}, not {quoted(value)}")
    _refuse_repeated_key(value, place)
    for key in value:
        if key not in known:
            raise BadInput(_below(place, key), f"unknown key; {suggestion(str(key), known)}")
    return value


def _refuse_repeated_key(value: object, place: str) -> None:
    if isinstance(value, _JsonObject) and value.repeated is not None:
        raise BadInput(_below(place, value.repeated), "duplicate key; keep one of the two")


def _below(place: str, key: object) -> str:
    name = quoted(str(key))[1:-1]
    return f"{place}.{name}" if place else name
