"""The `burst_policy` that follows from the advice, as YAML with the reasons in comments."""

from __future__ import annotations

import json
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import yaml

from ...module_utils.cpuburst.advise import wording
from ...module_utils.cpuburst.advise.limits import Sizing
from ...module_utils.cpuburst.policy.parse import MAX_POLICY_BYTES, MAX_RULES, parse_policy
from ...module_utils.cpuburst.policy.values import MAX_CPUS, UNLIMITED_PERCENT, Quota
from ...module_utils.cpuburst.util.errors import BadInput
from ...module_utils.cpuburst.util.text import printable
from ..policy_document import checked_policy
from .workloads import Workload

HOW_TO_USE = (
    "Paste burst_policy into group_vars/all.yml beside your inventory, or into a file in group_vars/all/ "
    "if you have that folder, and run cpuburst.node.site. "
    "If you have a burst_policy already, merge the rules into it."
)
_HEADER = (
    f"Written by cpuburst.node.advise, for what ran while it sampled. {HOW_TO_USE} "
    "As group_vars/burst_policy.yml it would reach no host, as Ansible takes that name for a group's."
)
_MOST_LISTED = 200


class Proposal(NamedTuple):
    text: str
    rules: int


def check_exclusions(namespaces: object, place: str) -> list[str]:
    try:
        parse_policy({"rules": [], "exclude_namespaces": namespaces})
    except BadInput as error:
        raise BadInput(place, error.cause) from None
    return [str(name) for name in (namespaces if isinstance(namespaces, list) else [namespaces])]


def title(workload: Workload) -> str:
    return "{namespace}/{kind}/{name}/{container}".format_map(workload)


def propose(
    workloads: Sequence[Workload], excluded: list[str], lending_keys: Mapping[str, Any], notes: Sequence[str]
) -> Proposal:
    """Also sets each workload's `rule`, or says in `no_rule` why it cannot have the one that it needs."""
    exclusions = parse_policy({"rules": [], "exclude_namespaces": excluded}).exclude_namespaces
    rules: list[str] = []
    room = MAX_POLICY_BYTES - 1000 - len(json.dumps([excluded, lending_keys], indent=4))
    for workload in workloads:
        workload["rule"] = workload["no_rule"] = None
        if not (
            workload["wants_burst"]
            or workload["startup_quota_percent"]
            or _lower_limit_needs_a_rule(workload)
        ):
            continue
        rule = _rule(workload, len(rules))
        # The node's file is indented JSON; this is a little more than the rule takes there.
        size = len(json.dumps(rule, indent=6))
        if workload["namespace"] in exclusions:
            workload["no_rule"] = "its namespace is excluded; see cpuburst_advise_exclude_namespaces"
        elif not _is_valid(rule):
            workload["no_rule"] = "its names or labels are not valid in Kubernetes"
        elif len(rules) == MAX_RULES or size > room:
            workload["no_rule"] = "the policy is full; cover such workloads with one rule for their namespace"
        else:
            room -= size
            workload["rule"] = rule["name"]
            rules.append(_comment(_reason(workload)) + _yaml([rule]))
        if workload["no_rule"]:
            # That limit would serve only with the rule.
            workload |= Sizing(workload["seen_s"])._asdict()

    body = _yaml({"version": 1}, flow=False) + _yaml({"exclude_namespaces": excluded})
    body += "".join(
        _yaml({key: value}, flow=None if isinstance(value, list) else False)
        for key, value in lending_keys.items()
    )
    body += "rules:\n" + textwrap.indent("".join(rules), "  ") if rules else "rules: []\n"
    preface = "#\n".join(map(_comment, (_HEADER, *notes)))
    # Without `---`, so that it can be pasted into another file whole.
    text = f"{preface}burst_policy:\n{textwrap.indent(body, '  ')}{_left_to_do(workloads)}"
    checked_policy(yaml.safe_load(text)["burst_policy"])
    return Proposal(text, len(rules))


def _rule(workload: Workload, index: int) -> dict[str, Any]:
    name = title(workload)
    rule = {"name": name if len(name) <= 253 else f"{name[:240]}~{index}", "match": workload["match"]}
    rule["burst"] = "100%"
    terms = {
        "max_quota": _quota(workload, "max_quota_percent"),
        "quota_budget": workload["quota_budget_s"] and f"{workload['quota_budget_s']:.12g}s",
        "lend_by": workload["lend_by"],
        "priority": workload["priority"],
        "startup_quota": _quota(workload, "startup_quota_percent"),
        "startup_time": workload["startup_s"] and f"{workload['startup_s']:g}s",
    }
    return rule | {key: value for key, value in terms.items() if value}


def _lower_limit_needs_a_rule(workload: Workload) -> bool:
    return bool(workload["can_lower_limit"] and workload["actual_burst_us"] is not None)


def _quota(workload: Workload, field: str) -> str | None:
    percent = workload[field]
    if not workload["can_lower_limit"] or (percent or 0) >= UNLIMITED_PERCENT:
        return percent and str(Quota(percent))
    # In CPUs, so that it does not shrink with the limit.
    millicores = max(
        round((percent or 0) * workload["limit_millicores"] / 100), workload["loan_millicores"] or 0
    )
    return f"{min(millicores, 1000 * MAX_CPUS)}m" if millicores else None


def _is_valid(rule: dict[str, Any]) -> bool:
    try:
        parse_policy({"rules": [rule]})
    except BadInput:
        return False
    return True


def _reason(workload: Workload) -> str:
    if workload["can_lower_limit"]:
        return f"For a lower limit: {wording.why(workload)}."
    if workload["verdict"] == "fine":
        return f"Kept: {wording.why(workload) if workload['wants_burst'] else 'it has a start-up boost'}."
    if workload["verdict"] == "startup":
        return f"For its start: {wording.why(workload)}."
    return f"Throttled in {workload['throttled_share']:.1%} of periods: {wording.why(workload)}."


def _left_to_do(workloads: Sequence[Workload]) -> str:
    sections = {
        "No rule can fix these; change their manifests:": [
            f"{title(each)}: {wording.action(each)}" for each in workloads if each["verdict"] == "limit"
        ],
        "Once this policy is in force, lower these limits, and any request that is above the new limit:": [
            f"{title(each)}: {wording.action(each)}" for each in workloads if each["can_lower_limit"]
        ],
        "These keep their rule, as a higher quota would change nothing:": [
            f"{title(each)}: {wording.action(each)}"
            for each in workloads
            if each["reason"] == each["refused"]
        ],
        "These need a rule, but have none:": [
            f"{title(each)}: {each['no_rule']}" for each in workloads if each["no_rule"]
        ],
    }
    text = ""
    for heading, lines in sections.items():
        if len(lines) > _MOST_LISTED:
            lines[_MOST_LISTED:] = [f"and {len(lines) - _MOST_LISTED} more, in advice.json"]
        if lines:
            text += f"\n# {heading}\n" + "".join(f"#   {printable(line)}\n" for line in lines)
    return text


def _comment(text: str) -> str:
    return "".join(f"# {line}\n" for line in textwrap.wrap(printable(text), 100))


def _yaml(value: object, flow: bool | None = None) -> str:
    # Through JSON, to shed Ansible's own string types.
    return yaml.safe_dump(json.loads(json.dumps(value)), sort_keys=False, default_flow_style=flow, width=100)
