"""The parts of a review that read the same on a terminal and in Markdown."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from ...module_utils.cpuburst.base.text import printable
from ..fleet.hosts import count, some_of
from ..inventory.notes import Source

Row = Mapping[str, Any]

RULE_HEADINGS = ("Rule", "Source", "Hosts", "Containers", "Namespaces", "Extra CPUs", "Gives")


def rule_cells(rule: Row) -> list[object]:
    namespaces = rule["namespaces"]
    return [
        rule["rule"],
        str(Source(rule["file"], rule["line"])) or None,
        rule["host_count"],
        rule["containers"],
        some_of(namespaces, 2) if namespaces else None,
        None if rule["extra_cpus"] is None else f"{rule['extra_cpus']:.1f}",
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
        row |= {key: sum(rule[key] for rule in rules) for key in ("containers", "extra_cpus")}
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


def failure(document: Row) -> str | None:
    invalid = [row["host"] for row in document["hosts"] if row["error"]]
    return f"Invalid settings on {count(len(invalid), 'host')}: {some_of(invalid)}" if invalid else None


def at_most(most: int, lines: Sequence[str]) -> list[str]:
    if len(lines) <= most:
        return list(lines)
    return [*lines[: most - 1], f"... and {len(lines) - most + 1} more, which cpuburst_json_file gets"]
