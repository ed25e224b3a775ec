from __future__ import annotations

DOCUMENTATION = r"""
name: kubeconfig_choice
short_description: Read the variable burst_kubeconfig
version_added: 0.2.0
description:
  - Internal to the role C(cpuburst.node.burst).
  - Gives empty text for every spelling of C(off), so that the result can be a condition.
author: The cpuburst maintainers (@cpuburst)
options:
  _input:
    description: C(auto), C(off) or a path.
    type: raw
    required: true
"""

EXAMPLES = r"""
watches_pods: "{{ burst_kubeconfig | cpuburst.node.kubeconfig_choice != '' }}"
"""

RETURN = r"""
_value:
  description: C(auto), the path, or empty text.
  type: str
"""

from collections.abc import Callable

from ..module_utils.provision.kubeconfig_choice import kubeconfig_choice


class FilterModule:
    def filters(self) -> dict[str, Callable[..., object]]:
        return {"kubeconfig_choice": kubeconfig_choice}
