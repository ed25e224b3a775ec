"""A host's variables as the roles would see them, and the lines that set them."""

from __future__ import annotations

import copy
import functools
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml
from ansible.errors import AnsibleError

from ...module_utils.cpuburst.util.errors import BadInput
from .notes import Children, Source, short_path, source_within

try:
    from ansible._internal._datatag._tags import Origin
except ImportError:  # Before ansible-core 2.19, a value has its position as an attribute.
    Origin = None  # type: ignore[assignment, misc]

_ROOT = Path(__file__).parents[3]


@functools.cache
def role_options(roles: str = "*") -> dict[str, dict[str, Any]]:
    """The roles' variables, from the argument specs that Ansible itself checks when a role starts."""
    return {
        name: option
        for path in sorted(_ROOT.glob(f"roles/{roles}/meta/argument_specs.yml"))
        for name, option in yaml.safe_load(path.read_bytes())["argument_specs"]["main"]["options"].items()
    }


@functools.cache
def playbook_variables() -> frozenset[str]:
    """Playbooks have no argument specs, so these are the names that they read or register."""
    texts = (path.read_text(encoding="utf-8") for path in (_ROOT / "playbooks").rglob("*.yml"))
    return frozenset(name for text in texts for name in re.findall(r"\bcpuburst_\w+", text))


@functools.cache
def our_variables() -> frozenset[str]:
    return playbook_variables().union(role_options())


@functools.cache
def _defaults() -> dict[str, Any]:
    return {name: option["default"] for name, option in role_options().items() if "default" in option}


class Variables:
    def __init__(self, written: Mapping[str, Any], templar: Any) -> None:
        """`written` holds the variables before templating."""
        self.written = written
        self._templar = templar
        sources = written.get("ansible_inventory_sources", ())
        # The files and folders given with -i, which also takes a list of hosts.
        self.inventories = [source for source in sources if os.path.exists(source)]

    def get(self, name: str, facts: Mapping[str, Any] | None = None) -> Any:
        """None for a variable that is not set and has no default."""
        default = _defaults().get(name)
        if name not in self.written:
            return default
        # Templating the grants of 30 teams for each of 400 hosts would take most of a run.
        if _is_plain(self.written[name]):
            return self.written[name]
        known = {**_defaults(), **self.written, **(facts or {})}
        if facts and "hostvars" in known:
            known["hostvars"] = _with_facts(known["hostvars"], known["inventory_hostname"], facts)
        templar = self._templar.copy_with_new_env(available_variables=known)
        try:
            value = templar.template({name: self.written[name]}).get(name, default)
        except AnsibleError as error:
            # Ansible 2.18 puts the whole value before the cause.
            cause = " ".join(str(error).split())[-300:]
            raise BadInput(name, f"cannot be worked out on the controller: {cause}") from None
        return default if isinstance(value, str) and value.startswith("__omit_place_holder__") else value

    def locate(self, place: str) -> Source:
        name = re.split(r"[.\[,]", place)[0]
        # Not by the variable's key, which Ansible keeps from the first file that sets it.
        return source_within(self.written.get(name), place[len(name) :], source_of, _children)


def _with_facts(hostvars: Any, host: str, facts: Mapping[str, Any]) -> Any:
    """A copy of Ansible's HostVars, which looks up every host through `raw_get`."""
    view = copy.copy(hostvars)
    view.raw_get = lambda name: (
        {**hostvars.raw_get(name), **facts} if name == host else hostvars.raw_get(name)
    )
    return view


def _is_plain(value: object) -> bool:
    if isinstance(value, (dict, list)):
        return all(map(_is_plain, [*value, *value.values()] if isinstance(value, dict) else value))
    return "{" not in value if isinstance(value, str) else value is None or isinstance(value, (int, float))


def _children(value: object) -> Children:
    if isinstance(value, dict):
        return {str(key): (key, child) for key, child in value.items()}
    return value if isinstance(value, list) else None


def source_of(value: object) -> Source | None:
    origin = Origin.get_tag(value) if Origin is not None else None
    file, line = (origin.path, origin.line_num) if origin else getattr(value, "ansible_pos", (None, None))[:2]
    return Source(short_path(file), line) if file and file.startswith("/") else None
