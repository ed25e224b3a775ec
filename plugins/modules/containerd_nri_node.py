#!/usr/bin/python
# SPDX-License-Identifier: Apache-2.0

from __future__ import annotations

DOCUMENTATION = r"""
module: containerd_nri_node
short_description: Node side of the containerd tasks (internal)
description:
  - Called by M(cpuburst.node.containerd_nri) and M(cpuburst.node.containerd_nri_config). Not for playbooks.
  - Request and reply are masked, so that no log shows the content of a config file.
version_added: 0.1.0
author: The cpuburst maintainers (@cpuburst)
extends_documentation_fragment:
  - cpuburst.node.attributes
  - cpuburst.node.attributes.node
attributes:
  check_mode:
    support: partial
    details: It does what it is asked. Its callers ask for no change in check mode.
  diff_mode:
    support: none
options:
  operation:
    description: What to do.
    type: str
    required: true
    choices: [accepts, inspect, open, read, restart, write, write_checked]
  key:
    description: Unmasks the request and masks the reply.
    type: str
    required: true
  request:
    description: The masked arguments of the operation.
    type: str
    required: true
"""

EXAMPLES = r"""
- name: Use the public task instead
  cpuburst.node.containerd_nri_config:
    path: /etc/containerd/config.toml
"""

RETURN = r"""
reply:
  description: The masked result or refusal.
  type: str
  returned: success
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.containerd.messages import mask, unmask
from ..module_utils.containerd.operations import OPERATIONS, perform


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            "operation": {"type": "str", "required": True, "choices": sorted(OPERATIONS)},
            "key": {"type": "str", "required": True, "no_log": True},
            "request": {"type": "str", "required": True, "no_log": True},
        },
        # In check mode the action plugins ask only for operations that read.
        supports_check_mode=True,
    )
    key = module.params["key"]
    reply = perform(module.params["operation"], unmask(module.params["request"], key))
    module.exit_json(reply=mask(reply, key))


if __name__ == "__main__":
    main()
