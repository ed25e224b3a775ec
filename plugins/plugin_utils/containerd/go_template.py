"""Finds the plain TOML in a Go template, which only k3s or RKE2 can render."""

from __future__ import annotations

import re
from typing import NamedTuple

from .document import NRI

_ACTION = re.compile(r"\{\{.*?(?:\}\}|\Z)", re.DOTALL)
_OPENS_OR_ENDS = re.compile(r"\{\{-?\s*(?:(if|range|with|block|define)|end)\b")
_LINE_WITH_ACTION = re.compile(r"^[^\0\r\n]*\0[^\r\n]*", re.MULTILINE)
_NAMES_NRI = re.compile(rf"^[^#\n]*{re.escape(NRI)}", re.MULTILINE)


class Part(NamedTuple):
    """A run of lines without actions, and what stands around it."""

    before: str
    text: str
    after: str

    def replaced_by(self, text: str) -> str:
        return self.before + text + self.after


def names_nri(text: str) -> bool:
    return bool(_NAMES_NRI.search(text))


def unconditional_text(template: str) -> list[str]:
    """The pieces of text, at most a line each, that every rendering of the template has."""
    pieces: list[str] = []
    depth = 0
    for text, action in zip(_ACTION.split(template), [*_ACTION.findall(template), ""]):
        if depth == 0:
            pieces += map(str.strip, text.splitlines())
        if keyword := _OPENS_OR_ENDS.match(action):
            depth += 1 if keyword[1] else -1
    return pieces


def literal_part(template: str) -> Part:
    """The part that has NRI's table, or else the template's end, where no condition applies."""
    masked = _ACTION.sub(lambda action: "\0" * len(action[0]), template)
    bounds = [
        0,
        *(bound for line in _LINE_WITH_ACTION.finditer(masked) for bound in line.span()),
        len(masked),
    ]
    spans = list(zip(bounds[::2], bounds[1::2]))
    start, end = next((span for span in spans if names_nri(template[span[0] : span[1]])), spans[-1])
    return Part(template[:start], template[start:end], template[end:])
