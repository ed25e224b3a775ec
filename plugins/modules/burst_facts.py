#!/usr/bin/python
# Copyright The cpuburst maintainers
# SPDX-License-Identifier: Apache-2.0

from __future__ import annotations

DOCUMENTATION = r"""
module: burst_facts
short_description: Internal. Find out whether a node can give containers CPU burst
version_added: 0.1.0
description:
  - This module serves the collection's playbooks and roles, and may change in any release.
  - Reads the node's kernel, cgroups, kubelet and runtime, and judges them against a policy. Changes nothing.
  - The fact is what C(cpuburst preflight --json) prints.
author: The cpuburst maintainers (@cpuburst)
extends_documentation_fragment:
  - cpuburst.node.attributes
  - cpuburst.node.attributes.node
  - cpuburst.node.attributes.read_only
options:
  policy:
    description: The policy to judge by. By default the node's own, or else one that needs burst.
    type: json
  runtime_endpoint:
    description: The CRI socket, as C(unix:///path), if it is not found by itself.
    type: str
    default: ""
  nri:
    description:
      - When the agent is to register with NRI. With V(off), NRI does not count as a signal of resizes.
      - By default the node's own setting, or else V(auto).
    type: str
    choices: [auto, always, "off"]
    version_added: 0.2.0
  nri_socket:
    description: Where the runtime's NRI socket is, if it is on.
    type: path
    default: /run/nri/nri.sock
"""

EXAMPLES = r"""
- name: Look at the node
  cpuburst.node.burst_facts:
"""

RETURN = r"""
ansible_facts:
  description: The facts.
  returned: always
  type: complex
  contains:
    burst_preflight:
      description: The findings, with a C(verdict) of C(ready), C(waiting), C(disabled) or C(unsupported).
      type: dict
"""

import contextlib
import platform
import sys
from typing import Any

from ansible.module_utils.basic import AnsibleModule


def too_old_python() -> dict[str, Any]:
    version = platform.python_version()
    cause, remedy = f"Python {version} is too old", "Set ansible_python_interpreter to 3.9 or later"
    return {
        "python": {"version": version},
        "verdict": "unsupported",
        "summary": f"{cause}. {remedy}.",
        "problems": [{"code": "old_python", "cause": cause, "remedy": remedy}],
        "warnings": [],
    }


def examine(module: AnsibleModule) -> dict[str, Any]:
    # The helper cannot even be imported before Python 3.9.
    from ..module_utils.cpuburst.node.observer import Observer
    from ..module_utils.cpuburst.node.policy_store import PolicyStore
    from ..module_utils.cpuburst.node.settings import settings_or_defaults
    from ..module_utils.cpuburst.policy.parse import load_policy
    from ..module_utils.cpuburst.report.preflight import gather_facts
    from ..module_utils.cpuburst.report.verdict import judge
    from ..module_utils.cpuburst.util.errors import BadInput, CpuburstError
    from ..module_utils.cpuburst.util.paths import NodePaths

    paths, given = NodePaths(), module.params
    settings = settings_or_defaults(paths)
    settings = settings._replace(nri=given["nri"] or settings.nri)
    try:
        observer = Observer(
            paths,
            settings=settings._replace(
                runtime_endpoint=given["runtime_endpoint"], nri_socket=given["nri_socket"]
            ),
        )
        policy = load_policy(given["policy"].encode()) if given["policy"] else None
        with contextlib.suppress(BadInput):
            policy = policy or PolicyStore(paths).load().policy
        facts = gather_facts(observer)
    except (CpuburstError, OSError) as error:
        module.fail_json(msg=str(error))
    return {**facts, **judge(facts, policy)}


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            "policy": {"type": "json"},
            "runtime_endpoint": {"type": "str", "default": ""},
            "nri": {"type": "str", "choices": ["auto", "always", "off"]},
            "nri_socket": {"type": "path", "default": "/run/nri/nri.sock"},
        },
        supports_check_mode=True,
    )
    facts = examine(module) if sys.version_info[:2] >= (3, 9) else too_old_python()
    for warning in facts["warnings"]:
        module.warn(f"{warning['cause']}. {warning['remedy']}.")
    module.exit_json(changed=False, ansible_facts={"burst_preflight": facts})


if __name__ == "__main__":
    main()
