#!/usr/bin/python
# Copyright The cpuburst maintainers
# SPDX-License-Identifier: Apache-2.0

from __future__ import annotations

DOCUMENTATION = r"""
module: burst_fleet_report
short_description: Internal. Print one report for all hosts of a play
version_added: 0.1.0
description:
  - This module serves the collection's playbooks, and may change in any release.
  - It reads what the play's tasks registered on each host, and connects to nothing. Run it once.
  - It fails if an inventory source did not parse, or if a part of the host pattern matches nothing.
    With O(kind=inventory) it checks only that.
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
    choices: [inventory, site, survey, validate, status, brake, why]
    required: true
  json_file:
    description: A file on the controller that gets the report as JSON, also in check mode.
    type: path
  pods_file:
    description: For O(kind=validate), a file on the controller with pods or workloads.
    type: path
  baseline_file:
    description: For O(kind=validate), the O(json_file) of an earlier run, against which changes are shown.
    type: path
    version_added: 0.2.0
  markdown_file:
    description: For O(kind=validate), a file on the controller that gets the report as Markdown.
    type: path
    version_added: 0.2.0
  default_namespace:
    description: For O(kind=validate), the namespace of manifests in O(pods_file) that name none.
    type: str
    version_added: 0.3.0
  fail_on:
    description: For O(kind=validate), what fails the task, which is V(mistakes), V(losses) or V(warnings).
    type: str
    version_added: 0.3.0
  namespace:
    description: For O(kind=status), the namespace that the hosts were asked about.
    type: str
    version_added: 0.2.0
  pod:
    description: For O(kind=status) and O(kind=why), the pod that the hosts were asked about.
    type: str
    version_added: 0.2.0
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
