#!/usr/bin/python
# Copyright The cpuburst maintainers
# SPDX-License-Identifier: Apache-2.0

from __future__ import annotations

DOCUMENTATION = r"""
module: advise_report
short_description: Turn the nodes' samples into a policy and a report (internal)
version_added: 0.1.0
description:
  - Serves the playbook C(advise), and can change in any release.
  - Groups containers by workload, and writes C(advice.json), C(burst_policy.yml) and C(report.html).
  - Runs on the controller, and writes there in check mode too. Fails if no node was sampled.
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
  settings:
    description: What M(cpuburst.node.advise_settings) returned.
    type: dict
    required: true
  hosts:
    description: The hosts to report on, including those that failed.
    type: list
    elements: str
    required: true
  registered:
    description:
      - Names of the variables in which each host registered its tasks, in order.
      - One holds the result of M(cpuburst.node.advise_sample). If none does, the first failure is reported.
    type: list
    elements: str
    required: true
"""

EXAMPLES = r"""
- name: Write the report
  cpuburst.node.advise_report:
    settings: "{{ checked.settings }}"
    hosts: "{{ ansible_play_hosts_all }}"
    registered: [sample]
  run_once: true
"""

RETURN = r"""
is_complete:
  description: Whether every sample that was started has ended and was read.
  returned: success
  type: bool
summary:
  description: Lines of text, with the most pressing advice and where the files are.
  returned: success
  type: list
  elements: str
"""
