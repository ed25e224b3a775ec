"""Variables whose names look like ours, and which nothing reads."""

from __future__ import annotations

import difflib
import functools
import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from .variables import our_variables

_PREFIXES = ("burst_", "cpuburst_", "containerd_nri_", "cgroup_v2_")
# What the roles set or register.
_RESULTS = ("burst_preflight", "burst_result", "cgroup_v2_status", "containerd_nri_status")
# Two or three slips of the hand in a name.
_LIKENESS = 0.87


class UnknownName(NamedTuple):
    name: str
    meant: str | None

    @property
    def is_misspelt(self) -> bool:
        """`burst_policy_a` can be a user's own, and `containerd_state` another role's."""
        is_ours = self.name.lower().startswith(_PREFIXES)
        return is_ours and self.meant is not None and not self.name.startswith(f"{self.meant}_")


def unknown_names(written: Mapping[str, Any]) -> list[UnknownName]:
    suspects = [
        UnknownName(name, _meant(name)) for name in written if isinstance(name, str) and _is_suspect(name)
    ]
    # A variable of the user's own can be a building block of ours.
    used = set(_words_in_templates(list(written.values()))) if suspects else ()
    return [each for each in suspects if each.name not in used]


def _is_suspect(name: str) -> bool:
    is_known = name in our_variables() or name in _RESULTS or name.startswith(("_", "ansible_"))
    return not is_known and (name.startswith("burst_") or _meant(name) is not None)


@functools.cache
def _meant(name: str) -> str | None:
    return next(iter(difflib.get_close_matches(name.lower(), our_variables(), 1, _LIKENESS)), None)


def _words_in_templates(value: object) -> Iterator[str]:
    if isinstance(value, str) and "{" in value:
        yield from re.findall(r"\w+", value)
    elif isinstance(value, (dict, list)):
        for child in value.values() if isinstance(value, dict) else value:
            yield from _words_in_templates(child)
