"""Every place that sets one of our variables, and why Ansible lets some of them reach no host."""

from __future__ import annotations

import contextlib
import functools
import os
import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from ansible import constants
from ansible.errors import AnsibleError
from ansible.inventory.helpers import sort_groups

from .notes import Note, Source, short_path
from .variables import our_variables, source_of

_ADVICE = {
    "burst_policy": "Give each team a file in burst_teams_dir, and add to the policy with burst_extra_rules",
    "burst_teams": "List all teams in one",
    "burst_extra_rules": "List all rules in one",
}
# Ansible needs these before it has a host whose variables it could read.
_ONLY_WITH_E = ("cpuburst_hosts", "cpuburst_serial")
# Of `all/`, `all.yml` and `all.yaml`, Ansible reads only the first that exists.
_ENDINGS = ("", ".yml", ".yaml", ".json")


class Definition(NamedTuple):
    name: str
    value: Any
    source: Source
    # Ansible's Group or Host.
    owner: Any = None
    # The one with the group_vars or host_vars. None for a variable in the inventory's own file.
    folder: str | None = None

    def __str__(self) -> str:
        return str(self.source) or "the inventory's own file"


class Definitions:
    def __init__(self, loader: Any, inventory: Any, variables: Mapping[str, Any]) -> None:
        """`inventory` is Ansible's InventoryManager, and `variables` are those of any host."""
        self._loader, self._inventory = loader, inventory
        paths = [path for path in variables["ansible_inventory_sources"] if os.path.exists(path)]
        folders = (path if os.path.isdir(path) else os.path.dirname(path) for path in paths)
        self._folders = list(dict.fromkeys(map(os.path.realpath, folders)))
        self._playbook_folder = os.path.realpath(variables["playbook_dir"])
        # Where people keep their own playbooks, and the folders within an inventory's.
        self._nearby = [os.getcwd(), *map(os.path.dirname, self._folders)]
        self._nearby += [f"{at}/playbooks" for at in self._nearby]
        self._nearby += [f"{path}/{name}" for path in paths for name in _entries(path)]
        self._merges = constants.config.get_config_value("DEFAULT_HASH_BEHAVIOUR") == "merge"
        self._of_owner: dict[tuple[str, str, str], list[Definition]] = {}

    def of_host(self, name: str) -> dict[str, list[Definition]]:
        """By variable, in Ansible's usual order of precedence, so the last one wins."""
        host = self._inventory.get_host(name)
        everyone = [self._inventory.groups["all"]]
        groups = sort_groups([group for group in host.get_groups() if group.name != "all"])
        folders = list(dict.fromkeys([*self._folders, self._playbook_folder]))
        found = [each for group in everyone + groups for each in _ours(group.vars, Source(), group)]
        for owners in (everyone, groups):
            found += [
                each for at in folders for group in owners for each in self._in(at, "group_vars", group)
            ]
        found += _ours(host.vars, Source(), host)
        found += [each for at in folders for each in self._in(at, "host_vars", host)]
        by_name: dict[str, list[Definition]] = {}
        for each in found:
            by_name.setdefault(each.name, []).append(each)
        return by_name

    def surprises(self, host: str) -> Iterator[Note]:
        """A child group or a host is meant to beat its parents. The other winners are accidents of naming."""
        for name, (*beaten, winner) in self.of_host(host).items():
            if name in _ONLY_WITH_E:
                cause = "is needed before Ansible reads any host's variables; give it with -e"
                yield Note("reaches_no_host", name, cause, winner.source)
                continue
            if home := self._other_home(host, winner):
                cause = (
                    f"also reaches the hosts of {short_path(home)}, as Ansible gives every group_vars to the "
                    "hosts of all inventories; run one inventory at a time"
                )
                yield Note("other_inventory", name, cause, winner.source)
            is_merged = self._merges and isinstance(winner.value, dict)
            for loser in () if is_merged else beaten:
                if why := self._why_it_loses(loser, winner):
                    advice = _ADVICE.get(name, "Keep one of the two")
                    cause = f"Ansible takes this one, and drops the one in {loser}: {why}. {advice}"
                    yield Note("defined_twice", name, cause, winner.source)

    def _why_it_loses(self, loser: Definition, winner: Definition) -> str | None:
        if loser.owner is winner.owner:
            return f"both are for {loser.owner.name}"
        is_host = winner.owner is self._inventory.hosts.get(winner.owner.name)
        if is_host or loser.value == winner.value or loser.owner in winner.owner.get_ancestors():
            return None
        if loser.folder is None and winner.folder is not None:
            return "group_vars beat the variables in an inventory's own file"
        is_narrower = set(winner.owner.get_hosts()) < set(loser.owner.get_hosts())
        if is_narrower or winner.owner.priority > loser.owner.priority:
            return None
        return (
            f"a host that is in both {loser.owner.name} and {winner.owner.name} "
            "gets the group that Ansible reads last"
        )

    def _other_home(self, host: str, definition: Definition) -> str | None:
        """A folder with no hosts of its own is there to be shared."""
        home = self._homes.get(host)
        is_for_group = definition.owner is not self._inventory.hosts.get(host)
        is_foreign = definition.folder != home and definition.folder in self._homes.values()
        return home if definition.folder and is_for_group and is_foreign else None

    @functools.cached_property
    def _homes(self) -> dict[str, str | None]:
        """The folder of the inventory that has each host."""

        def home(host: Any) -> str | None:
            path = os.path.realpath(host.vars.get("inventory_dir") or "/") + "/"
            return max((at for at in self._folders if path.startswith(f"{at}/")), key=len, default=None)

        return {name: home(host) for name, host in self._inventory.hosts.items()} if self._folders[1:] else {}

    def unread(self, *, with_empty_groups: bool) -> Iterator[Note]:
        """What is in files that Ansible reads for no host of the whole inventory."""
        for kind in ("group_vars", "host_vars"):
            read = [os.path.realpath(f"{at}/{kind}") for at in (*self._folders, self._playbook_folder)]
            causes = [
                each for at in dict.fromkeys(read) for each in self._misnamed(at, kind, with_empty_groups)
            ]
            far = (
                f"a collection's playbook reads only the {kind} beside the inventory; "
                f"move it to {short_path(read[0]) if self._folders else 'the folder of an inventory'}"
            )
            for at in dict.fromkeys(os.path.realpath(f"{at}/{kind}") for at in self._nearby):
                causes += [(at, entry, far) for entry in _entries(at) if at not in read]
            for at, entry, cause in causes:
                for each in self._read(at, entry):
                    yield Note("reaches_no_host", each.name, f"reaches no host, as {cause}", each.source)

    def _misnamed(self, folder: str, kind: str, with_empty_groups: bool) -> Iterator[tuple[str, str, str]]:
        entries, is_group = dict.fromkeys(_entries(folder)), kind == "group_vars"
        owners = self._inventory.groups if is_group else self._inventory.hosts

        def first(name: str) -> str:
            return next((name + ending for ending in _ENDINGS if name + ending in entries), name)

        for entry in entries:
            stem, ending = os.path.splitext(entry)
            name = stem if ending in _ENDINGS and entry not in owners else entry
            if is_group and (name not in owners or (with_empty_groups and not owners[name].get_hosts())):
                place = short_path(f"{folder}/{first('all')}") + "/" * (first("all") == "all")
                yield folder, entry, f"no host is in a group {name}; for all hosts, put it in {place}"
            elif name not in owners and name != "localhost":
                yield folder, entry, f"the inventory has no host {name}"
            elif first(name) != entry:
                yield folder, entry, f"Ansible reads {short_path(f'{folder}/{first(name)}')} in its place"

    def _in(self, folder: str, kind: str, owner: Any) -> list[Definition]:
        key = (folder, kind, owner.name)
        if key not in self._of_owner:
            found = self._read(f"{folder}/{kind}", owner.name)
            self._of_owner[key] = [each._replace(owner=owner, folder=folder) for each in found]
        return self._of_owner[key]

    def _read(self, folder: str, name: str) -> Iterator[Definition]:
        # Only what Ansible itself does not read can fail here.
        with contextlib.suppress(OSError):
            for path in self._loader.find_vars_files(folder, name):
                with contextlib.suppress(AnsibleError):
                    yield from _ours(
                        self._loader.load_from_file(path, cache="none"), Source(short_path(path))
                    )


def _entries(folder: str) -> list[str]:
    """Without hidden files, backups and samples, such as all.yml.example."""
    with contextlib.suppress(OSError):
        names = sorted(os.listdir(folder))
        return [name for name in names if not re.search(r"^\.|~$|\.(ya?ml|json)\.", name)]
    return []


def _ours(content: object, file: Source, owner: Any = None) -> list[Definition]:
    return [
        Definition(str(key), value, (source_of(key) if file.file else source_of(value)) or file, owner)
        for key, value in (content.items() if isinstance(content, dict) else ())
        if key in our_variables()
    ]
