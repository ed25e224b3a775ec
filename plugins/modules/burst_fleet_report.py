#!/usr/bin/python
# Copyright The cpuburst maintainers
# SPDX-License-Identifier: Apache-2.0

from __future__ import annotations

DOCUMENTATION = r"""
module: burst_fleet_report
short_description: Print one report for all hosts of a play
version_added: 0.1.0
description:
  - The last step of the playbooks C(survey), C(validate), C(status), C(disable), C(enable) and C(why).
    Run it once; it connects to nothing.
  - For O(kind=validate) it checks every host's variables by itself.
  - For O(kind=survey) and O(kind=status) it reads what each host registered
    as C(cpuburst_facts_result) from M(cpuburst.node.burst_facts),
    as C(cpuburst_check_result) from M(cpuburst.node.burst_policy_check), and as C(cpuburst_status_result)
    from M(cpuburst.node.burst_status).
  - For O(kind=brake) it reads C(cpuburst_brake_result) from M(cpuburst.node.burst_brake), and fails if a host
    failed or was not reached.
  - For O(kind=why) it reads C(cpuburst_why_result) from M(cpuburst.node.burst_why), and fails if no host
    runs the pod.
  - It fails on a mistake in any host's variables with O(kind=validate), and on drift with O(kind=status).
author: The cpuburst maintainers (@cpuburst)
extends_documentation_fragment:
  - cpuburst.node.attributes
  - cpuburst.node.attributes.controller
attributes:
  check_mode:
    support: partial
    details: It writes its files on the controller in check mode too.
  diff_mode:
    support: none
options:
  kind:
    description: Which report.
    type: str
    choices: [survey, validate, status, brake, why]
    required: true
  json_file:
    description: A file on the controller that gets the report as JSON, also in check mode.
    type: path
  pods_file:
    description: For O(kind=validate), a file on the controller from C(kubectl get pods -A -o json).
    type: path
  baseline_file:
    description: For O(kind=validate), the O(json_file) of an earlier run, against which changes are shown.
    type: path
  markdown_file:
    description: For O(kind=validate), a file on the controller that gets the report as Markdown.
    type: path
  namespace:
    description: For O(kind=status), the namespace that the hosts were asked about.
    type: str
  pod:
    description: For O(kind=status) and O(kind=why), the pod that the hosts were asked about.
    type: str
"""

EXAMPLES = r"""
- name: Examine each node
  cpuburst.node.burst_facts:
  register: cpuburst_facts_result

- name: Show the fleet
  cpuburst.node.burst_fleet_report:
    kind: survey
  run_once: true
"""

RETURN = r"""
msg:
  description: The hosts at fault, or what is wrong with a file.
  returned: failure
  type: str
  sample: "Drift on 1 host: node-07"
"""
