#!/usr/bin/python
# Copyright The cpuburst maintainers
# SPDX-License-Identifier: Apache-2.0

from __future__ import annotations

DOCUMENTATION = r"""
module: burst_install
short_description: Install the helper, its policy and its units
version_added: 0.1.0
description:
  - The installing step of the role C(cpuburst.node.burst), which is what playbooks should use.
  - One call does it all, as a call for each file and unit would take most of a run's time.
  - The diff shows the files, and each container whose burst changes.
author: The cpuburst maintainers (@cpuburst)
options:
  bin_dir:
    description: Where the command C(cpuburst) goes.
    type: path
    required: true
  policy:
    description: The policy. Without it, the node's policy file is left alone.
    type: raw
  settings:
    description: The content of C(/etc/cpuburst/node.json).
    type: dict
    required: true
  units:
    description: Unit files by name. Without C(cpuburst-agent.service), an installed agent is removed.
    type: dict
    required: true
  start:
    description: With V(false), the units are enabled but not started, which needs no running systemd.
    type: bool
    default: true
  raise_inotify_limit:
    description: Raise C(fs.inotify.max_user_instances) from the kernel's default. V(false) takes that back.
    type: bool
    default: true
  kubeconfig:
    description: Path on the node of a kubeconfig whose server and credentials the agent gets.
    type: str
  sources:
    description: Set by the action plugin.
    type: str
  credentials:
    description: Set by the action plugin.
    type: dict
    default: {}
"""

EXAMPLES = r"""
- name: Give containers burst
  ansible.builtin.import_role:
    name: cpuburst.node.burst
"""

RETURN = r"""
files:
  description: The files that changed.
  returned: success
  type: list
  elements: str
systemctl:
  description: The calls of systemctl that changed something.
  returned: success
  type: list
  elements: str
"""

import base64
import json
import os
import re

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.cpuburst.base.errors import CpuburstError
from ..module_utils.cpuburst.base.paths import NodePaths
from ..module_utils.cpuburst.node.settings import Settings, settings_or_defaults
from ..module_utils.cpuburst.reconcile.node import Node
from ..module_utils.cpuburst.status.render import burst_diff
from ..module_utils.cpuburst.status.report import node_report
from ..module_utils.provision import artefact, inotify
from ..module_utils.provision.files import CREDENTIAL_FILES, UNIT_DIR, Files, content_of
from ..module_utils.provision.units import AGENT, ALL_UNITS, METRICS, PATH, TIMER, Units


def containers_diff(module: AnsibleModule, paths: NodePaths, settings: Settings) -> list[dict[str, str]]:
    policy_file = None
    if module.params["policy"] is not None:
        policy_file = os.path.join(module.tmpdir, "policy.json")
        with open(policy_file, "w", encoding="utf-8") as file:
            file.write(module.params["policy"])
    try:
        before, after = burst_diff(node_report(Node(paths, policy_file, settings=settings))["containers"])
    except CpuburstError as error:
        module.warn(f"The diff shows no containers: {error}")
        return []
    return [{"before_header": "containers", "after_header": "containers", "before": before, "after": after}]


def run_as_owner(module: AnsibleModule, folder: str) -> str:
    if not module.check_mode:
        os.makedirs(folder, 0o755, exist_ok=True)
    owner = os.stat(folder if os.path.exists(folder) else "/")
    return f"User={owner.st_uid}\nGroup={owner.st_gid}\n"


def put_files(module: AnsibleModule, files: Files, paths: NodePaths, settings: Settings) -> None:
    """The helper goes first, so that no older one ever meets a newer policy."""
    given = module.params
    command, sources = os.path.join(given["bin_dir"], "cpuburst"), base64.b64decode(given["sources"])
    installed = content_of(command)
    is_current = installed is not None and artefact.is_built_from(installed, sources)
    files.put(command, installed if is_current else artefact.build(sources), 0o755, shown=False)
    for path in CREDENTIAL_FILES:
        secret = given["credentials"].get(path)
        files.put(path, secret and secret.encode(), 0o600, shown=False)
    if (old_folder := settings_or_defaults(paths).metrics_dir) != settings.metrics_dir:
        files.remove_metrics(old_folder)
    document = {key: value for key, value in settings._asdict().items() if value}
    files.put(paths.settings, json.dumps(document, indent=2).encode() + b"\n")
    if not settings.api_server:
        files.put(paths.live_metadata, None, shown=False)
    if given["policy"] is not None:
        files.put(paths.policy, given["policy"].encode())
    files.put(inotify.SYSCTL_FILE, inotify.SYSCTL_TEXT if given["raise_inotify_limit"] else None)
    for name in ALL_UNITS:
        text = given["units"].get(name)
        if text and name == METRICS:
            text += run_as_owner(module, settings.metrics_dir)
        files.put(f"{UNIT_DIR}/{name}", text and text.encode())


def start_units(units: Units, names: list[str], changed_files: list[str]) -> None:
    states = units.states()
    # An interrupted run leaves a unit that systemd has yet to read.
    renewed = [
        n for n in ALL_UNITS if f"{UNIT_DIR}/{n}" in changed_files or states[n]["NeedDaemonReload"] == "yes"
    ]
    disabled = [name for name in names if states[name]["UnitFileState"] != "enabled"]
    units.change("enable", disabled, "--no-reload")
    if renewed or disabled:
        units.reload()
    # The agent reads all else by itself, and a new one would have to register with NRI again.
    if any(os.path.basename(path) == "cpuburst" for path in changed_files):
        renewed.append(AGENT)
    units.change(
        "restart", [name for name in names if name in renewed or states[name]["ActiveState"] != "active"]
    )


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            "bin_dir": {"type": "path", "required": True},
            "policy": {"type": "raw"},
            "settings": {"type": "dict", "required": True},
            "units": {"type": "dict", "required": True},
            "start": {"type": "bool", "default": True},
            "raise_inotify_limit": {"type": "bool", "default": True},
            "kubeconfig": {"type": "str"},
            # No secret, but far too long for the node's log.
            "sources": {"type": "str", "no_log": True},
            "credentials": {"type": "dict", "default": {}, "no_log": True},
        },
        supports_check_mode=True,
    )
    paths, settings = NodePaths(), Settings(**module.params["settings"])
    for name, path in (
        ("burst_bin_dir", module.params["bin_dir"]),
        ("burst_metrics_dir", settings.metrics_dir or "/"),
        ("kubelet's --root-dir", settings.kubelet_root),
    ):
        if not re.fullmatch(r"/[A-Za-z0-9_./+@-]*", path):
            module.fail_json(
                msg=f"{name}: {path!r} goes into unit files, so it must be a plain absolute path"
            )

    files, units = Files(module), Units(module)
    triggers = [name for name in (PATH, TIMER, AGENT) if name in module.params["units"]]
    try:
        containers = (
            containers_diff(module, paths, settings) if module._diff and module.params["start"] else []
        )
        if AGENT not in triggers and os.path.exists(f"{UNIT_DIR}/{AGENT}"):
            units.retire([AGENT])
        put_files(module, files, paths, settings)
    except OSError as error:
        module.fail_json(msg=str(error), changed=bool(files.changed))
    limit_changed = False
    if module.params["start"]:
        limit_changed = inotify.set_live_limit(module, paths, raised=module.params["raise_inotify_limit"])
        start_units(units, triggers, files.changed)
    else:
        units.enable_offline(triggers)
    module.exit_json(
        changed=bool(files.changed or units.actions or limit_changed),
        files=files.changed,
        systemctl=units.actions,
        diff=files.diffs + containers,
    )


if __name__ == "__main__":
    main()
