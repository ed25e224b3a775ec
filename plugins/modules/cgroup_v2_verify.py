#!/usr/bin/python
# Copyright The cpuburst maintainers
# SPDX-License-Identifier: Apache-2.0

from __future__ import annotations

DOCUMENTATION = r"""
module: cgroup_v2_verify
short_description: Check a node's cgroup mode from its mounts (internal)
version_added: 0.1.0
description:
  - Serves the role C(cgroup_v2), and can change in any release.
  - Fails unless the node is in the wanted mode, on cgroup v2 with the controllers cpu and memory.
    Changes nothing.
author: The cpuburst maintainers (@cpuburst)
extends_documentation_fragment:
  - cpuburst.node.attributes
  - cpuburst.node.attributes.node
  - cpuburst.node.attributes.read_only
options:
  state:
    description: V(present) wants cgroup v2, V(absent) any other mode.
    type: str
    choices: [present, absent]
    default: present
  kubelet:
    description: Also wait until kubelet has run for 10 s.
    type: bool
    default: false
  timeout:
    description: Seconds that kubelet gets to start.
    type: int
    default: 600
seealso:
  - module: cpuburst.node.cgroup_v2_boot
"""

EXAMPLES = r"""
- name: Check that the node came back on cgroup v2
  cpuburst.node.cgroup_v2_verify:
    kubelet: true
"""

RETURN = r"""
mode:
  description: The cgroup mode.
  returned: success
  type: str
  sample: v2
cause:
  description: One word for what is wrong.
  returned: failure
  type: str
  sample: wrong-mode
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.boot.migration import verify_mounts, wait_for_kubelet
from ..module_utils.boot.system import BootRefusal, System
from ..module_utils.cpuburst.util.paths import NodePaths


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            "state": {"type": "str", "choices": ["present", "absent"], "default": "present"},
            "kubelet": {"type": "bool", "default": False},
            "timeout": {"type": "int", "default": 600},
        },
        supports_check_mode=True,
    )
    system = System(NodePaths())
    try:
        verify_mounts(system, want_v2=module.params["state"] == "present")
        if module.params["kubelet"]:
            wait_for_kubelet(system, module.params["timeout"])
    except BootRefusal as refusal:
        module.fail_json(msg=str(refusal), cause=refusal.cause)
    module.exit_json(changed=False, mode=system.mode())


if __name__ == "__main__":
    main()
