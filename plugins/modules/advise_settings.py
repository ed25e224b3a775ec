#!/usr/bin/python
# Copyright The cpuburst maintainers
# SPDX-License-Identifier: Apache-2.0

from __future__ import annotations

DOCUMENTATION = r"""
module: advise_settings
short_description: Check the settings of an advice run before sampling begins (internal)
version_added: 0.1.0
description:
  - Serves the playbook C(advise), and can change in any release.
  - Runs on the controller, connects to nothing and writes nothing.
  - Relative paths start at the folder in which Ansible was started.
author: The cpuburst maintainers (@cpuburst)
extends_documentation_fragment:
  - cpuburst.node.attributes
  - cpuburst.node.attributes.controller
  - cpuburst.node.attributes.read_only
options:
  action:
    description:
      - V(sample) waits for the result. V(start) leaves the nodes sampling, until V(collect) or V(cancel).
      - By default V(sample) for up to 30 minutes, and V(start) for longer.
    type: str
    default: ""
    version_added: 0.3.0
  duration:
    description: How long to sample, from V(5s) to V(7d).
    type: str
    default: 60s
  output:
    description: The folder for the results. By default a new one, named after the time.
    type: path
    default: ""
  baseline:
    description: An earlier run's C(advice.json), or its folder, to compare with.
    type: path
    default: ""
  exclude_namespaces:
    description: Namespaces that are reported, but get no rule.
    type: list
    elements: str
    default: [kube-system]
  namespace:
    description: Sample only the pods of this namespace.
    type: str
    default: ""
    version_added: 0.2.0
  pod:
    description: Sample only this pod, as V(NAMESPACE/NAME), or by its name alone beside O(namespace).
    type: str
    default: ""
    version_added: 0.2.0
"""

EXAMPLES = r"""
- name: Check the settings
  cpuburst.node.advise_settings:
    duration: 5m
    baseline: before/advice.json
  register: checked
"""

RETURN = r"""
settings:
  description:
    - For M(cpuburst.node.advise_report).
    - Its C(seconds), C(namespace) and C(pod) are for M(cpuburst.node.advise_sample).
  returned: success
  type: dict
"""
