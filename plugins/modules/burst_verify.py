#!/usr/bin/python
# Copyright The cpuburst maintainers
# SPDX-License-Identifier: Apache-2.0

from __future__ import annotations

DOCUMENTATION = r"""
module: burst_verify
short_description: Apply the policy, and check the result against the kernel
version_added: 0.1.0
description:
  - Runs C(cpuburst.service), sandbox and all, then reads every container's burst back.
  - Fails if the same fault is there at every look until O(timeout), so pods that come and go do not fail it.
  - Never reports a change, as the node's triggers do the same work all the time.
author: The cpuburst maintainers (@cpuburst)
extends_documentation_fragment:
  - cpuburst.node.attributes
  - cpuburst.node.attributes.node
attributes:
  check_mode:
    support: none
    details: It runs a real pass, so it is skipped in check mode.
  diff_mode:
    support: none
options:
  agent:
    description: Whether the agent must be running.
    type: bool
    default: true
  timeout:
    description: Seconds that a fault may last.
    type: int
    default: 30
"""

EXAMPLES = r"""
- name: Apply and read back
  cpuburst.node.burst_verify:
"""

RETURN = r"""
summary:
  description: One line about the node.
  returned: success
  type: str
  sample: 12 of 40 containers have burst or scaling
reasons:
  description: How many containers there are for each reason that C(cpuburst status) gives.
  returned: success
  type: dict
"""

import os
import time
from collections import Counter

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.cpuburst.base.errors import CpuburstError
from ..module_utils.cpuburst.base.files import remove, touch
from ..module_utils.cpuburst.base.paths import NodePaths
from ..module_utils.cpuburst.base.text import printable
from ..module_utils.cpuburst.engine.reconciler import Reconciler
from ..module_utils.cpuburst.node.observer import Observer
from ..module_utils.cpuburst.node.settings import load_settings
from ..module_utils.cpuburst.policy.decide import GRANTED
from ..module_utils.cpuburst.status.report import Report, node_report
from ..module_utils.provision.files import METRICS_FILE
from ..module_utils.provision.readback import find_faults
from ..module_utils.provision.units import AGENT, METRICS, SERVICE, Units


def written_since(metrics_dir: str, moment: float) -> bool:
    path = os.path.join(metrics_dir, METRICS_FILE)
    return os.path.exists(path) and os.path.getmtime(path) >= moment - 1


def run_service(module: AnsibleModule, paths: NodePaths) -> bool:
    # Or it would leave the pass to a healthy agent, and prove nothing.
    touch(paths.pass_required_flag)
    try:
        # A restart, as a run that is under way may be of the helper we have just replaced.
        return bool(module.run_command(["systemctl", "restart", SERVICE])[0] == 0)
    finally:
        remove(paths.pass_required_flag)


def settled_report(module: AnsibleModule, reconciler: Reconciler) -> Report:
    settings = reconciler.observer.settings
    deadline = time.monotonic() + module.params["timeout"]
    lasting: dict[str, str] | None = None
    began, has_run = time.time(), False
    while True:
        has_run = has_run or run_service(module, reconciler.observer.paths)
        report = node_report(reconciler)
        faults = find_faults(report, wants_agent=module.params["agent"], wants_api=bool(settings.api_server))
        if not has_run:
            faults[SERVICE] = f"{SERVICE} failed"
        if settings.metrics_dir and not written_since(settings.metrics_dir, began):
            faults[METRICS] = f"no metrics arrive in {settings.metrics_dir}"
        lasting = {key: fault for key, fault in faults.items() if lasting is None or key in lasting}
        if not lasting:
            return report
        if "policy" in lasting or time.monotonic() > deadline:
            module.fail_json(
                msg="The node is not as its policy says: " + "; ".join(list(lasting.values())[:20]),
                journal=Units(module).journal([SERVICE, AGENT, METRICS]),
            )
        time.sleep(1)


def main() -> None:
    module = AnsibleModule(
        argument_spec={"agent": {"type": "bool", "default": True}, "timeout": {"type": "int", "default": 30}}
    )
    paths = NodePaths()
    if not os.path.exists(paths.policy) and not os.path.exists(paths.last_good_policy):
        summary = f"waiting: no container gets burst until {paths.policy} is written"
        module.warn(summary)
        module.exit_json(changed=False, summary=summary, reasons={})
    try:
        settings = load_settings(paths)
        reconciler = Reconciler(Observer(paths, settings))
        report = settled_report(module, reconciler)
        is_enforcing = report["state"] != "disabled" and not settings.only_reports
        if is_enforcing and not module.params["agent"] and reconciler.policies.load().policy.scales:
            raise CpuburstError(
                f"{paths.policy}: a max_quota over 100% needs the agent, which is not enabled"
            )
    except (CpuburstError, OSError) as error:
        module.fail_json(msg=str(error))
    for warning in report["warnings"][:20]:
        module.warn(printable(warning))
    reasons = Counter(row["reason"] for row in report["containers"])
    granted = sum(reasons[reason] for reason in GRANTED)
    have = "would have" if settings.only_reports else "have"
    summary = (
        f"{report['state']}: {granted} of {len(report['containers'])} containers {have} burst or scaling"
    )
    module.exit_json(changed=False, summary=summary, reasons=dict(reasons))


if __name__ == "__main__":
    main()
