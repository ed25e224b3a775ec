#!/usr/bin/python
# Copyright The cpuburst maintainers
# SPDX-License-Identifier: Apache-2.0

from __future__ import annotations

DOCUMENTATION = r"""
module: burst_why
short_description: Internal. Say why a pod is throttled, if it runs on this node
version_added: 0.2.0
description:
  - This module serves the collection's playbooks, and may change in any release.
  - Does what C(cpuburst why) does, whichever release of the helper is installed. Changes nothing.
  - A node that does not run the pod answers at once.
author: The cpuburst maintainers (@cpuburst)
extends_documentation_fragment:
  - cpuburst.node.attributes
  - cpuburst.node.attributes.node
  - cpuburst.node.attributes.read_only
options:
  pod:
    description: The pod, as C(NAMESPACE/NAME).
    type: str
    required: true
  duration:
    description: How long to watch the pod, from V(5s) to V(30m).
    type: str
    default: 5s
"""

EXAMPLES = r"""
- name: Ask about a pod
  cpuburst.node.burst_why:
    pod: shop/web-1
  register: answer
"""

RETURN = r"""
why:
  description: What C(cpuburst why --json) prints. Empty if no container of the pod runs here.
  returned: success
  type: dict
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.cpuburst.advise.duration import parse_duration
from ..module_utils.cpuburst.node.observer import Observer
from ..module_utils.cpuburst.node.settings import load_settings
from ..module_utils.cpuburst.reconcile.reconciler import Reconciler
from ..module_utils.cpuburst.report.why import parse_pod, why
from ..module_utils.cpuburst.util.errors import CpuburstError
from ..module_utils.cpuburst.util.paths import NodePaths


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            "pod": {"type": "str", "required": True},
            "duration": {"type": "str", "default": "5s"},
        },
        supports_check_mode=True,
    )
    paths = NodePaths()
    try:
        only = parse_pod(module.params["pod"], "cpuburst_pod")
        seconds = parse_duration(module.params["duration"], "cpuburst_why_duration")
        answer = why(Reconciler(Observer(paths, load_settings(paths))), only, seconds)
    except (CpuburstError, OSError) as error:
        module.fail_json(msg=str(error))
    module.exit_json(changed=False, why=answer or {})


if __name__ == "__main__":
    main()
