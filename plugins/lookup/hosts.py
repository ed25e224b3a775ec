from __future__ import annotations

DOCUMENTATION = r"""
name: hosts
short_description: Internal. The hosts that a playbook of this collection runs on
version_added: 0.2.0
description:
  - This lookup serves the collection's playbooks, and may change in any release.
  - Gives the host pattern that it is given, for a play's C(hosts).
  - Fails if no host is left once C(--limit) is applied, where Ansible would skip the play and pass.
author: The cpuburst maintainers (@cpuburst)
options:
  _terms:
    description: A host pattern.
    required: true
"""

EXAMPLES = r"""
- name: Run on at least one host
  hosts: "{{ lookup('cpuburst.node.hosts', 'workers') }}"
"""

RETURN = r"""
_list:
  description: The pattern, as the only element.
  type: list
"""

from typing import Any

from ansible import context
from ansible.errors import AnsibleLookupError
from ansible.plugins.lookup import LookupBase
from ansible.plugins.lookup.inventory_hostnames import LookupModule as InventoryHostnames


class LookupModule(LookupBase):
    def run(self, terms: list[Any], variables: Any = None, **kwargs: Any) -> list[Any]:
        matched = InventoryHostnames(self._loader).run(terms[0], variables)
        # Until the play has its own, ansible_play_hosts_all is what --limit leaves of the inventory.
        allowed = {*variables["ansible_play_hosts_all"], "localhost"}
        if allowed.isdisjoint(matched) and not context.CLIARGS.get("syntax"):
            raise AnsibleLookupError("No host matches. Check -i, --limit and cpuburst_hosts.")
        return terms
