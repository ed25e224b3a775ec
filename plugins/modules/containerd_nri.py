#!/usr/bin/python
# SPDX-License-Identifier: Apache-2.0

from __future__ import annotations

DOCUMENTATION = r"""
module: containerd_nri
short_description: Enable NRI in the containerd or CRI-O that kubelet uses (internal)
description:
  - Serves the role C(containerd_nri), and can change in any release.
  - Needs root.
  - Edits the file that the running daemon reads, as M(cpuburst.node.containerd_nri_config) does.
  - On k3s, RKE2, k0s and MicroK8s, and with CRI-O, writes the platform's template or a drop-in instead.
  - Where NRI cannot or should not be used, it warns and changes nothing.
version_added: 0.1.0
author: The cpuburst maintainers (@cpuburst)
extends_documentation_fragment:
  - cpuburst.node.attributes
  - cpuburst.node.attributes.node
attributes:
  check_mode:
    support: full
    details: Says what would be edited and restarted.
  diff_mode:
    support: full
    details: Shows the settings that change, and no line of the file.
options:
  state:
    description: V(absent) takes back our own edit, and nothing else.
    type: str
    choices: [present, absent]
    default: present
  restart:
    description:
      - Consent to restart the runtime, which on k3s and RKE2 means their whole service.
      - A restart that goes wrong is rolled back and fails the task.
    type: bool
    default: false
  restart_timeout:
    description: Seconds that the runtime gets to answer after a restart; at least 10.
    type: int
    default: 120
  required:
    description: Fail instead of warning where NRI cannot be used.
    type: bool
    default: false
  runtime_endpoint:
    description: The CRI socket, such as V(unix:///run/containerd/containerd.sock). By default, kubelet's.
    type: str
"""

EXAMPLES = r"""
- name: Enable NRI now
  cpuburst.node.containerd_nri:
    restart: true
"""

RETURN = r"""
status:
  description: Where NRI stands on this node.
  type: dict
  returned: when the node could be inspected
  contains:
    state:
      description: One of V(enabled), V(disabled), V(restart-pending), V(unavailable) and V(failed).
      type: str
    cause:
      description: One word for the reason.
      type: str
    message:
      description: The reason, and what to do.
      type: str
"""
