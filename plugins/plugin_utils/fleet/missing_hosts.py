"""Why a run may lack hosts that it was meant for. Ansible only warns of these, and passes."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from typing import Any

from ansible.inventory.manager import IGNORED, split_host_pattern
from ansible.utils.path import unfrackpath

# It need not exist, as an earlier play may have added the hosts.
_DEFAULT_SOURCE = "/etc/ansible/hosts"


def missing_hosts(inventory: Any, pattern: list[str], variables: Mapping[str, Any]) -> str | None:
    """`inventory` is Ansible's InventoryManager, and `pattern` the play's `hosts`."""
    # Ansible has no public list of the sources that it could read.
    parsed = set(inventory._inventory.processed_sources)
    causes = [
        f"Ansible could not read the inventory source {source}"
        for given in variables["ansible_inventory_sources"]
        for source in _sources(given if "," in given else unfrackpath(given, follow=False))
        if source not in parsed and (source != _DEFAULT_SOURCE or os.path.exists(source))
    ]
    limit = split_host_pattern(variables.get("ansible_limit") or "")
    # ansible-pull limits a run to every name that the node may have, with this one among them.
    if "127.0.0.1" in limit:
        limit = []
    for place, terms in (("cpuburst_hosts", split_host_pattern(pattern)), ("--limit", limit)):
        causes += [
            f"'{name}' in {place} matches no group or host"
            for name in (term.lstrip("!&") for term in terms if not term.startswith("@"))
            if name not in inventory.groups
            and not inventory.get_hosts(name, ignore_limits=True, ignore_restrictions=True)
        ]
    return f"Hosts may be missing from this run: {'; '.join(causes)}" if causes else None


def _sources(path: str) -> Iterator[str]:
    """A folder stands for the files in it that Ansible tries to read."""
    if not os.path.isdir(path):
        yield path
        return
    for name in sorted(os.listdir(path)):
        if not IGNORED.search(os.fsencode(name)):
            yield from _sources(os.path.join(path, name))
