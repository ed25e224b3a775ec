"""One containerd config file, parsed."""

# True must not pass for 1.
# pylint: disable=unidiomatic-typecheck
from __future__ import annotations

import re
from typing import Any

import tomllib

from ...module_utils.containerd.refusal import Refusal

Document = dict[str, Any]

NRI = "io.containerd.nri.v1.nri"
NRI_HEADER = f'[plugins."{NRI}"]'
BOM = "\ufeff"

_TOP_LEVEL_TYPES = {
    "version": int,
    "imports": list,
    "disabled_plugins": list,
    "required_plugins": list,
    "plugins": dict,
}
_NRI_TYPES = {"disable": bool, "disable_connections": bool, "socket_path": str, "plugin_path": str}


def parse(text: str, path: str) -> Document:
    try:
        # Floats stay text, because nan is not equal to itself and edits are proved by comparing.
        return tomllib.loads(text.encode(errors="surrogateescape").decode("utf-8-sig"), parse_float=str)
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise Refusal("invalid-toml", f"line {line} of {path} is not UTF-8. Save it as UTF-8.") from None
    except (ValueError, RecursionError) as error:
        # The parser's own message can quote the file.
        place = re.search(r"\(at (line \d+), column \d+\)$", str(error))
        raise Refusal(
            "invalid-toml",
            f"{path} is not valid TOML at {place[1] if place else 'its end'}. "
            "Repair it before containerd next starts; a running daemon still has its last good config.",
        ) from None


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
            raise Refusal("unsupported-layout", f"{path} spells `{name}` with capitals. Use lower case.")
        items = value if isinstance(value, list) else []
        if type(value) is not types[name] or not all(
            type(item) is str and "\0" not in item for item in items
        ):
            raise Refusal("invalid-config", f"`{name}` in {path} has the wrong type. Correct it.")
