"""Turns a policy document into a Policy, or says where and why it is wrong."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Callable, NamedTuple

from ..base.errors import BadInput
from ..base.files import MIB, decode_json
from ..base.text import quoted
from . import values
from .globs import CONTAINER, NAMESPACE, POD, Globs, parse_globs
from .lint import policy_warnings
from .matching import Match
from .pods import QOS_CLASSES
from .remarks import JsonObject, Remark, Remarks, below, placed_items
from .schema import AnnotationScope, NamespaceCap, Policy, Rule, Rules, Terms
from .selector import parse_selector

MAX_POLICY_BYTES = MIB
MAX_RULES = 1_000

# For each key, the field that it sets and the reader of its value.
_Readers = Mapping[str, tuple[str, Callable[[object, str], object]]]
_RULE_TERMS: _Readers = {
    "burst": ("burst", values.parse_burst),
    "max_quota": ("max_quota", values.parse_quota),
    "quota_budget": ("budget_s", values.parse_budget),
    "lend_by": ("lend_by", values.parse_lend_by),
    "priority": ("priority", values.parse_priority),
    "startup_quota": ("startup_quota", values.parse_quota),
    "startup_time": ("startup_s", values.parse_startup_time),
}
_ANNOTATION_CAPS: _Readers = {
    "max_burst": ("burst", values.parse_burst),
    "max_quota": ("max_quota", values.parse_quota),
    "max_startup_quota": ("startup_quota", values.parse_quota),
}
_NODE_SHARES: _Readers = {
    "node_threshold": ("threshold", values.parse_node_share),
    "node_ceiling": ("ceiling", values.parse_node_share),
}
_POLICY_KEYS = ("version", "rules", "exclude_namespaces", "annotations", *_NODE_SHARES, "namespace_caps")
_NAME_KINDS = {"namespaces": NAMESPACE, "pods": POD, "containers": CONTAINER}
_MATCH_KEYS = (*_NAME_KINDS, "labels", "qos")


class Checked(NamedTuple):
    # None if there are mistakes.
    policy: Policy | None
    mistakes: list[Remark]
    warnings: list[Remark]


def check_policy(document: object) -> Checked:
    """The controller's check, with every mistake at once."""
    return _to_the_end(lambda: document, strict=True)


def check_policy_file(data: bytes) -> Checked:
    """A node's check, with every mistake at once. What a release has accepted is at most a warning."""
    return _to_the_end(lambda: decode_policy(data), strict=False)


def _to_the_end(read: Callable[[], object], *, strict: bool) -> Checked:
    remarks, policy = Remarks(strict=strict, raises=False), None
    with remarks.caught():
        policy = _policy(read(), remarks)
    return Checked(None if remarks.mistakes else policy, remarks.mistakes, remarks.warnings)


def parse_policy(document: object) -> Policy:
    """The controller's check, which raises the first mistake."""
    return _up_to_the_first_mistake(document, strict=True)


def load_policy(data: bytes) -> Policy:
    """A node's check of its file, which raises the first mistake."""
    return _up_to_the_first_mistake(decode_policy(data), strict=False)


def _up_to_the_first_mistake(document: object, *, strict: bool) -> Policy:
    remarks = Remarks(strict=strict, raises=True)
    try:
        return _policy(document, remarks)
    except BadInput as error:
        raise Remark(error.place, error.cause, remarks.rule).as_error() from None


def decode_policy(data: bytes) -> object:
    refuse_oversize(data)
    return decode_json(data, object_pairs_hook=JsonObject)


def refuse_oversize(data: bytes) -> None:
    if len(data) > MAX_POLICY_BYTES:
        raise BadInput("", f"is larger than the limit of {MAX_POLICY_BYTES // MIB} MiB")


def _policy(document: object, remarks: Remarks) -> Policy:
    """After a mistake, what this returns is of no use."""
    if isinstance(document, dict) and "burst_policy" in document:
        raise BadInput("burst_policy", "is the variable's name; the policy is what stands below it")
    fields = remarks.fields(document, "", _POLICY_KEYS)
    version = fields.get("version", 1)
    if isinstance(version, bool) or version not in (1, "1"):
        raise BadInput("version", f"{quoted(version)} is unknown to this release, which reads version 1")
    if "rules" not in fields and "annotations" not in fields:
        remarks.refuse("rules", "is missing; write `rules: []` to give no burst")

    rules, scope, caps = Rules(), None, []
    with remarks.caught():
        rules = _rules(fields.get("rules", []), remarks)
    excluded = fields.get("exclude_namespaces", ["kube-system"])
    exclusions = (
        Globs([]) if excluded == [] else parse_globs(excluded, "exclude_namespaces", NAMESPACE, remarks)
    )
    with remarks.caught():
        scope = _annotation_scope(fields["annotations"], remarks) if "annotations" in fields else None
    shares = _read(fields, "", _NODE_SHARES, remarks)
    with remarks.caught():
        caps = _namespace_caps(fields.get("namespace_caps", []), remarks)

    threshold = shares.get("threshold", 50)
    policy = Policy(
        rules, exclusions, scope, threshold, shares.get("ceiling", max(90, threshold)), tuple(caps)
    )
    if not remarks.mistakes:
        remarks.warnings += policy_warnings(policy, fields)
    return policy._replace(warnings=tuple(map(str, remarks.warnings)))


def _read(fields: Mapping[str, object], place: str, readers: _Readers, remarks: Remarks) -> dict[str, Any]:
    found = {}
    for key, (field, reader) in readers.items():
        if key in fields:
            with remarks.caught():
                found[field] = reader(fields[key], below(place, key))
    return found


def _rules(items: object, remarks: Remarks) -> Rules:
    if not isinstance(items, list):
        raise BadInput("rules", f"must be a list, not {quoted(items)}; write `rules: []` to give no burst")
    if len(items) > MAX_RULES:
        raise BadInput("rules", f"has {len(items):,} rules; the limit is {MAX_RULES:,}")
    rules: list[Rule] = []
    places: dict[str, str] = {}
    for place, item in placed_items(items, "rules"):
        with remarks.caught():
            rules.append(rule := _rule(item, place, remarks))
            if places.setdefault(rule.name, place) != place:
                raise BadInput(
                    f"{place}.name", f"{quoted(rule.name)} is already the name of {places[rule.name]}"
                )
        remarks.rule = None
    return Rules(rules)


def _rule(item: object, place: str, remarks: Remarks) -> Rule:
    if isinstance(item, dict) and "name" in item:
        name = item["name"]
        if isinstance(name, str) and name.strip() and len(name) <= 253:
            remarks.rule = name.strip()
        else:
            remarks.refuse(f"{place}.name", f"must be text of 1 to 253 characters, not {quoted(name)}")
    fields, match = remarks.fields(item, place, ("name", "match", *_RULE_TERMS)), Match()
    with remarks.caught():
        match = _match(fields.get("match"), f"{place}.match", remarks)
    return Rule(remarks.rule or place, match, Terms(**_read(fields, place, _RULE_TERMS, remarks)))


def _match(value: object, place: str, remarks: Remarks) -> Match:
    if isinstance(value, str) and value.strip().lower() == "all":
        return Match()
    if not value or not isinstance(value, dict):
        found = f"is {quoted(value)}" if value else "is missing or empty"
        raise BadInput(place, f"{found}; give a map of {', '.join(_MATCH_KEYS)}, or write `match: all`")
    for key in ("matchLabels", "matchExpressions"):
        if key in value:
            raise BadInput(f"{place}.{key}", f"belongs one level down, as in `labels: {{{key}: ...}}`")
    fields = remarks.fields(value, place, _MATCH_KEYS)
    parts: dict[str, Any] = {
        key: parse_globs(fields[key], f"{place}.{key}", kind, remarks)
        for key, kind in _NAME_KINDS.items()
        if key in fields
    }
    if "labels" in fields:
        with remarks.caught():
            parts["labels"] = parse_selector(fields["labels"], f"{place}.labels", remarks)
    classes = []
    for at, name in remarks.strings(fields["qos"], f"{place}.qos") if "qos" in fields else ():
        with remarks.caught():
            classes.append(values.parse_word(name, at, QOS_CLASSES, "a QoS class"))
    return Match(**parts, qos=tuple(classes))


def _annotation_scope(value: object, remarks: Remarks) -> AnnotationScope:
    fields = remarks.fields(value, "annotations", ("namespaces", *_ANNOTATION_CAPS))
    return AnnotationScope(
        _namespaces(fields, "annotations", "who may use annotations", remarks),
        Terms(**_read(fields, "annotations", _ANNOTATION_CAPS, remarks)),
    )


def _namespace_caps(items: object, remarks: Remarks) -> list[NamespaceCap]:
    if not isinstance(items, list):
        example = "{namespaces: shop, cpus: 2}"
        raise BadInput("namespace_caps", f"must be a list of maps like {example}, not {quoted(items)}")
    caps = []
    for place, item in placed_items(items, "namespace_caps"):
        with remarks.caught():
            fields = remarks.fields(item, place, ("namespaces", "cpus"))
            namespaces = _namespaces(fields, place, "whom the cap is for", remarks)
            if "cpus" not in fields:
                raise BadInput(f"{place}.cpus", "is missing; give the CPUs that each namespace may borrow")
            caps.append(
                NamespaceCap(namespaces, values.parse_millicores(fields["cpus"], f"{place}.cpus") / 1000)
            )
    return caps


def _namespaces(fields: Mapping[str, object], place: str, purpose: str, remarks: Remarks) -> Globs:
    if "namespaces" not in fields:
        remarks.refuse(f"{place}.namespaces", f"is missing; name {purpose}, or write '*'")
    return parse_globs(fields.get("namespaces", "*"), f"{place}.namespaces", NAMESPACE, remarks)
