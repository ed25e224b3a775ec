"""What a runtime's version says about NRI."""

from __future__ import annotations

import re


def parse_version(text: str) -> tuple[int, int, int] | None:
    """The first x.y.z in text such as 'v1.7.23-k3s2' or '1.6.20~ds1'."""
    found = re.search(r"([0-9]{1,6})\.([0-9]{1,6})(?:\.([0-9]{1,6}))?", text)
    return (int(found[1]), int(found[2]), int(found[3] or 0)) if found else None


def nri_obstacle(name: str, version: str) -> str | None:
    """Why no plugin may register with this runtime."""
    if name != "containerd":
        return None
    level = parse_version(version)
    if level is not None and level < (1, 7, 0):
        return "containerd-too-old"
    # Before 1.7.16 containerd can deadlock when a plugin registers, and an unreadable version may be one.
    if level is None or level < (1, 7, 16):
        return "containerd-can-deadlock"
    return None
