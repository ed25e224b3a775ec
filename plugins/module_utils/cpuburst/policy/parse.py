"""Turns a policy document into a Policy, or says where and why it is wrong."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any, Callable, NamedTuple

from ..util.errors import BadInput
from ..util.files import MIB, decode_json
from ..util.text import printable, quoted
from . import values
from .diagnostics import Diagnostic, Diagnostics, JsonObject, below, placed_items
from .matching import NAMESPACE, Globs, Match, parse_globs, parse_match
from .schema import (
    DEFAULT_NODE_CEILING_PERCENT,
    DEFAULT_SUSTAINED_CEILING_PERCENT,
    AnnotationGrant,
    AnnotationScope,
    LendingPolicy,
    NamespaceCap,
    Policy,
    Rule,
    Rules,
    Terms,
)

MAX_POLICY_BYTES = MIB
MAX_RULES = 1_000

# For each key, the field that it sets and the reader of its value.
_Readers = Mapping[str, tuple[str, Callable[[object, str], object]]]
_RULE_TERMS: _Readers = {
    "burst": ("burst", values.parse_burst),
    "max_quota": ("max_quota", values.parse_quota),
    "startup_quota": ("startup_quota", values.parse_quota),
}
_RULE_LENDING: _Readers = {
    "quota_budget": ("budget_s", values.parse_budget),
    "lend_by": ("lend_by", values.parse_lend_by),
    "priority": ("priority", values.parse_priority),
    "startup_time": ("startup_s", values.parse_startup_time),
}
_ANNOTATION_CAPS: _Readers = {
    "max_burst": ("burst", values.parse_burst),
    "max_quota": ("max_quota", values.parse_quota),
    "max_startup_quota": ("startup_quota", values.parse_quota),
}
_ANNOTATION_GRANT: _Readers = {
    "max_priority": ("priority", values.parse_priority),
    "max_startup_time": ("startup_s", values.parse_startup_time),
}
_NODE_SHARES: _Readers = {
    "node_threshold": ("threshold", values.parse_node_share),
    "node_ceiling": ("ceiling", values.parse_node_share),
    "sustained_ceiling": ("sustained_ceiling", values.parse_node_share),
}
_POLICY_KEYS = ("version", "rules", "exclude_namespaces", "annotations", *_NODE_SHARES, "namespace_caps")
_ALL_EXCLUDED = "has no effect, as it names only what is in exclude_namespaces, by default kube-system"


class Checked(NamedTuple):
    # None if there are mistakes.
    policy: Policy | None
    mistakes: list[Diagnostic]
    warnings: list[Diagnostic]


def check_policy(document: object) -> Checked:
    """The controller's check, with every mistake at once."""
    return _to_the_end(lambda: document, strict=True)


def check_policy_file(data: bytes) -> Checked:
    """A node's check, with every mistake at once. What a release has accepted is at most a warning."""
    return _to_the_end(lambda: decode_policy(data), strict=False)


def _to_the_end(read: Callable[[], object], *, strict: bool) -> Checked:
    diagnostics, policy = Diagnostics(strict=strict, raises=False), None
    with diagnostics.caught():
        policy = _policy(read(), diagnostics)
    return Checked(None if diagnostics.mistakes else policy, diagnostics.mistakes, diagnostics.warnings)


def parse_policy(document: object) -> Policy:
    """The controller's check, which raises the first mistake."""
    return _up_to_the_first_mistake(document, strict=True)


def load_policy(data: bytes) -> Policy:
    """A node's check of its file, which raises the first mistake."""
    return _up_to_the_first_mistake(decode_policy(data), strict=False)


def _up_to_the_first_mistake(document: object, *, strict: bool) -> Policy:
    diagnostics = Diagnostics(strict=strict, raises=True)
    try:
        return _policy(document, diagnostics)
    except BadInput as error:
        raise Diagnostic(error.place, error.cause, diagnostics.rule).as_error() from None


def decode_policy(data: bytes) -> object:
    refuse_oversize(data)
    return decode_json(data, object_pairs_hook=JsonObject)


def refuse_oversize(data: bytes) -> None:
    if len(data) > MAX_POLICY_BYTES:
        raise BadInput("", f"is larger than the limit of {MAX_POLICY_BYTES // MIB} MiB")


def _policy(document: object, diagnostics: Diagnostics) -> Policy:
    """After a mistake, what this returns is of no use."""
    if isinstance(document, dict) and "burst_policy" in document:
        raise BadInput("burst_policy", "is the variable's name; the policy is what stands below it")
    fields = diagnostics.fields(document, "", _POLICY_KEYS)
    version = fields.get("version", 1)
    if isinstance(version, bool) or version not in (1, "1"):
        raise BadInput("version", f"{quoted(version)} is unknown to this release, which reads version 1")
    if "rules" not in fields and "annotations" not in fields:
        diagnostics.refuse("rules", "is missing; write `rules: []` to give no burst")

    rules, scope, caps = Rules(), None, []
    with diagnostics.caught():
        rules = _rules(fields.get("rules", []), diagnostics)
    excluded = fields.get("exclude_namespaces", ["kube-system"])
    exclusions = (
        Globs([]) if excluded == [] else parse_globs(excluded, "exclude_namespaces", NAMESPACE, diagnostics)
    )
    with diagnostics.caught():
        scope = _annotation_scope(fields["annotations"], diagnostics) if "annotations" in fields else None
    shares = _read(fields, "", _NODE_SHARES, diagnostics)
    with diagnostics.caught():
        caps = _namespace_caps(fields.get("namespace_caps", []), diagnostics)

    threshold = shares.get("threshold")
    ceiling = shares.get("ceiling", max(DEFAULT_NODE_CEILING_PERCENT, threshold or 0))
    sustained = shares.get("sustained_ceiling", ceiling if threshold else DEFAULT_SUSTAINED_CEILING_PERCENT)
    policy = Policy(rules, exclusions, scope, threshold, ceiling, min(sustained, ceiling), tuple(caps))
    if not diagnostics.mistakes:
        diagnostics.warnings += _warnings(policy, fields)
    return policy._replace(warnings=tuple(map(str, diagnostics.warnings)))


def _read(
    fields: Mapping[str, object], place: str, readers: _Readers, diagnostics: Diagnostics
) -> dict[str, Any]:
    found = {}
    for key, (field, reader) in readers.items():
        if key in fields:
            with diagnostics.caught():
                found[field] = reader(fields[key], below(place, key))
    return found


def _rules(items: object, diagnostics: Diagnostics) -> Rules:
    if not isinstance(items, list):
        raise BadInput("rules", f"must be a list, not {quoted(items)}; write `rules: []` to give no burst")
    if len(items) > MAX_RULES:
        raise BadInput("rules", f"has {len(items):,} rules; the limit is {MAX_RULES:,}")
    rules: list[Rule] = []
    places: dict[str, str] = {}
    for place, item in placed_items(items, "rules"):
        with diagnostics.caught():
            rules.append(rule := _rule(item, place, diagnostics))
            if places.setdefault(rule.name, place) != place:
                raise BadInput(
                    f"{place}.name", f"{quoted(rule.name)} is already the name of {places[rule.name]}"
                )
        diagnostics.rule = None
    return Rules(rules)


def _rule(item: object, place: str, diagnostics: Diagnostics) -> Rule:
    if isinstance(item, dict) and "name" in item:
        name = item["name"]
        if isinstance(name, str) and name.strip() and len(name) <= 253:
            # The name goes into metrics, logs and pages, and all of them take it from here.
            diagnostics.rule = printable(name.strip())
            if not name.strip().isprintable():
                diagnostics.warn(
                    f"{place}.name", "has characters that cannot be shown, so they are spelled out"
                )
        else:
            diagnostics.refuse(f"{place}.name", f"must be text of 1 to 253 characters, not {quoted(name)}")
    fields, match = diagnostics.fields(item, place, ("name", "match", *_RULE_TERMS, *_RULE_LENDING)), Match()
    with diagnostics.caught():
        match = parse_match(fields.get("match"), f"{place}.match", diagnostics)
    amounts = _read(fields, place, _RULE_TERMS, diagnostics)
    lending = LendingPolicy(**_read(fields, place, _RULE_LENDING, diagnostics))
    return Rule(diagnostics.rule or place, match, Terms(**amounts, lending=lending))


def _annotation_scope(value: object, diagnostics: Diagnostics) -> AnnotationScope:
    fields = diagnostics.fields(value, "annotations", ("namespaces", *_ANNOTATION_CAPS, "grants"))
    return AnnotationScope(
        _namespaces(fields, "annotations", "who may use annotations", diagnostics),
        Terms(**_read(fields, "annotations", _ANNOTATION_CAPS, diagnostics)),
        tuple(_annotation_grants(fields.get("grants", []), diagnostics)),
    )


def _annotation_grants(items: object, diagnostics: Diagnostics) -> Iterator[AnnotationGrant]:
    if not isinstance(items, list):
        example = "{namespaces: shop, max_priority: low}"
        raise BadInput("annotations.grants", f"must be a list of maps like {example}, not {quoted(items)}")
    for place, item in placed_items(items, "annotations.grants"):
        fields = diagnostics.fields(item, place, ("namespaces", *_ANNOTATION_GRANT))
        namespaces = _namespaces(fields, place, "whom the grant is for", diagnostics)
        yield AnnotationGrant(namespaces, **_read(fields, place, _ANNOTATION_GRANT, diagnostics))


def _namespace_caps(items: object, diagnostics: Diagnostics) -> list[NamespaceCap]:
    if not isinstance(items, list):
        example = "{namespaces: shop, cpus: 2}"
        raise BadInput("namespace_caps", f"must be a list of maps like {example}, not {quoted(items)}")
    caps = []
    for place, item in placed_items(items, "namespace_caps"):
        with diagnostics.caught():
            fields = diagnostics.fields(item, place, ("namespaces", "cpus"))
            namespaces = _namespaces(fields, place, "whom the cap is for", diagnostics)
            if "cpus" not in fields:
                raise BadInput(f"{place}.cpus", "is missing; give the CPUs that each namespace may borrow")
            caps.append(
                NamespaceCap(namespaces, values.parse_millicores(fields["cpus"], f"{place}.cpus") / 1000)
            )
    return caps


def _namespaces(fields: Mapping[str, object], place: str, purpose: str, diagnostics: Diagnostics) -> Globs:
    if "namespaces" not in fields:
        diagnostics.refuse(f"{place}.namespaces", f"is missing; name {purpose}, or write '*'")
    return parse_globs(fields.get("namespaces", "*"), f"{place}.namespaces", NAMESPACE, diagnostics)


def _warnings(policy: Policy, written: Mapping[str, Any]) -> Iterator[Diagnostic]:
    """What is valid, but has no effect or not the one that was meant."""
    for index, (rule, keys) in enumerate(zip(policy.rules, written.get("rules", []))):
        name = rule.name if "name" in keys else None
        for key, needed in _idle_keys(policy, rule):
            if key in keys:
                yield Diagnostic(f"rules[{index}].{key}", f"has no effect without a {needed} over 100%", name)
        if policy.exclude_namespaces.covers(rule.match.namespaces):
            yield Diagnostic(f"rules[{index}].match.namespaces", _ALL_EXCLUDED, name)
    if policy.annotations and policy.exclude_namespaces.covers(policy.annotations.namespaces):
        yield Diagnostic("annotations.namespaces", _ALL_EXCLUDED)
    for index, rule in enumerate(policy.rules[:-1]):
        if rule.match == Match():
            name = rule.name if "name" in written["rules"][index] else None
            yield Diagnostic(
                f"rules[{index}].match", "matches everything, so the rules after it never apply", name
            )
            break
    if "kube-system" not in policy.exclude_namespaces:
        yield Diagnostic("exclude_namespaces", "replaces the default, so kube-system is no longer excluded")
    for key in ("node_ceiling", "sustained_ceiling", "namespace_caps"):
        if written.get(key) and not policy.scales:
            yield Diagnostic(key, "has no effect without a max_quota or startup_quota over 100%")
    for index, cap in enumerate(policy.namespace_caps[:-1]):
        if "*" in cap.namespaces.patterns:
            yield Diagnostic(
                f"namespace_caps[{index}]", "matches every namespace, so the caps after it never apply"
            )
    for key in ("node_threshold", "sustained_ceiling"):
        if key in written and policy.node_ceiling_percent < values.parse_node_share(written[key], key):
            yield Diagnostic(key, "has no effect, as node_ceiling is lower")


def _idle_keys(policy: Policy, rule: Rule) -> Iterator[tuple[str, str]]:
    """Each key that would do nothing in this rule, with what it needs."""
    offers = [rule.terms]
    # A rule's keys also govern what annotations switch on, unless it is final.
    if policy.annotations and not rule.terms.burst.is_zero:
        offers.append(policy.annotations.caps)
    if not any(terms.max_quota.lends for terms in offers):
        yield "lend_by", "max_quota"
        if rule.terms.lending.budget_s:
            yield "quota_budget", "max_quota"
    if not any(terms.startup_quota.lends for terms in offers):
        yield "startup_time", "startup_quota"
    if not any(terms.lends for terms in offers):
        yield "priority", "max_quota or startup_quota"
