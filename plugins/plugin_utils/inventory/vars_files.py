"""Variables that several files of one group define, of which Ansible silently keeps one."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterable, Iterator
from typing import Any

from ansible.errors import AnsibleError

from .notes import Note, Source, short_path
from .variables import source_of

_ADVICE = {
    "burst_policy": "Give each team a file in burst_teams_dir, and add to the policy with burst_extra_rules",
    "burst_teams": "List all teams in one",
    "burst_extra_rules": "List all rules in one",
}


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
