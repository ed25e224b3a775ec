from __future__ import annotations

DOCUMENTATION = r"""
name: joined_policy
short_description: The policy that a host gets, with the teams' rules in it
version_added: 0.2.0
description:
  - Joins C(burst_extra_rules), C(burst_policy) and the files in C(burst_teams_dir) into one ordinary policy.
  - Fails with every mistake in them.
author: The cpuburst maintainers (@cpuburst)
"""

EXAMPLES = r"""
- name: Show the policy
  ansible.builtin.debug:
    msg: "{{ lookup('cpuburst.node.joined_policy') }}"
"""

RETURN = r"""
_list:
  description: The policy, as the only element.
  type: list
  elements: dict
"""

import json
from typing import Any

from ansible.errors import AnsibleLookupError
from ansible.plugins.lookup import LookupBase

from ..module_utils.cpuburst.util.errors import BadInput
from ..plugin_utils.validate.joining import PARTS, join
from ..plugin_utils.validate.variables import Variables


class LookupModule(LookupBase):
    def run(self, terms: list[Any], variables: Any = None, **kwargs: Any) -> list[Any]:
        host = Variables(variables, self._templar)
        try:
            joined = join({name: host.get(name) for name in PARTS}, host.locate, host.inventories)
        except BadInput as error:
            raise AnsibleLookupError(str(error)) from None
        if joined.text is None:
            raise AnsibleLookupError("\n".join(map(str, joined.mistakes)))
        return [json.loads(joined.text)]
