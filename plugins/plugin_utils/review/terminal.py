"""The review for a terminal or a CI log."""

from __future__ import annotations

from collections.abc import Sequence

from ...module_utils.cpuburst.base.text import printable, table
from ...module_utils.cpuburst.status.render import containers_table
from ..fleet.hosts import some_of, tally
from .lines import RULE_HEADINGS, Row, at_most, by_team, change_lines, no_change, note_lines, rule_cells

# Only mistakes can make it longer, as all of them are shown.
MOST_LINES = 100
_MOST_POLICIES = 6
_MOST_CONTAINERS = 30
# What the rules must leave for the changes, and for the warnings.
_RESERVED = 10
# The tally, and the empty lines around and between the sections.
_FRAME = 8


def as_text(document: Row) -> str:
    policies, mistakes = _policy_lines(document["policies"]), note_lines(document, "mistakes")
    warnings = note_lines(document, "warnings")
    changes = _change_lines(document)
    room = max(MOST_LINES - _FRAME - len(policies) - len(mistakes), 3 * _RESERVED)
    for_warnings = min(len(warnings), _RESERVED)
    rules = _rule_lines(document["rules"], room - min(len(changes), _RESERVED) - for_warnings)
    changes = at_most(room - len(rules) - for_warnings, changes)
    warnings = at_most(room - len(rules) - len(changes), warnings)
    total = [tally(row["result"] for row in document["hosts"])]
    sections = (policies, rules, changes, warnings, mistakes, total)
    return "\n\n".join("\n".join(lines) for lines in sections if lines)


def _change_lines(document: Row) -> list[str]:
    if not document["changes"]:
        return [] if document["changes"] is None else [no_change(document)]
    return ["Changes against the baseline:", *(f"  {line}" for line in change_lines(document))]


def _policy_lines(policies: Sequence[Row]) -> list[str]:
    titles = [printable(f"Policy {policy['hash']} on {some_of(policy['hosts'])}") for policy in policies]
    rows = sum(len(policy["containers"] or ()) for policy in policies)
    if not 0 < rows <= _MOST_CONTAINERS or len(policies) > _MOST_POLICIES:
        return at_most(_MOST_POLICIES, titles)
    return [
        line
        for title, policy in zip(titles, policies)
        for line in (title, *containers_table(policy["containers"], on_node=False).splitlines())
    ]


def _rule_lines(rules: Sequence[Row], room: int) -> list[str]:
    if not rules:
        return []
    rows = rules if len(rules) < room else by_team(rules)
    headings = [heading.upper() for heading in RULE_HEADINGS]
    return at_most(room, table(headings, [rule_cells(row) for row in rows]).splitlines())
