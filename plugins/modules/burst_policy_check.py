#!/usr/bin/python
# Copyright The cpuburst maintainers
# SPDX-License-Identifier: Apache-2.0

from __future__ import annotations

DOCUMENTATION = r"""
module: burst_policy_check
short_description: Check a burst policy on the controller
version_added: 0.1.0
description:
  - Runs the helper's own parser on the policy, and checks that the other settings fit it.
  - It checks the host's variables for the role C(burst), and joins the policy from C(burst_policy),
    C(burst_extra_rules) and the teams' files.
  - Given any option but O(skip_unresolved), it checks the options and reads no variable.
  - Connects to nothing. A failure names the place and the cause of every mistake.
author: The cpuburst maintainers (@cpuburst)
extends_documentation_fragment:
  - cpuburst.node.attributes
  - cpuburst.node.attributes.controller
  - cpuburst.node.attributes.read_only
options:
  policy:
    description: The policy, as a map or as text. Beside other options, it is required while O(managed=true).
    type: raw
  managed:
    description: Whether the role writes the node's policy file.
    type: bool
    default: true
  mode:
    description: The role's C(burst_mode).
    type: str
    choices: [enforce, report]
    default: enforce
  agent_enabled:
    description: Whether the node runs the agent, which lending and O(kubeconfig) need.
    type: bool
    default: true
  kubeconfig:
    description: Path of kubelet's kubeconfig on the node, if the agent is to watch pods.
    type: str
    default: ""
  nri:
    description: The value of C(burst_nri).
    type: raw
    default: auto
  nri_max_delay:
    description: The value of C(burst_nri_max_delay).
    type: raw
    default: 30
  runtime_endpoint:
    description: The CRI socket, as C(unix:///path).
    type: str
    default: ""
  skip_unresolved:
    description:
      - Pass over a variable that cannot be worked out, such as one that needs facts.
      - Those that make up the policy are never passed over.
    type: bool
    default: false
"""

EXAMPLES = r"""
- name: Check the host's variables
  cpuburst.node.burst_policy_check:

- name: Check one policy
  cpuburst.node.burst_policy_check:
    policy: "{{ burst_policy }}"
"""

RETURN = r"""
policy:
  description: The text of the node's policy file; null with O(managed=false).
  returned: success
  type: str
place:
  description: Where the first mistake is.
  returned: failure
  type: str
  sample: burst_policy.rules[1].match.namespace
"""
