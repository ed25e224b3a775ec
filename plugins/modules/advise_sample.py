#!/usr/bin/python
# Copyright The cpuburst maintainers
# SPDX-License-Identifier: Apache-2.0

from __future__ import annotations

DOCUMENTATION = r"""
module: advise_sample
short_description: Sample a node, and give advice for each container (internal)
version_added: 0.1.0
description:
  - Serves the playbook C(advise), and can change in any release.
  - Reads the counters of every container and pod ten times a second.
  - Needs no installation, and changes nothing.
author: The cpuburst maintainers (@cpuburst)
extends_documentation_fragment:
  - cpuburst.node.attributes
  - cpuburst.node.attributes.node
  - cpuburst.node.attributes.read_only
options:
  duration:
    description: How long to sample, from V(5s) to V(30m).
    type: str
    default: 60s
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
  runtime_endpoint:
    description: The CRI socket, as C(unix:///path), if it is not found by itself.
    type: str
    default: ""
  root:
    description: The folder that holds the node's C(/sys), C(/proc), C(/run), C(/etc) and C(/var).
    type: path
    default: /
"""

EXAMPLES = r"""
- name: Sample the node
  cpuburst.node.advise_sample:
    duration: 2m
  register: sample
"""

RETURN = r"""
advice:
  description: What C(cpuburst advise --json) prints.
  returned: success
  type: dict
"""

import platform
import sys
from typing import Any

from ansible.module_utils.basic import AnsibleModule


def sample(module: AnsibleModule) -> dict[str, Any]:
    # The helper cannot even be imported before Python 3.9.
    from ..module_utils.cpuburst.advise.duration import parse_duration
    from ..module_utils.cpuburst.advise.sampler import sample_node
    from ..module_utils.cpuburst.node.observer import Observer
    from ..module_utils.cpuburst.node.settings import settings_or_defaults
    from ..module_utils.cpuburst.policy.pods import parse_pod_filter
    from ..module_utils.cpuburst.report.status import agent_status, other_release
    from ..module_utils.cpuburst.util.errors import CpuburstError
    from ..module_utils.cpuburst.util.paths import NodePaths

    paths, given = NodePaths(module.params["root"]), module.params
    settings = settings_or_defaults(paths)
    if given["runtime_endpoint"]:
        settings = settings._replace(runtime_endpoint=given["runtime_endpoint"])
    try:
        only = parse_pod_filter(given["namespace"], given["pod"], ("namespace", "pod"))
        observer = Observer(paths, settings)
        advice = sample_node(observer, parse_duration(given["duration"], "duration"), only=only)
        agent = agent_status(observer)
    except (CpuburstError, OSError) as error:
        module.fail_json(msg=str(error))
    if agent["running"] and (mismatch := other_release(agent.get("version"))):
        advice["warnings"].append(mismatch)
    return advice


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            "duration": {"type": "str", "default": "60s"},
            "namespace": {"type": "str", "default": ""},
            "pod": {"type": "str", "default": ""},
            "runtime_endpoint": {"type": "str", "default": ""},
            "root": {"type": "path", "default": "/"},
        },
        supports_check_mode=True,
    )
    if sys.version_info[:2] < (3, 9):  # noqa: UP036
        module.fail_json(msg=f"Python {platform.python_version()} is too old; 3.9 or later is needed")
    module.exit_json(changed=False, advice=sample(module))


if __name__ == "__main__":
    main()
