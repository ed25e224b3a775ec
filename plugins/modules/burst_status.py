#!/usr/bin/python
# Copyright The cpuburst maintainers
# SPDX-License-Identifier: Apache-2.0

from __future__ import annotations

DOCUMENTATION = r"""
module: burst_status
short_description: Ask the installed helper whether the node is as its policy says
version_added: 0.1.0
description:
  - Runs C(cpuburst status) and looks at the triggers. Changes nothing, and starts no pass.
  - A fault is returned, not failed on, and only if it is there at every look until O(timeout).
author: The cpuburst maintainers (@cpuburst)
extends_documentation_fragment:
  - cpuburst.node.attributes
  - cpuburst.node.attributes.node
  - cpuburst.node.attributes.read_only
options:
  bin_dir:
    description: Where the command C(cpuburst) is.
    type: path
    default: /usr/local/bin
  agent:
    description: Whether the agent must be running.
    type: bool
    default: true
  kubeconfig:
    description: Unless it is empty or C(off), the agent must be watching the API server.
    type: str
    default: ""
  timeout:
    description: Seconds that a fault may last. The default outlasts one round of the node's timer.
    type: int
    default: 40
  namespace:
    description: Look only at the containers of this namespace.
    type: str
  pod:
    description: Look only at the containers of this pod, given as C(NAMESPACE/NAME).
    type: str
"""

EXAMPLES = r"""
- name: Ask the node
  cpuburst.node.burst_status:
  register: answer
"""

RETURN = r"""
node:
  description:
    - Always has C(state) and C(faults).
    - Unless the state is C(not_installed) or C(error), also C(mode), C(policy_hash), C(nri), C(containers),
      C(granted), C(raised), C(repairs), C(reasons), C(warnings) and C(lending_disabled).
    - With O(namespace) or O(pod), C(selected) has those containers as C(cpuburst status --json) gives them.
  returned: success
  type: dict
"""

import json
import os
import time

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.cpuburst.base.errors import BadInput
from ..module_utils.cpuburst.policy.pod_filter import PodFilter, parse_pod_filter
from ..module_utils.cpuburst.status.report import Report
from ..module_utils.provision.health import health, lasting_health
from ..module_utils.provision.kubeconfig_choice import kubeconfig_choice
from ..module_utils.provision.units import PATH, TIMER, Units

PAUSE_S = 2


def look(module: AnsibleModule, command: str, only: PodFilter, *, wants_api: bool) -> Report:
    _code, output, errors = module.run_command([command, "status", "--json"])
    try:
        report = json.loads(output)
    except ValueError:
        report = {"error": f"{command} gave no status: {errors.strip()[-200:]}"}
    states = Units(module).states()
    return health(
        report,
        {name: states[name].get("ActiveState", "not running") for name in (PATH, TIMER)},
        wants_agent=module.params["agent"],
        wants_api=wants_api,
        only=only,
    )


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            "bin_dir": {"type": "path", "default": "/usr/local/bin"},
            "agent": {"type": "bool", "default": True},
            "kubeconfig": {"type": "str", "default": ""},
            "timeout": {"type": "int", "default": 40},
            "namespace": {"type": "str"},
            "pod": {"type": "str"},
        },
        supports_check_mode=True,
    )
    try:
        only = parse_pod_filter(module.params["namespace"], module.params["pod"], ("namespace", "pod"))
        wants_api = bool(kubeconfig_choice(module.params["kubeconfig"]))
    except BadInput as error:
        module.fail_json(msg=str(error))
    command = os.path.join(module.params["bin_dir"], "cpuburst")
    if not os.path.exists(command):
        module.exit_json(changed=False, node={"state": "not_installed", "faults": []})
    deadline = time.monotonic() + module.params["timeout"]

    def wait() -> bool:
        if time.monotonic() >= deadline:
            return False
        time.sleep(PAUSE_S)
        return True

    node = lasting_health(lambda: look(module, command, only, wants_api=wants_api), wait)
    module.exit_json(changed=False, node=node)


if __name__ == "__main__":
    main()
