"""Reads YAML as kubeconfigs use it, JSON included, as a node's Python has no YAML parser.

Anchors, tags and further documents are refused. Numbers stay text.
"""

from __future__ import annotations

import json
import re
from typing import Any

_GAP = re.compile(r"(?:\s|(?<!\S)#.*)*")
_QUOTED = r""""(?:[^"\\]|\\[\s\S])*"|'(?:[^']|'')*'"""
# A word ends at a space, or at a colon before one. A hash after a space starts a comment.
_WORD = r"(?!#)(?:[^\s:{0}]|:(?=[^\s{0}]))+"
_BLOCK_WORD, _FLOW_WORD = _WORD.format(""), _WORD.format(r",\[\]{}")
_START = r"""(?![&*!%@`|>,"'\[\]{}]|[-?](?!\S))"""
_KEY = re.compile(rf"({_QUOTED}|{_START}{_BLOCK_WORD}(?:[ \t]+{_BLOCK_WORD})*)[ \t]*:(?!\S)")
_FLOW_SCALAR = re.compile(rf"{_QUOTED}|{_START}{_FLOW_WORD}(?:\s+{_FLOW_WORD})*")
_DASH = re.compile(r"-(?!\S)")
_WORDS = {"null": None, "~": None, "false": False, "no": False, "off": False, "true": True}


class NotYaml(Exception):
    """Holds the line's number and none of its text."""


def load(text: str) -> Any:
    reader = _Reader(text.replace("\r\n", "\n"))
    try:
        reader.take(r"---(?!\S)")
        document = reader.block(-1)
        reader.take(r"\.\.\.(?!\S)")
        reader.need(r"\Z")
    except (ValueError, RecursionError):
        raise NotYaml(reader.line()) from None
    return document


class _Reader:
    def __init__(self, text: str) -> None:
        self._text, self._at = text, 0

    def line(self) -> int:
        return self._text.count("\n", 0, self._at) + 1

    def peek(self, pattern: str | re.Pattern[str]) -> re.Match[str] | None:
        gap = _GAP.match(self._text, self._at)
        self._at = gap.end() if gap else self._at
        return re.compile(pattern).match(self._text, self._at)

    def take(self, pattern: str | re.Pattern[str]) -> re.Match[str] | None:
        if found := self.peek(pattern):
            self._at = found.end()
        return found

    def need(self, pattern: str | re.Pattern[str]) -> re.Match[str]:
        if found := self.take(pattern):
            return found
        raise ValueError

    def column(self) -> int:
        """Of what comes next, or -1 at the end."""
        return -1 if self.peek(r"\Z") else self._at - self._text.rfind("\n", 0, self._at) - 1

    def block(self, outer: int) -> Any:
        """The value that is indented by more than `outer`."""
        column = self.column()
        if column <= outer:
            return None
        if self.peek(_DASH):
            return self._items(column)
        if self.peek(_KEY):
            return self._pairs(column)
        if self.peek(r"""[\[{"']"""):
            return self._flow()
        indent = rf"\n {{{outer + 1},}}"
        if found := self.take(rf"([|>])[-+0-9]*(?:[ \t]+#.*| *)(?!.)((?:{indent}.*|\n *(?!.))*)"):
            return ("\n" if found[1] == "|" else " ").join(map(str.strip, found[2].strip().split("\n")))
        return _scalar(self.need(rf"{_START}{_BLOCK_WORD}(?:(?:[ \t]+|\s*{indent}){_BLOCK_WORD})*")[0])

    def _items(self, column: int) -> list[Any]:
        items = []
        while self.column() == column and self.take(_DASH):
            items.append(self.block(column))
        return items

    def _pairs(self, column: int) -> dict[Any, Any]:
        pairs = {}
        while self.column() == column and (key := self.take(_KEY)):
            is_flush_list = self.column() == column and self.peek(_DASH)
            pairs[_scalar(key[1])] = self._items(column) if is_flush_list else self.block(column)
        return pairs

    def _flow(self) -> Any:
        if self.take(r"\["):
            items = []
            while not self.take(r"\]"):
                items.append(self._flow())
                self.need(r",|(?=\])")
            return items
        if self.take(r"\{"):
            pairs = {}
            while not self.take(r"\}"):
                key = _scalar(self.need(_FLOW_SCALAR)[0])
                self.need(":")
                pairs[key] = None if self.peek("[,}]") else self._flow()
                self.need(r",|(?=\})")
            return pairs
        return _scalar(self.need(_FLOW_SCALAR)[0])


def _scalar(text: str) -> Any:
    if text[0] == '"':
        # Without the two escapes that wrap a long line, what is left is JSON.
        text = re.sub(r"\\\n[ \t]*|\\( )|(\\.)", lambda found: found[1] or found[2] or "", text)
    text = re.sub(r"[ \t]*\n((?:[ \t]*\n)*)[ \t]*", lambda found: "\n" * found[1].count("\n") or " ", text)
    if text[0] == '"':
        return json.loads(text, strict=False)
    return text[1:-1].replace("''", "'") if text[0] == "'" else _WORDS.get(text.lower(), text)
