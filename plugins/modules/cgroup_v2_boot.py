#!/usr/bin/python
# Copyright The cpuburst maintainers
# SPDX-License-Identifier: Apache-2.0

from __future__ import annotations

DOCUMENTATION = r"""
module: cgroup_v2_boot
short_description: Make the next boot use cgroup v2 (internal)
version_added: 0.1.0
description:
  - Serves the role C(cgroup_v2), and can change in any release.
  - Sets C(systemd.unified_cgroup_hierarchy=1) through a drop-in in C(/etc/default/grub.d), or through grubby,
    and reads it back from the boot entries. Never reboots.
  - Changes nothing on a node that is on cgroup v2. Fails where the kernel or systemd is too old, or the boot
    loader is unknown.
author: The cpuburst maintainers (@cpuburst)
extends_documentation_fragment:
  - cpuburst.node.attributes
  - cpuburst.node.attributes.node
attributes:
  check_mode:
    support: full
  diff_mode:
    support: full
    details: Shows the cgroup mode of the next boot.
options:
  state:
    description: V(absent) takes back this module's own change, and nothing else.
    type: str
    choices: [present, absent]
    default: present
seealso:
  - module: cpuburst.node.cgroup_v2_verify
"""

EXAMPLES = r"""
- name: Use cgroup v2 from the next boot on
  cpuburst.node.cgroup_v2_boot:
"""

RETURN = r"""
mode:
  description: The cgroup mode now, by the mounts.
  returned: success
  type: str
  sample: hybrid
reboot_pending:
  description: Whether the node needs a reboot to be in the wanted state.
  returned: success
  type: bool
drained:
  description: Whether the role C(cpuburst.node.cgroup_v2) began a drain that it has not ended.
  returned: success
  type: bool
drained_file:
  description: The file in which the role notes that.
  returned: success
  type: str
kubelet:
  description: Whether kubelet runs, or ran when the drain began.
  returned: success
  type: bool
cause:
  description: One word for a refusal.
  returned: failure
  type: str
  sample: old-systemd
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.boot.migration import move_back, move_to_v2
from ..module_utils.boot.system import BootRefusal, System
from ..module_utils.cpuburst.node.kubelet.config import find_kubelet
from ..module_utils.cpuburst.util.paths import NodePaths

DRAINED = "/var/lib/cpuburst-cgroup-v2.drained"


def main() -> None:
    module = AnsibleModule(
        argument_spec={"state": {"type": "str", "choices": ["present", "absent"], "default": "present"}},
        supports_check_mode=True,
    )
    system, want_v2 = System(NodePaths()), module.params["state"] == "present"
    try:
        outcome = (move_to_v2 if want_v2 else move_back)(system, check_mode=module.check_mode)
    except BootRefusal as refusal:
        module.fail_json(msg=str(refusal), cause=refusal.cause)
    except OSError as error:
        module.fail_json(msg=f"cannot-write: {error}", cause="cannot-write")
    kubelet = find_kubelet(system.paths)
    if outcome.warning:
        module.warn(outcome.warning)
    if want_v2 and outcome.reboot_pending and kubelet and kubelet.cgroup_driver == "cgroupfs":
        module.warn("kubelet uses the cgroupfs driver. On cgroup v2, Kubernetes asks for the systemd driver.")
    ours, theirs = "next boot: cgroup v2\n", "next boot: the node's own cgroup mode\n"
    diff = {"before": theirs, "after": ours} if want_v2 else {"before": ours, "after": theirs}
    module.exit_json(
        changed=outcome.changed,
        msg=outcome.message,
        diff=diff if outcome.changed else {},
        mode=system.mode(),
        reboot_pending=outcome.reboot_pending,
        drained=system.exists(DRAINED),
        drained_file=DRAINED,
        kubelet=kubelet is not None or system.read(DRAINED) == "kubelet",
    )


if __name__ == "__main__":
    main()
