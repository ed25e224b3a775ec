"""What a runtime's version says about NRI."""

from __future__ import annotations

import re


def parse_version(text: str) -> tuple[int, int, int] | None:
    """The first x.y.z in text such as 'v1.7.23-k3s2' or '1.6.20~ds1'."""
    found = re.search(r"([0-9]{1,6})\.([0-9]{1,6})(?:\.([0-9]{1,6}))?", text)
    return (int(found[1]), int(found[2]), int(found[3] or 0)) if found else None


def nri_obstacle(name: str, version: str) -> str | None:
    """Why no plugin may register with this runtime."""
    level = parse_version(version)
    # These can deadlock when a plugin registers, and an unreadable version may be one of them.
    if name == "cri-o" and (level is None or level < (1, 31, 0)):
        return "cri-o-can-deadlock"
    if name == "containerd" and (level is None or level < (1, 7, 16)):
        return "containerd-too-old" if level and level < (1, 7, 0) else "containerd-can-deadlock"
    return None


def registration_waits_for_stops(name: str, version: str) -> bool:
    """containerd does from 1.7.26 and 2.0.3. Any other runtime is taken to."""
    level = parse_version(version)
    if name != "containerd" or level is None:
        return True
    return level >= (2, 0, 3) or (1, 7, 26) <= level < (2, 0, 0)
