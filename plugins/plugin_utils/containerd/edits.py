"""The smallest edits of a config's text, and their reverse.

Patterns only propose an edit. It is taken if the result parses to exactly the expected document, so
lookalikes in comments and strings do no harm. A comment marks each line of ours: it is the only record,
and so cannot go stale when another tool rewrites the file.
"""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterable, Iterator

from ...module_utils.containerd.messages import NriRefusal
from .document import BOM, NRI, NRI_HEADER, Document, depends_on_version, nri_table, parse

MARK = " # cpuburst: "
_FLIPPED = MARK + "was true"
ADDED = MARK + "added"
CREATED = MARK + "created this file"

_MAX_PROPOSALS = 200
_QUOTED_NRI = rf"""["']{re.escape(NRI)}["'][ \t]*"""
_HEADER = rf"^([ \t]*)\[[^\n#]*{_QUOTED_NRI}\][^\r\n]*"
_DOTTED_KEY = rf"^([^\n#=\[]*{_QUOTED_NRI}\.)[^\r\n]*"
_DISABLE = r"""\bdisable["']?[ \t]*=[ \t]*"""
_LINE_END = re.compile(r"\r?\n|\Z")


def turn_on(text: str | None, path: str, *, add_version: bool) -> str:
    bom, body = _split_bom(text or "")
    if add_version:
        body = f"version = 2{CREATED if text is None else ADDED}{_newline(body)}{body}"
    return bom + _set_disable(body, path, False, flipped=_FLIPPED, added=ADDED)


def turn_off(text: str | None, path: str) -> str:
    """For rolling back a restart when someone else turned NRI on. Unmarked, so `take_back` leaves it."""
    bom, body = _split_bom(text or "")
    return bom + _set_disable(body, path, True, flipped="", added="")


def take_back(text: str, path: str) -> str | None:
    """The text without our edit, or None if nothing is left of a file that we created."""
    bom, body = _split_bom(text)
    body = _take_back_header(_take_back_key(body, path), path)
    if body.rstrip() == f"version = 2{CREATED}":
        return None
    return bom + _take_back_version(body, path)


def _set_disable(text: str, path: str, value: bool, *, flipped: str, added: str) -> str:
    word, opposite = ("true", "false") if value else ("false", "true")

    def proposals() -> Iterator[str]:
        for key in re.finditer(f"{_DISABLE}({opposite})", text):
            end = _line_end(text, key.end())
            yield text[: key.start(1)] + word + text[key.end() : end] + flipped + text[end:]
        for header in re.finditer(_HEADER, text, re.MULTILINE):
            yield _insert_after(text, header.end(), f"{header[1]}  disable = {word}{added}")
        for sibling in re.finditer(_DOTTED_KEY, text, re.MULTILINE):
            yield _insert_after(text, sibling.end(), f"{sibling[1]}disable = {word}{added}")
        last_line_end = len(text[:-1].removesuffix("\r")) if text.endswith("\n") else len(text)
        yield _insert_after(text, last_line_end, NRI_HEADER + added, f"  disable = {word}{added}")

    edited = _first_proved(proposals(), _with_disable(parse(text, path), value), path)
    if edited is None:
        raise NriRefusal(
            "unsupported-layout",
            f"no small edit of {path} sets the key. Set `disable = {word}` in {NRI_HEADER} yourself.",
        )
    return edited


def _take_back_key(text: str, path: str) -> str:
    document = parse(text, path)
    if nri_table(document).get("disable") is not False:
        return text
    flips = (
        text[: key.start(1)] + "true" + key[2] + text[key.end(3) :]
        for key in re.finditer(rf"{_DISABLE}(false)(?=(.*)({_FLIPPED})\r?$)", text, re.MULTILINE)
    )
    restored = _first_proved(flips, _with_disable(document, True), path)
    if restored is None:
        removals = (_remove_line(text, line) for line in _marked_lines(text, f".*{_DISABLE}false", ADDED))
        restored = _first_proved(removals, _with_disable(document, None), path)
    return text if restored is None else restored


def _take_back_header(text: str, path: str) -> str:
    document = parse(text, path)
    lines = _marked_lines(text, re.escape(NRI_HEADER), ADDED)
    # Where others have put keys under our header, it stays and becomes theirs.
    proposals = [_remove_line(text, line) for line in lines] + [_unmark(text, line) for line in lines]
    restored = _first_proved(proposals, document, path)
    return text if restored is None else restored


def _take_back_version(text: str, path: str) -> str:
    document = parse(text, path)
    lines = _marked_lines(text, "version = 2", f"{ADDED}|{CREATED}")
    if depends_on_version(document):
        restored = _first_proved((_unmark(text, line) for line in lines), document, path)
    else:
        unversioned = {key: value for key, value in document.items() if key != "version"}
        restored = _first_proved((_remove_line(text, line) for line in lines), unversioned, path)
    return text if restored is None else restored


def _first_proved(proposals: Iterable[str], expected: Document, path: str) -> str | None:
    for proposal in itertools.islice(proposals, _MAX_PROPOSALS):
        try:
            if _comparable(parse(proposal, path)) == _comparable(expected):
                return proposal
        except NriRefusal:
            continue
    return None


def _comparable(document: Document) -> Document:
    """An empty NRI table means the same as none."""
    return {**document, "plugins": {NRI: {}, **document.get("plugins", {})}}


def _with_disable(document: Document, value: bool | None) -> Document:
    table = {**nri_table(document), "disable": value}
    if value is None:
        del table["disable"]
    return {**document, "plugins": {**document.get("plugins", {}), NRI: table}}


def _marked_lines(text: str, content: str, mark: str) -> list[re.Match[str]]:
    return list(re.finditer(rf"^[ \t]*{content}({mark})(?=\r?$)", text, re.MULTILINE))


def _unmark(text: str, line: re.Match[str]) -> str:
    return text[: line.start(1)] + text[line.end() :]


def _insert_after(text: str, line_end: int, *lines: str) -> str:
    ending = re.match(r"\r?\n", text[line_end:])
    newline = ending[0] if ending else _newline(text)
    return text[:line_end] + "".join(newline + line for line in lines) + text[line_end:]


def _remove_line(text: str, line: re.Match[str]) -> str:
    before, after = text[: line.start()], text[line.end() :]
    if after:
        return before + after.removeprefix("\r").removeprefix("\n")
    return before.removesuffix("\n").removesuffix("\r")  # the file had no final newline


def _line_end(text: str, position: int) -> int:
    return next(_LINE_END.finditer(text, position)).start()


def _newline(text: str) -> str:
    return "\r\n" if "\r\n" in text else "\n"


def _split_bom(text: str) -> tuple[str, str]:
    return (BOM, text[1:]) if text.startswith(BOM) else ("", text)
