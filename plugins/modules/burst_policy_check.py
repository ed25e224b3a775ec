#!/usr/bin/python
# Copyright The cpuburst maintainers
# SPDX-License-Identifier: Apache-2.0

from __future__ import annotations

DOCUMENTATION = r"""
module: burst_policy_check
short_description: Check a burst policy on the controller (internal)
version_added: 0.1.0
description:
  - Serves the role C(burst) and the playbooks, and can change in any release.
  - Runs the helper's own parser on the policy, and checks that the other settings fit it.
  - It checks the host's variables for the role C(burst), and joins the policy from C(burst_policy),
    C(burst_extra_rules) and the teams' files.
  - Connects to nothing. A failure names the place and the cause of every mistake.
author: The cpuburst maintainers (@cpuburst)
extends_documentation_fragment:
  - cpuburst.node.attributes
  - cpuburst.node.attributes.controller
  - cpuburst.node.attributes.read_only
options:
  skip_unresolved:
    description:
      - Pass over a variable that cannot be worked out, such as one that needs facts.
      - Those that make up the policy are never passed over.
    type: bool
    default: false
    version_added: 0.2.0
"""

EXAMPLES = r"""
- name: Check the host's variables
  cpuburst.node.burst_policy_check:
"""

RETURN = r"""
policy:
  description: The text of the node's policy file; null with C(burst_policy_manage=false).
  returned: success
  type: str
place:
  description: Where the first mistake is.
  returned: failure
  type: str
  sample: burst_policy.rules[1].match.namespace
"""
