"""Makes other people's text safe to put in a terminal or a log."""

from __future__ import annotations

from collections.abc import Sequence


def printable(text: str) -> str:
    """Spell out whatever could move a cursor or start a line of its own."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def quoted(value: object, limit: int = 60) -> str:
    """A short rendering of a value, for a message about it."""
    if isinstance(value, dict):
        return "a map"
    if isinstance(value, (list, tuple)):
        return "a list"
    if value is None or isinstance(value, bool):
        return {None: "null", True: "true", False: "false"}[value]
    text = str(value)
    text = printable(text[:limit]) + ("..." if len(text) > limit else "")
    return f"'{text}'" if isinstance(value, str) else text


def table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    cells = [list(header)] + [["-" if cell is None else printable(str(cell)) for cell in row] for row in rows]
    widths = [max(len(row[column]) for row in cells) for column in range(len(header))]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)
