#!/usr/bin/python
# Copyright The cpuburst maintainers
# SPDX-License-Identifier: Apache-2.0

from __future__ import annotations

DOCUMENTATION = r"""
module: burst_brake
short_description: Internal. Switch the helper, or its lending, off or on again
version_added: 0.2.0
description:
  - This module serves the collection's playbooks, and may change in any release.
  - Runs C(cpuburst disable), C(cpuburst disable --lending) or C(cpuburst enable). Needs no valid policy.
  - The command runs even if the node already is as asked, so that it finishes what an earlier one could not.
author: The cpuburst maintainers (@cpuburst)
extends_documentation_fragment:
  - cpuburst.node.attributes
  - cpuburst.node.attributes.node
attributes:
  check_mode:
    support: full
  diff_mode:
    support: none
options:
  state:
    description: V(disabled) puts the brake on, and V(enabled) lifts either kind of brake.
    type: str
    choices: [disabled, enabled]
    required: true
  lending_only:
    description: With O(state=disabled), stop loans and keep burst. A node that is switched off stays so.
    type: bool
    default: false
  bin_dir:
    description: Where the command C(cpuburst) is.
    type: path
    default: /usr/local/bin
"""

EXAMPLES = r"""
- name: Stop all loans
  cpuburst.node.burst_brake:
    state: disabled
    lending_only: true
"""

RETURN = r"""
brake:
  description:
    - C(state) is C(disabled), C(lending_disabled), C(enabled), C(not_installed) or C(failed).
    - C(reason) says what failed, or what is wrong with an enabled node's policy.
  returned: always
  type: dict
"""

import json
import os
from typing import NoReturn

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.cpuburst.util.errors import BadInput
from ..module_utils.cpuburst.util.paths import NodePaths
from ..module_utils.provision.brake import brake_state


def run(module: AnsibleModule, command: list[str]) -> tuple[int, str]:
    """The exit code, and what went wrong."""
    code, output, errors = module.run_command([*command, "--json"])
    try:
        report = json.loads(output)
    except ValueError:
        return code or 1, f"{command[0]} gave no answer: {errors.strip()[-200:]}"
    if not code:
        return code, ""
    return code, report.get("error") or "; ".join((report["failures"] or report["warnings"])[:3])


def fail(module: AnsibleModule, reason: str, changed: bool = False) -> NoReturn:
    module.fail_json(msg=reason, changed=changed, brake={"state": "failed", "reason": reason})


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            "state": {"type": "str", "required": True, "choices": ["disabled", "enabled"]},
            "lending_only": {"type": "bool", "default": False},
            "bin_dir": {"type": "path", "default": "/usr/local/bin"},
        },
        supports_check_mode=True,
    )
    paths = NodePaths()
    # The installed helper does it, as the running agent would ignore a flag that only a later release knows.
    helper = paths.at(os.path.join(module.params["bin_dir"], "cpuburst"))
    if not os.path.exists(helper):
        if os.path.exists(paths.settings):
            fail(module, f"cpuburst is installed, but not as {helper}; set burst_bin_dir")
        module.exit_json(changed=False, brake={"state": "not_installed", "reason": ""})

    before, wanted = brake_state(paths), module.params["state"]
    arguments = ["enable"] if wanted == "enabled" else ["disable"]
    if wanted == "disabled" and module.params["lending_only"]:
        arguments.append("--lending")
        wanted = "disabled" if before == "disabled" else "lending_disabled"
    if module.check_mode:
        module.exit_json(changed=before != wanted, brake={"state": wanted, "reason": ""})

    code, reason = run(module, [helper, *arguments])
    after = brake_state(paths)
    # `enable` has done its part where only the policy is broken or missing.
    if after != wanted or (code and (wanted, code) != ("enabled", BadInput.exit_code)):
        fail(module, f"it is now {after}, and {reason or 'the command did not change that'}", after != before)
    module.exit_json(changed=after != before, brake={"state": after, "reason": reason})


if __name__ == "__main__":
    main()
