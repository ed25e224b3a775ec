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
  - Also removes a sample that the playbook C(advise) has left running.
  - Needs no runtime and no valid policy. If a value cannot be put back, it fails and removes nothing.
author: The cpuburst maintainers (@cpuburst)
extends_documentation_fragment:
  - cpuburst.node.attributes
  - cpuburst.node.attributes.node
attributes:
  check_mode:
    support: full
  diff_mode:
    support: partial
    details: Shows the files, and not the values that are put back.
options:
  bin_dir:
    description: Where the command C(cpuburst) was installed.
    type: path
    default: /usr/local/bin
  keep_policy:
    description: Leave C(/etc/cpuburst/policy.json), because someone else writes it.
    type: bool
    default: false
  allow_daemon_reload:
    description:
      - Consent to reload systemd where that can take NVIDIA GPUs from running containers.
      - With V(false), everything is still undone and removed on such a node, and a warning takes the place
        of the reload.
    type: bool
    default: false
    version_added: 0.2.0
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
grants:
  description: What the running containers lose, as M(cpuburst.node.burst_install) returns it.
  returned: success
  type: dict
"""

import contextlib
import os
import shutil
from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.cpuburst.util.paths import NodePaths
from ..module_utils.provision import inotify, nri_stub
from ..module_utils.provision.background_sample import BackgroundSample
from ..module_utils.provision.files import CREDENTIAL_FILES, PENDING_MARKER, Files
from ..module_utils.provision.gpus import reload_risk
from ..module_utils.provision.sudo_link import remove_link
from ..module_utils.provision.units import Units


def losses(paths: NodePaths) -> dict[str, Any]:
    # Imported late, as in undo.
    from ..module_utils.provision.grant_changes import removal

    return removal(paths)


def undo(module: AnsibleModule, paths: NodePaths, files: Files, command: str) -> None:
    # Imported late: a node whose Python is too old for the helper has nothing to undo, and must not fail.
    from ..module_utils.cpuburst.node.observer import Observer
    from ..module_utils.cpuburst.node.settings import settings_or_defaults
    from ..module_utils.cpuburst.reconcile import wording
    from ..module_utils.cpuburst.reconcile.reconciler import Reconciler
    from ..module_utils.cpuburst.reconcile.undo import undo as undo_cgroups
    from ..module_utils.cpuburst.util.errors import CpuburstError
    from ..module_utils.cpuburst.util.journal import copy_to_journal
    from ..module_utils.provision import going_back

    settings = settings_or_defaults(paths)
    try:
        if going_back.is_newer(paths, command):
            going_back.undo_and_pause(module, paths, command)
        copy_to_journal(paths.journal_socket)
        reconciler = Reconciler(Observer(paths, settings))
        reconciler.switch_off()
        failures = wording.failures(undo_cgroups(reconciler))
    except (CpuburstError, OSError) as error:
        failures = [str(error)]
    if failures:
        module.fail_json(
            msg="The triggers are stopped, but the helper and its record stay until this is undone: "
            + "; ".join(failures[:20]),
            changed=True,
        )
    files.remove_metrics(settings.metrics_dir)


def reload_if_allowed(module: AnsibleModule, paths: NodePaths, units: Units) -> None:
    risk = reload_risk(paths)
    if risk and not module.params["allow_daemon_reload"]:
        module.warn(
            f"systemd was not reloaded, as {risk}. The units are stopped and removed, and systemd forgets"
            " them at its next reload or at boot."
        )
        return
    if risk:
        module.warn(f"systemd must be reloaded to forget the units, and {risk}.")
    units.reload()


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            "bin_dir": {"type": "path", "default": "/usr/local/bin"},
            "keep_policy": {"type": "bool", "default": False},
            "allow_daemon_reload": {"type": "bool", "default": False},
        },
        supports_check_mode=True,
    )
    paths = NodePaths()
    files, units = Files(module), Units(module, paths)
    command = paths.at(os.path.join(module.params["bin_dir"], "cpuburst"))
    # First, so that a runtime which starts meanwhile finds no stub without an agent.
    nri_stub.remove_stub(module, files, paths)
    names = units.names()
    units.retire(names)
    is_installed = os.path.exists(command) or os.path.exists(paths.record)
    if is_installed and not module.check_mode:
        undo(module, paths, files, command)
    # After the undoing, which must not wait for a runtime that hangs.
    grants = losses(paths) if is_installed else {}

    BackgroundSample(module, paths, files, units).remove()
    had_units = any(os.path.exists(units.file(name)) for name in names)
    for name in names:
        files.put(units.file(name), None)
    if had_units and units.systemd_runs():
        reload_if_allowed(module, paths, units)
    remove_link(files, paths)
    for path in (command, *map(paths.at, (*CREDENTIAL_FILES, PENDING_MARKER))):
        files.put(path, None, shown=False)
    files.put(paths.settings, None)
    files.put(paths.at(inotify.SYSCTL_FILE), None)
    if not module.params["keep_policy"]:
        files.put(paths.policy, None)
    limit_changed = inotify.set_live_limit(module, paths, raised=False)
    folders = list(filter(os.path.isdir, (paths.state_dir, paths.run_dir)))
    if not module.check_mode:
        for folder in folders:
            shutil.rmtree(folder)
        with contextlib.suppress(OSError):
            os.rmdir(paths.config_dir)
    removed = files.changed + folders
    module.exit_json(
        changed=bool(removed or units.actions or limit_changed),
        files=removed,
        grants=grants,
        diff=files.diffs,
    )


if __name__ == "__main__":
    main()
