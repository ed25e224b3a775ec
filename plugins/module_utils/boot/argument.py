"""The kernel argument that chooses the cgroup hierarchy, read as systemd reads it."""

from __future__ import annotations

KEY = "systemd.unified_cgroup_hierarchy"
UNIFIED = f"{KEY}=1"

_TRUE = ("1", "yes", "y", "true", "t", "on")


def deciding_word(command_line: str) -> str | None:
    """The last one wins, and "-" stands for "_"."""
    words = command_line.replace('"', "").replace("'", "").split()
    found = [word for word in words if word.partition("=")[0].replace("-", "_") == KEY]
    return found[-1] if found else None


def asks_for_v2(command_line: str) -> bool | None:
    """None leaves the choice to systemd's default."""
    word = deciding_word(command_line)
    if word is None:
        return None
    _key, has_value, value = word.partition("=")
    return not has_value or value.lower() in _TRUE
