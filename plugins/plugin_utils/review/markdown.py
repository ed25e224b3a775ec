"""The review as a comment for a pull request.

Whatever someone else wrote stands in a code span, where nothing is a link, a mention or HTML.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from ...module_utils.cpuburst.base.text import printable
from ..fleet.hosts import tally
from .lines import RULE_HEADINGS, Row, by_team, change_lines, no_change, note_lines, rule_cells

# GitHub refuses a comment of more than 65,536 characters.
_LIST_CHARACTERS = 10_000
_TABLE_CHARACTERS = 30_000


def as_markdown(document: Row) -> str:
    blocks = [f"## CPU burst: {tally(row['result'] for row in document['hosts'])}"]
    blocks += _section("Mistakes", note_lines(document, "mistakes"))
    if document["changes"] is not None:
        blocks += _section("Changes", change_lines(document)) or [no_change(document)]
    blocks += _section("Warnings", note_lines(document, "warnings"))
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
