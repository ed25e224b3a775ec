"""One of a runtime's config files, parsed."""

# True must not pass for 1.
# pylint: disable=unidiomatic-typecheck
from __future__ import annotations

import re
from typing import Any

import tomllib

from ...module_utils.containerd.messages import NriRefusal

Document = dict[str, Any]

NRI = "io.containerd.nri.v1.nri"
NRI_HEADER = f'[plugins."{NRI}"]'
CRIO_HEADER = "[crio.nri]"
BOM = "\ufeff"

_TOP_LEVEL_TYPES = {
    "version": int,
    "imports": list,
    "disabled_plugins": list,
    "required_plugins": list,
    "plugins": dict,
}
_NRI_TYPES = {"disable": bool, "disable_connections": bool, "socket_path": str, "plugin_path": str}
_CRIO_TYPES = {"enable_nri": bool, "nri_disable_connections": bool, "nri_listen": str, "nri_plugin_dir": str}


class Unparsed(NriRefusal):
    """A file that is not TOML 1.0. containerd's parsers take more than that, so only it knows if it loads."""

    def __init__(self, path: str, place: str, remedy: str | None = None, *, may_load: bool = False) -> None:
        self.if_it_loads = NriRefusal(
            "unsupported-layout",
            f"the role reads TOML 1.0, which is stricter than the runtime, and cannot read {place} "
            f"of {path}. "
            + (remedy or "Write that line as TOML 1.0, with one key or table header to a line."),
        )
        self.if_it_does_not = NriRefusal(
            "invalid-toml",
            f"{path} is not valid TOML at {place}. "
            + (remedy or "Repair it before the next start; a running daemon has its last good config."),
        )
        likelier = self.if_it_loads if may_load else self.if_it_does_not
        super().__init__(likelier.cause, likelier.detail)


def parse(text: str, path: str) -> Document:
    try:
        # Floats stay text, because nan is not equal to itself and edits are proved by comparing.
        return tomllib.loads(text.encode(errors="surrogateescape").decode("utf-8-sig"), parse_float=str)
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise Unparsed(path, f"line {line}", "That line is not UTF-8. Save the file as UTF-8.") from None
    except (ValueError, RecursionError) as error:
        # The parser's own message can quote the file.
        place = re.search(r"\(at line (\d+), column (\d+)\)$", str(error))
        if not place:
            raise Unparsed(path, "the end") from None
        lines = text.removeprefix(BOM).split("\n")[: int(place[1])]
        if "\xa0" in lines[-1]:
            raise Unparsed(path, f"line {place[1]}", "That line has a no-break space. Retype it.") from None
        remedy = _remedy(str(error), lines, int(place[2]) - 1)
        raise Unparsed(path, f"line {place[1]}", remedy, may_load=bool(remedy)) from None


def _remedy(complaint: str, lines: list[str], column: int) -> str | None:
    """What to change, if the last of the lines has a form that some containerd is known to load."""
    before, after = lines[-1][:column], lines[-1][column:]
    if "\r" in lines[-1].rstrip("\r"):
        return "Its lines end in a carriage return alone. Save the file with LF line ends."
    if complaint.startswith(("Invalid initial character for a key", "Unclosed inline table")):
        if "{" in before and re.match(r"\s*($|#|\})", after):
            return "Put the inline table on one line with no comma at its end, or write it as a [table]."
    elif complaint.startswith("Unescaped") and before.endswith(("\\e", "\\x")):
        return "Write `\\e` and `\\x` escapes as `\\u` with four digits."
    elif complaint.startswith(("Cannot declare", "Cannot redefine namespace")):
        # The same header twice is an error to every parser.
        bare = [re.sub(r"""[\s"']|#.*""", "", line) for line in lines]
        if bare[-1] not in bare[:-1]:
            return (
                "It adds to a table that is defined further up, which containerd 2.x rejects too. "
                "Move all of that table's keys under one [header]."
            )
    return None


def parse_config(text: str, path: str) -> Document:
    """Parses, and checks the keys that the decision rests on."""
    document = parse(text, path)
    _check_keys(document, _TOP_LEVEL_TYPES, path)
    for table in (NRI, "nri"):
        _check_keys(document.get("plugins", {}), {table: dict}, path)
        _check_keys(document.get("plugins", {}).get(table, {}), _NRI_TYPES, path)
    return document


def nri_table(document: Document) -> Document:
    return dict(document.get("plugins", {}).get(NRI, {}))


def crio_table(document: Document, path: str) -> Document:
    _check_keys(document, {"crio": dict}, path)
    _check_keys(document.get("crio", {}), {"nri": dict}, path)
    table = dict(document.get("crio", {}).get("nri", {}))
    _check_keys(table, _CRIO_TYPES, path)
    return table


def depends_on_version(document: Document) -> bool:
    """Versions 1 and 2 differ only in how plugins are named."""
    return any(document.get(key) for key in ("plugins", "disabled_plugins", "required_plugins", "imports"))


def _check_keys(table: Document, types: dict[str, type], path: str) -> None:
    for key, value in table.items():
        name = key.lower()
        if name not in types:
            continue
        if key != name:
            # Some containerd versions honour such a key and some ignore it.
            raise NriRefusal("unsupported-layout", f"{path} spells `{name}` with capitals. Use lower case.")
        items = value if isinstance(value, list) else []
        if type(value) is not types[name] or not all(
            type(item) is str and "\0" not in item for item in items
        ):
            raise NriRefusal("invalid-config", f"`{name}` in {path} has the wrong type. Correct it.")
