"""The result of validate, for a terminal or a CI log, and as a comment for a pull request.

In Markdown, whatever someone else wrote stands in a code span, where nothing is a link, a mention or HTML.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from ...module_utils.cpuburst.report.render import containers_table
from ...module_utils.cpuburst.util.text import printable, table
from ..fleet.hosts import count, some_of, tally
from .notes import Source

# Only mistakes can make it longer, as all of them are shown.
MOST_LINES = 100
_MOST_POLICIES = 6
_MOST_CONTAINERS = 30
# What the rules must leave for the changes, and for the warnings.
_RESERVED = 10
# The losses, the tally, and the empty lines around and between the sections.
_FRAME = 9

# GitHub refuses a comment of more than 65,536 characters.
_LIST_CHARACTERS = 10_000
_TABLE_CHARACTERS = 30_000

Row = Mapping[str, Any]

RULE_HEADINGS = ("Rule", "Source", "Hosts", "Containers", "Namespaces", "Extra CPUs", "Gives")


def as_text(document: Row) -> str:
    policies = _policy_lines(document["policies"]) + at_most(_MOST_POLICIES, _report_mode_lines(document))
    mistakes = note_lines(document, "mistakes")
    warnings = note_lines(document, "warnings")
    changes = _change_lines(document)
    room = max(MOST_LINES - _FRAME - len(policies) - len(mistakes), 3 * _RESERVED)
    for_warnings = min(len(warnings), _RESERVED)
    rules = _rule_lines(document["rules"], room - min(len(changes), _RESERVED) - for_warnings)
    changes = at_most(room - len(rules) - for_warnings, changes)
    warnings = at_most(room - len(rules) - len(changes), warnings)
    total = [*filter(None, [_loss(document, printable)]), tally(row["result"] for row in document["hosts"])]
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
        for line in (
            title,
            *containers_table(_with_replicas(policy["containers"]), on_node=False).splitlines(),
        )
    ]


def _with_replicas(rows: Sequence[Row]) -> list[dict[str, Any]]:
    return [
        {**row, "pod": row["pod"] + f" ({row['replicas']} pods)" * (row["replicas"] != 1)} for row in rows
    ]


def _report_mode_lines(document: Row) -> list[str]:
    hosts_of_source: dict[str | None, list[str]] = {}
    for row in document["hosts"]:
        if row["mode"] == "report":
            hosts_of_source.setdefault(row["mode_source"], []).append(row["host"])
    return [
        printable(
            f"{at}: " * bool(at) + f"burst_mode is report, so the rules give nothing on {some_of(hosts)}"
        )
        for at, hosts in hosts_of_source.items()
    ]


def _loss(document: Row, shown: Callable[[str], str]) -> str | None:
    losses = document["losses"]
    if not losses or not losses["containers"]:
        return None
    subject = f"{count(losses['containers'], 'container')} in {shown(some_of(losses['namespaces'], 3))}"
    return f"{subject} {'gets' if losses['containers'] == 1 else 'get'} less {' and '.join(losses['keys'])}"


def _rule_lines(rules: Sequence[Row], room: int) -> list[str]:
    if not rules:
        return []
    rows = rules if len(rules) < room else by_team(rules)
    headings = [heading.upper() for heading in RULE_HEADINGS]
    return at_most(room, table(headings, [rule_cells(row) for row in rows]).splitlines())


def as_markdown(document: Row) -> str:
    warnings = count(len(document["warnings"]), "warning") if document["warnings"] else None
    heading = (_loss(document, _code), tally(row["result"] for row in document["hosts"]), warnings)
    blocks = [f"## CPU burst: {'; '.join(filter(None, heading))}"]
    blocks += _section("Mistakes", note_lines(document, "mistakes"))
    if document["changes"] is not None:
        blocks += _section("Changes", change_lines(document)) or [no_change(document)]
    blocks += _section("Warnings", note_lines(document, "warnings"))
    blocks += _section("Report mode", at_most(_MOST_POLICIES, _report_mode_lines(document)))
    if document["rules"]:
        blocks += ["### Rules", _table(document["rules"])]
    return "\n\n".join(blocks) + "\n"


def _section(title: str, lines: Sequence[str]) -> list[str]:
    items = _fitting([f"- {_code(line)}" for line in lines], _LIST_CHARACTERS)
    return [f"### {title}", "\n".join(items)] if items else []


def _table(rules: Sequence[Row]) -> str:
    lines = list(_table_lines(rules))
    if sum(map(len, lines)) > _TABLE_CHARACTERS:
        lines = list(_table_lines(by_team(rules)))
    return "\n".join(_fitting(lines, _TABLE_CHARACTERS))


def _table_lines(rules: Sequence[Row]) -> Iterator[str]:
    yield f"| {' | '.join(RULE_HEADINGS)} |"
    yield "|---" * len(RULE_HEADINGS) + "|"
    for rule in rules:
        # Renderers disagree on an escaped bar after a backslash, so it is spelt out like a control character.
        cells = ("" if cell is None else _code(str(cell).replace("|", r"\x7c")) for cell in rule_cells(rule))
        yield f"| {' | '.join(cells)} |"


def _fitting(lines: Sequence[str], characters: int) -> list[str]:
    for index, line in enumerate(lines):
        characters -= len(line) + 1
        if characters < 0:
            return [*lines[:index], "", f"There are {len(lines) - index} more in the JSON."]
    return list(lines)


def _code(text: str) -> str:
    ticks = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    space = " " * (len(ticks) > 1)
    return f"{ticks}{space}{printable(text)}{space}{ticks}"


def rule_cells(rule: Row) -> list[object]:
    namespaces, extra = rule["namespaces"], rule["extra_cpus"]
    return [
        rule["rule"],
        str(Source(rule["file"], rule["line"])) or None,
        rule["host_count"],
        rule["containers"],
        some_of(namespaces, 2) if namespaces else None,
        f"{extra:.1f}" if isinstance(extra, (int, float)) else extra,
        rule["gives"],
    ]


def by_team(rules: Sequence[Row]) -> list[Row]:
    """One row for all rules of a team, where there is no room for more."""
    groups: dict[object, list[Row]] = {}
    for index, rule in enumerate(rules):
        groups.setdefault(rule["team"] or index, []).append(rule)
    return [_sum_of(group) if len(group) > 1 else group[0] for group in groups.values()]


def _sum_of(rules: Sequence[Row]) -> Row:
    row = {**rules[0], "rule": f"{rules[0]['team']}/*", "line": None, "gives": count(len(rules), "rule")}
    if row["containers"] is not None:
        extras = [rule["extra_cpus"] for rule in rules]
        row["containers"] = sum(rule["containers"] for rule in rules)
        row["extra_cpus"] = "unlimited" if "unlimited" in extras else sum(extras)
        row["namespaces"] = sorted({namespace for rule in rules for namespace in rule["namespaces"]})
    return row


def note_lines(document: Row, key: str) -> list[str]:
    """`key` is `mistakes` or `warnings`."""
    word = "Error" if key == "mistakes" else "Warning"
    return [printable(f"{word}{_where(row, document)}: {row['message']}") for row in document[key]]


def change_lines(document: Row) -> list[str]:
    return [printable(row["message"] + _where(row, document, " (on {})")) for row in document["changes"]]


def no_change(document: Row) -> str:
    if document["mistakes"]:
        return "Hosts with a mistake cannot be compared with the baseline, and no other host changes."
    return "Nothing changes against the baseline."


def _where(row: Row, document: Row, form: str = " on {}") -> str:
    is_everywhere = not row["hosts"] or len(row["hosts"]) == len(document["hosts"])
    return "" if is_everywhere else form.format(some_of(row["hosts"], 3))


def failure(document: Row, fail_on: str) -> str | None:
    """Each choice of `fail_on` includes those before it."""
    if invalid := [row["host"] for row in document["hosts"] if row["error"]]:
        return f"Invalid settings on {count(len(invalid), 'host')}: {some_of(invalid)}"
    cause = None if fail_on == "mistakes" else _loss(document, printable)
    if fail_on == "losses" and document["losses"] is None:
        cause = "Losses cannot be found without cpuburst_pods_file and a usable cpuburst_baseline_file"
    elif fail_on == "warnings" and document["warnings"]:
        cause = cause or f"The report has {count(len(document['warnings']), 'warning')}"
    return cause and f"{cause}, and cpuburst_fail_on is {fail_on}"


def at_most(most: int, lines: Sequence[str]) -> list[str]:
    if len(lines) <= most:
        return list(lines)
    return [*lines[: most - 1], f"... and {len(lines) - most + 1} more, which cpuburst_json_file gets"]
