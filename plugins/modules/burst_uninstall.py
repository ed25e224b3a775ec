#!/usr/bin/python
# Copyright The cpuburst maintainers
# SPDX-License-Identifier: Apache-2.0

from __future__ import annotations

DOCUMENTATION = r"""
module: burst_uninstall
short_description: Undo every value of the helper, and remove it
version_added: 0.1.0
description:
  - Stops the triggers and the agent, puts live cgroups back, and removes the helper's files.
  - Needs no runtime and no valid policy. If a value cannot be put back, it fails and removes nothing.
author: The cpuburst maintainers (@cpuburst)
options:
  bin_dir:
    description: Where the command C(cpuburst) was installed.
    type: path
    default: /usr/local/bin
  keep_policy:
    description: Leave C(/etc/cpuburst/policy.json), because someone else writes it.
    type: bool
    default: false
"""

EXAMPLES = r"""
- name: Undo and remove
  cpuburst.node.burst_uninstall:
"""

RETURN = r"""
files:
  description: The files and folders that were removed.
  returned: success
  type: list
  elements: str
"""

import contextlib
import os
import shutil

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.cpuburst.base.paths import NodePaths
from ..module_utils.provision import inotify
from ..module_utils.provision.files import CREDENTIAL_FILES, UNIT_DIR, Files
from ..module_utils.provision.units import ALL_UNITS, Units


def undo(module: AnsibleModule, paths: NodePaths, files: Files) -> None:
    # Imported late: a node whose Python is too old for the helper has nothing to undo, and must not fail.
    from ..module_utils.cpuburst.base.errors import CpuburstError
    from ..module_utils.cpuburst.node.settings import settings_or_defaults
    from ..module_utils.cpuburst.reconcile.node import Node
    from ..module_utils.cpuburst.reconcile.switch import undo_everything

    settings = settings_or_defaults(paths)
    try:
        failures = undo_everything(Node(paths, settings=settings))
    except (CpuburstError, OSError) as error:
        failures = [str(error)]
    if failures:
        module.fail_json(
            msg="The triggers are stopped, but the helper and its record stay until this is undone: "
            + "; ".join(failures[:20]),
            changed=True,
        )
    files.remove_metrics(settings.metrics_dir)


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            "bin_dir": {"type": "path", "default": "/usr/local/bin"},
            "keep_policy": {"type": "bool", "default": False},
        },
        supports_check_mode=True,
    )
    paths, files, units = NodePaths(), Files(module), Units(module)
    command = os.path.join(module.params["bin_dir"], "cpuburst")
    units.retire(list(ALL_UNITS))
    if not module.check_mode and (os.path.exists(command) or os.path.exists(paths.record)):
        undo(module, paths, files)

    for name in ALL_UNITS:
        files.put(f"{UNIT_DIR}/{name}", None)
    if files.changed and os.path.isdir("/run/systemd/system"):
        units.reload()
    for path in (command, *CREDENTIAL_FILES):
        files.put(path, None, shown=False)
    for path in [paths.settings, inotify.SYSCTL_FILE] + [paths.policy] * (not module.params["keep_policy"]):
        files.put(path, None)
    limit_changed = inotify.set_live_limit(module, paths, raised=False)
    folders = [folder for folder in (paths.state_dir, paths.run_dir) if os.path.isdir(folder)]
    if not module.check_mode:
        for folder in folders:
            shutil.rmtree(folder)
        with contextlib.suppress(OSError):
            os.rmdir(paths.config_dir)
    removed = files.changed + folders
    module.exit_json(changed=bool(removed or units.actions or limit_changed), files=removed, diff=files.diffs)


if __name__ == "__main__":
    main()
