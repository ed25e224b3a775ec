"""Variables without effect: names that look like ours, and definitions that Ansible silently drops."""

from __future__ import annotations

import contextlib
import difflib
import functools
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from ansible.errors import AnsibleError

from .notes import Note, Source, short_path
from .variables import playbook_variables, role_options, source_of

_PREFIXES = ("burst_", "cpuburst_", "containerd_nri_", "cgroup_v2_")
# What the roles set or register.
_RESULTS = ("burst_preflight", "burst_result", "cgroup_v2_status", "containerd_nri_status")
# Two or three slips of the hand in a name.
_LIKENESS = 0.87

_ADVICE = {
    "burst_policy": "Give each team a file in burst_teams_dir, and add to the policy with burst_extra_rules",
    "burst_teams": "List all teams in one",
    "burst_extra_rules": "List all rules in one",
}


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
    is_known = name in _ours() or name in _RESULTS or name.startswith(("_", "ansible_"))
    return not is_known and (name.startswith("burst_") or _meant(name) is not None)


@functools.cache
def _ours() -> frozenset[str]:
    return playbook_variables().union(role_options())


@functools.cache
def _meant(name: str) -> str | None:
    return next(iter(difflib.get_close_matches(name.lower(), _ours(), 1, _LIKENESS)), None)


def _words_in_templates(value: object) -> Iterator[str]:
    if isinstance(value, str) and "{" in value:
        yield from re.findall(r"\w+", value)
    elif isinstance(value, (dict, list)):
        for child in value.values() if isinstance(value, dict) else value:
            yield from _words_in_templates(child)


def repeated_definitions(loader: Any, inventories: Iterable[str], group: str) -> Iterator[Note]:
    """Ansible looks for group_vars in each of the inventory's folders, and beside each of its files."""
    read, ignored = [], []
    for folder in dict.fromkeys(
        path if os.path.isdir(path) else os.path.dirname(path) for path in inventories
    ):
        found = loader.find_vars_files(os.path.join(folder, "group_vars"), group)
        read += found
        # Of `all/`, `all.yml` and `all.yaml`, Ansible reads only the first that exists.
        named = (os.path.join(folder, "group_vars", group + end) for end in (".yml", ".yaml", ".json"))
        ignored += [path for path in named if os.path.isfile(path) and path not in found]
    kept, unread = _definitions(loader, read), _definitions(loader, ignored)
    for name, advice in _ADVICE.items():
        if sources := kept[name][:-1] + unread[name]:
            cause = (
                f"Ansible drops what the group {group} defines in {', '.join(map(str, sources))}. {advice}"
            )
            yield Note("defined_twice", name, cause, (kept[name] or sources)[-1])


def _definitions(loader: Any, paths: list[str]) -> dict[str, list[Source]]:
    found: dict[str, list[Source]] = {name: [] for name in _ADVICE}
    for path in paths:
        # Only a file that Ansible itself does not read can fail here.
        with contextlib.suppress(AnsibleError):
            content = loader.load_from_file(path, cache="none")
            for key in content if isinstance(content, dict) else ():
                if key in found:
                    found[key].append(source_of(key) or Source(short_path(path)))
    return found
