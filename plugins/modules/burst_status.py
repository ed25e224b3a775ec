#!/usr/bin/python
# Copyright The cpuburst maintainers
# SPDX-License-Identifier: Apache-2.0

from __future__ import annotations

DOCUMENTATION = r"""
module: burst_status
short_description: Internal. Ask the installed helper whether the node is as its policy says
version_added: 0.1.0
description:
  - This module serves the collection's playbooks and roles, and may change in any release.
  - It runs C(cpuburst status) and looks at the triggers. A fault counts only if it is there at every look
    until O(timeout), so pods that come and go make none.
author: The cpuburst maintainers (@cpuburst)
extends_documentation_fragment:
  - cpuburst.node.attributes
  - cpuburst.node.attributes.node
  - cpuburst.node.attributes.read_only
options:
  verify:
    description:
      - First runs C(cpuburst.service), sandbox and all, and fails on a fault. Otherwise faults are returned.
      - That is no change, as the node's triggers do the same work all the time.
        Check mode only passes on the node's warnings.
    type: bool
    default: false
    version_added: 0.3.0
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
      With O(verify), the node's own settings decide that.
    type: str
    default: ""
  timeout:
    description: Seconds that a fault may last. The default outlasts one round of the node's timer.
    type: int
    default: 40
  namespace:
    description: Look only at the containers of this namespace.
    type: str
    version_added: 0.2.0
  pod:
    description: Look only at the containers of this pod, given as C(NAMESPACE/NAME).
    type: str
    version_added: 0.2.0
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
    - Unless the state is C(not_installed) or C(error), also C(version), C(mode) and C(lending_disabled).
    - On the controller's release, also C(policy_hash), C(nri), C(containers), C(granted), C(raised),
      C(repairs), C(reasons), C(withheld) and C(warnings).
    - With O(namespace) or O(pod), C(selected) has those containers as C(cpuburst status --json) gives them.
  returned: success
  type: dict
summary:
  description: One line about the node.
  returned: with O(verify)
  type: str
  sample: "active: 12 of 40 containers have burst or scaling"
reasons:
  description: How many containers there are for each reason that C(cpuburst status) gives.
  returned: with O(verify)
  type: dict
"""

import json
import os
import time
from typing import Callable

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.cpuburst.node.settings import load_settings
from ..module_utils.cpuburst.policy.pods import parse_pod_filter
from ..module_utils.cpuburst.report.status import Report
from ..module_utils.cpuburst.util.errors import BadInput
from ..module_utils.cpuburst.util.paths import NodePaths
from ..module_utils.cpuburst.util.text import printable
from ..module_utils.provision.files import METRICS_FILE
from ..module_utils.provision.health import Expected, health, lasting_health
from ..module_utils.provision.kubeconfig_choice import kubeconfig_choice
from ..module_utils.provision.units import AGENT, METRICS, PATH, SERVICE, TIMER, Units

PAUSE_S = 1


def look(module: AnsibleModule, helper: str, expected: Expected) -> Report:
    _code, output, errors = module.run_command([helper, "status", "--json"])
    try:
        report = json.loads(output)
    except ValueError:
        report = {"error": f"{helper} gave no status: {errors.strip()[-200:]}"}
    states = Units(module, NodePaths()).states()
    triggers = {name: states[name].get("ActiveState", "not running") for name in (PATH, TIMER)}
    return health(report, triggers, expected)


def pauses(seconds: int) -> Callable[[], bool]:
    deadline = time.monotonic() + seconds

    def wait() -> bool:
        if time.monotonic() >= deadline:
            return False
        time.sleep(PAUSE_S)
        return True

    return wait


def status(module: AnsibleModule, helper: str) -> Report:
    given = module.params
    only = parse_pod_filter(given["namespace"], given["pod"], ("namespace", "pod"))
    expected = Expected(given["agent"], bool(kubeconfig_choice(given["kubeconfig"])), only)
    if not os.path.exists(helper):
        return {"node": {"state": "not_installed", "faults": []}}
    return {"node": lasting_health(lambda: look(module, helper, expected), pauses(given["timeout"]))}


def verify(module: AnsibleModule, helper: str) -> Report:
    paths = NodePaths()
    node: Report = {}
    if module.check_mode:
        if os.path.exists(helper):
            node = {"warnings": look(module, helper, Expected()).get("warnings", [])}
        summary = "nothing was applied, as this is check mode"
    elif not os.path.exists(paths.policy) and not os.path.exists(paths.last_good_policy):
        summary = f"waiting: no container gets burst until {paths.policy} is written"
        module.warn(summary)
    else:
        node = apply_and_read_back(module, helper, paths)
        have = "would have" if node["mode"] == "report" else "have"
        counts = f"{node['granted']} of {node['containers']} containers"
        summary = f"{node['state']}: {counts} {have} burst or scaling"
    for warning in node.get("warnings", ()):
        module.warn(printable(warning))
    return {"node": node, "summary": summary, "reasons": node.get("reasons", {})}


def apply_and_read_back(module: AnsibleModule, helper: str, paths: NodePaths) -> Report:
    settings = load_settings(paths)
    expected = Expected(module.params["agent"], bool(settings.api_server), is_rollout=True)
    metrics = paths.at(f"{settings.metrics_dir}/{METRICS_FILE}")
    began, has_run = time.time(), False

    def run_and_look() -> Report:
        nonlocal has_run
        # A restart, as a run that is under way may be of the helper we have just replaced.
        has_run = has_run or module.run_command(["systemctl", "restart", SERVICE])[0] == 0
        seen = look(module, helper, expected)
        if not has_run:
            seen["faults"][SERVICE] = f"{SERVICE} failed"
        if settings.metrics_dir and not (os.path.exists(metrics) and os.path.getmtime(metrics) >= began - 1):
            seen["faults"][METRICS] = f"no metrics arrive in {settings.metrics_dir}"
        return seen

    node = lasting_health(run_and_look, pauses(module.params["timeout"]))
    if node["faults"]:
        module.fail_json(
            msg=f"The node is not as its policy says: {'; '.join(node['faults'])}",
            journal=Units(module, paths).journal([SERVICE, AGENT, METRICS]),
        )
    return node


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            "verify": {"type": "bool", "default": False},
            "bin_dir": {"type": "path", "default": "/usr/local/bin"},
            "agent": {"type": "bool", "default": True},
            "kubeconfig": {"type": "str", "default": ""},
            "timeout": {"type": "int", "default": 40},
            "namespace": {"type": "str"},
            "pod": {"type": "str"},
        },
        supports_check_mode=True,
    )
    helper = NodePaths().at(os.path.join(module.params["bin_dir"], "cpuburst"))
    try:
        answer = (verify if module.params["verify"] else status)(module, helper)
    except BadInput as error:
        module.fail_json(msg=str(error))
    module.exit_json(changed=False, **answer)


if __name__ == "__main__":
    main()
