#!/usr/bin/python
# Copyright The cpuburst maintainers
# SPDX-License-Identifier: Apache-2.0

from __future__ import annotations

DOCUMENTATION = r"""
module: advise_background
short_description: Start, read or remove a sample that runs on the node by itself (internal)
version_added: 0.3.0
description:
  - Serves the playbook C(advise), and can change in any release.
  - The sample runs as C(cpuburst-advise.service), and is kept in C(/var/lib/cpuburst-advise).
  - Needs systemd, and no installation.
author: The cpuburst maintainers (@cpuburst)
extends_documentation_fragment:
  - cpuburst.node.attributes
  - cpuburst.node.attributes.node
attributes:
  check_mode:
    support: full
  diff_mode:
    support: none
options:
  state:
    description:
      - V(started) leaves the same sample running, and refuses to replace any other.
      - V(read) returns what has been seen so far.
      - V(absent) stops the sample and removes it.
    type: str
    choices: [started, read, absent]
    required: true
  seconds:
    description: How long to sample.
    type: int
    default: 86400
  namespace:
    description: Sample only the pods of this namespace.
    type: str
    default: ""
  pod:
    description: Sample only the pod of this name in O(namespace).
    type: str
    default: ""
  runtime_endpoint:
    description: The CRI socket, as C(unix:///path), if it is not found by itself.
    type: str
    default: ""
  root:
    description: The folder that holds the node's C(/sys), C(/proc), C(/run), C(/etc) and C(/var).
    type: path
    default: /
  sources:
    description: The helper's code, which the action plugin of the same name supplies.
    type: str
    default: ""
"""

EXAMPLES = r"""
- name: Sample for a week
  cpuburst.node.advise_background:
    state: started
    seconds: 604800
"""

RETURN = r"""
advice:
  description: What C(cpuburst advise --json) prints.
  returned: with O(state=read), if the node has a sample
  type: dict
has_sample:
  description: Whether a sample has been started on the node.
  returned: with O(state=read)
  type: bool
"""

import base64
import os
import platform
import sys
import time
from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.cpuburst.util.errors import CpuburstError
from ..module_utils.cpuburst.util.paths import NodePaths
from ..module_utils.provision.background_sample import UNIT, BackgroundSample
from ..module_utils.provision.files import Files
from ..module_utils.provision.units import Units

_STARTS_WITHIN_S = 60
# After its time, for the last window to be judged.
_ENDS_WITHIN_S = 120


def start(module: AnsibleModule, paths: NodePaths, sample: BackgroundSample, units: Units) -> None:
    # The helper cannot even be imported before Python 3.9.
    from ..module_utils.cpuburst.advise.saved import read_sample
    from ..module_utils.cpuburst.node.observer import Observer
    from ..module_utils.cpuburst.node.runtime.discovery import socket_of
    from ..module_utils.cpuburst.node.settings import load_settings

    given = module.params
    if saved := read_sample(sample.path):
        is_same = (saved["seconds"], saved["only"]) == (given["seconds"], [given["namespace"], given["pod"]])
        if saved["is_finished"] or not is_same:
            raise CpuburstError(
                "this node has another sample; first use cpuburst_advise_action=collect or =cancel"
            )
        if not units.is_active(UNIT):
            units.change("restart", [UNIT])
        return
    endpoint = given["runtime_endpoint"] and "unix://" + paths.at(socket_of(given["runtime_endpoint"]))
    # The unit would try again and again, and nobody would see why.
    with Observer(paths, load_settings(paths), endpoint or None).runtime() as cri:
        cri.containers()
    options = {
        "duration": given["seconds"],
        "namespace": given["namespace"],
        "pod": given["pod"],
        "runtime-endpoint": endpoint,
        "root": paths.root,
    }
    sample.start(
        base64.b64decode(given["sources"]), [f"--{key}={each}" for key, each in options.items() if each]
    )
    deadline = time.monotonic() + _STARTS_WITHIN_S
    while not (module.check_mode or os.path.exists(sample.path)):
        if time.monotonic() > deadline:
            journal = units.journal([UNIT])
            sample.remove()
            raise CpuburstError(
                f"{UNIT} did not begin to sample, and was removed. Its journal says: {journal}"
            )
        time.sleep(0.2)


def read(sample: BackgroundSample, units: Units) -> dict[str, Any]:
    from ..module_utils.cpuburst.advise.saved import read_sample

    advice = read_sample(sample.path)
    if advice is None:
        return {"has_sample": False, "msg": "no sample has been started here"}
    if not advice["is_finished"]:
        if time.time() > advice["started_at"] + advice["seconds"] + _ENDS_WITHIN_S:
            advice["is_finished"] = True
            advice["warnings"].append(f"sampling stopped before its end; see the journal of {UNIT}")
        elif not units.is_active(UNIT):
            advice["warnings"].append(f"{UNIT} is not running; see its journal, and start it to go on")
    if not advice["seen"]:
        raise CpuburstError(
            "; ".join(["it has no result yet, as it saves one every 10 minutes", *advice["warnings"]])
        )
    return {"has_sample": True, "advice": advice}


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            "state": {"type": "str", "choices": ["started", "read", "absent"], "required": True},
            "seconds": {"type": "int", "default": 86400},
            "namespace": {"type": "str", "default": ""},
            "pod": {"type": "str", "default": ""},
            "runtime_endpoint": {"type": "str", "default": ""},
            "root": {"type": "path", "default": "/"},
            "sources": {"type": "str", "default": ""},
        },
        supports_check_mode=True,
    )
    if sys.version_info[:2] < (3, 9) and module.params["state"] != "absent":
        module.fail_json(msg=f"Python {platform.python_version()} is too old; 3.9 or later is needed")
    paths = NodePaths(module.params["root"])
    files, units = Files(module), Units(module, paths)
    sample, result = BackgroundSample(module, paths, files, units), {}
    try:
        if module.params["state"] == "started":
            start(module, paths, sample, units)
        elif module.params["state"] == "read":
            result = read(sample, units)
        else:
            sample.remove()
    except (CpuburstError, OSError) as error:
        module.fail_json(msg=str(error))
    module.exit_json(changed=bool(files.changed or units.actions), **result)


if __name__ == "__main__":
    main()
