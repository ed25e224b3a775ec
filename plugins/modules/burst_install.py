#!/usr/bin/python
# Copyright The cpuburst maintainers
# SPDX-License-Identifier: Apache-2.0

from __future__ import annotations

DOCUMENTATION = r"""
module: burst_install
short_description: Install the helper, its policy and its units
version_added: 0.1.0
description:
  - Does the installing for the role C(cpuburst.node.burst), which is what playbooks should use.
  - Reloads systemd only if a unit changed, and restarts the agent only if the helper or its own unit did.
author: The cpuburst maintainers (@cpuburst)
extends_documentation_fragment:
  - cpuburst.node.attributes
  - cpuburst.node.attributes.node
attributes:
  check_mode:
    support: full
  diff_mode:
    support: full
    details: Shows the files, and each container whose burst or lending changes. Credentials are not shown.
options:
  step:
    description:
      - The part of the installation to do. Call V(helper), V(configuration) and V(units) in this order,
        with the same O(bin_dir), O(settings) and O(units).
      - V(helper) installs the command, and links it into C(/usr/bin) where sudo would not find it.
      - V(configuration) writes the credentials, the settings and the policy.
      - V(units) raises the inotify limit, and writes, enables and starts the units.
    type: str
    choices: [all, helper, configuration, units]
    default: all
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
  allow_daemon_reload:
    description:
      - Consent to reload systemd where that can take NVIDIA GPUs from running containers.
      - With V(false), any step fails before it changes anything if a unit changes on such a node.
        In check mode it warns.
    type: bool
    default: false
  kubeconfig:
    description:
      - Path on the node of a kubeconfig whose server and credentials the agent gets.
      - V(auto) takes kubelet's, as M(cpuburst.node.burst_facts) found it. V(off) gives the agent none.
      - The file is read on the node, and no credential is sent to the controller.
    type: path
  sources:
    description: Set by the action plugin.
    type: str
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
grants:
  description:
    - C(changes) lists what each running container gains or loses by the new policy and mode.
    - C(rules) says of each rule whether it decides for a container here.
    - C(error) takes the place of both if the pods cannot be listed.
  returned: success, in the step V(configuration) with O(start=true)
  type: dict
brake:
  description: C(disabled), C(lending_disabled) or C(enabled). Installing never changes it.
  returned: success
  type: str
"""

import base64
import json
import os
import re

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.cpuburst.base.errors import CpuburstError
from ..module_utils.cpuburst.base.paths import NodePaths
from ..module_utils.cpuburst.engine.reconciler import Reconciler
from ..module_utils.cpuburst.node.observer import Observer
from ..module_utils.cpuburst.node.settings import Settings, settings_or_defaults
from ..module_utils.cpuburst.status.report import node_report
from ..module_utils.provision import artefact, inotify
from ..module_utils.provision.brake import brake_state
from ..module_utils.provision.containers_diff import containers_diff
from ..module_utils.provision.files import CREDENTIAL_FILES, Files, content_of
from ..module_utils.provision.gpus import reload_risk
from ..module_utils.provision.grant_changes import grant_changes, read_rollout
from ..module_utils.provision.kubeconfig import ApiAccess, api_access
from ..module_utils.provision.metrics_unit import as_owner_of
from ..module_utils.provision.pending import OLD_METRICS_DIR, Pending
from ..module_utils.provision.sudo_link import put_link
from ..module_utils.provision.unit_changes import reload_causes, start_units, triggers_in, write_units
from ..module_utils.provision.units import AGENT, METRICS, PLAIN_PATH, Units

STEPS = ["helper", "configuration", "units"]


def diff_of_containers(module: AnsibleModule, paths: NodePaths, settings: Settings) -> list[dict[str, str]]:
    policy_file = None
    if module.params["policy"] is not None:
        policy_file = os.path.join(module.tmpdir, "policy.json")
        with open(policy_file, "w", encoding="utf-8") as file:
            file.write(module.params["policy"])
    try:
        report = node_report(Reconciler(Observer(paths, settings), policy_file))
        rollout = read_rollout(paths, settings, module.params["policy"])
        before, after = containers_diff(report["containers"], rollout)
    except CpuburstError as error:
        module.warn(f"The diff shows no containers: {error}")
        return []
    return [{"before_header": "containers", "after_header": "containers", "before": before, "after": after}]


def check_paths(module: AnsibleModule, settings: Settings) -> None:
    for name, path in (
        ("burst_bin_dir", module.params["bin_dir"]),
        ("burst_metrics_dir", settings.metrics_dir or "/"),
        ("kubelet's --root-dir", settings.kubelet_root),
    ):
        if not re.fullmatch(PLAIN_PATH, path):
            module.fail_json(
                msg=f"{name}: {path!r} goes into unit files, so it must be a plain absolute path"
            )


class Installation:
    def __init__(self, module: AnsibleModule, paths: NodePaths, settings: Settings) -> None:
        self._module, self._given, self._paths, self._settings = module, module.params, paths, settings
        self._command = paths.at(os.path.join(module.params["bin_dir"], "cpuburst"))
        self.files, self.units = Files(module), Units(module, paths)
        self._pending = Pending(module, paths, systemd_runs=self.units.systemd_runs())
        self.limit_changed = False

    def require_consent(self) -> None:
        risk = self._given["start"] and reload_risk(self._paths)
        causes = risk and reload_causes(self.units, self._pending, self._wanted_units())
        if not causes:
            return
        message = f"systemd must be reloaded for {', '.join(causes)}, and {risk}."
        if not self._given["allow_daemon_reload"]:
            message += (
                " Without consent the run stops here. Move the pods that use GPUs off the node, or plan to"
                " restart them, and run again with burst_allow_daemon_reload=true."
            )
            if not self._module.check_mode:
                self._module.fail_json(msg=message)
        self._module.warn(message)

    def put_helper(self) -> None:
        content = self._current_helper()
        if content is None:
            # The agent reads all else by itself, and a new one has to register with NRI again.
            self._pending.add(AGENT)
            content = artefact.build(base64.b64decode(self._given["sources"]))
        self.files.put(self._command, content, 0o755, shown=False)
        put_link(self.files, self._paths, os.path.join(self._given["bin_dir"], "cpuburst"))

    def put_configuration(self, credentials: dict[str, str]) -> None:
        files, paths, settings = self.files, self._paths, self._settings
        for path in CREDENTIAL_FILES:
            secret = credentials.get(path)
            files.put(paths.at(path), secret.encode() if secret else None, 0o600, shown=False)
        old_folder = settings_or_defaults(paths).metrics_dir
        if old_folder and old_folder != settings.metrics_dir:
            self._pending.add(OLD_METRICS_DIR, old_folder)
            files.remove_metrics(old_folder)
        document = {key: value for key, value in settings._asdict().items() if value}
        files.put(paths.settings, json.dumps(document, indent=2).encode() + b"\n")
        if not settings.api_server:
            files.put(paths.live_metadata, None, shown=False)
        if self._given["policy"] is not None:
            files.put(paths.policy, self._given["policy"].encode())

    def put_units(self) -> None:
        raised = self._given["raise_inotify_limit"]
        self.files.put(self._paths.at(inotify.SYSCTL_FILE), inotify.SYSCTL_TEXT if raised else None)
        if self._given["units"].get(METRICS) and not self._module.check_mode:
            os.makedirs(self._settings.metrics_dir, 0o755, exist_ok=True)
        wanted = self._wanted_units()
        write_units(self.files, self.units, self._pending, wanted)
        if not self._given["start"]:
            self.units.enable_offline(triggers_in(wanted))
            return
        if self._module.check_mode and self._current_helper() is None:
            # In check mode, an earlier call has left no note.
            self._pending.add(AGENT)
        self.limit_changed = inotify.set_live_limit(self._module, self._paths, raised=raised)
        start_units(self.units, self._pending, triggers_in(wanted))
        # Until the reload, the old unit went on delivering there.
        old_folder = self._pending.notes.get(OLD_METRICS_DIR, "")
        if old_folder != self._settings.metrics_dir and not self._module.check_mode:
            self.files.remove_metrics(old_folder)
        self._pending.settle(OLD_METRICS_DIR)

    def retire_unwanted_agent(self) -> None:
        if not self._given["units"].get(AGENT) and os.path.exists(self.units.file(AGENT)):
            self.units.retire([AGENT])

    def _current_helper(self) -> bytes | None:
        installed, sources = content_of(self._command), base64.b64decode(self._given["sources"])
        return installed if installed is not None and artefact.is_built_from(installed, sources) else None

    def _wanted_units(self) -> dict[str, bytes]:
        texts = {name: text for name, text in self._given["units"].items() if text}
        if METRICS in texts:
            texts[METRICS] = as_owner_of(self._settings.metrics_dir, texts[METRICS])
        return {name: text.encode() for name, text in texts.items()}


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            "step": {"type": "str", "default": "all", "choices": ["all", *STEPS]},
            "bin_dir": {"type": "path", "required": True},
            "policy": {"type": "raw"},
            "settings": {"type": "dict", "required": True},
            "units": {"type": "dict", "required": True},
            "start": {"type": "bool", "default": True},
            "raise_inotify_limit": {"type": "bool", "default": True},
            "allow_daemon_reload": {"type": "bool", "default": False},
            "kubeconfig": {"type": "path"},
            # No secret, but far too long for the node's log.
            "sources": {"type": "str", "no_log": True},
        },
        supports_check_mode=True,
    )
    paths, kubeconfig = NodePaths(), module.params["kubeconfig"]
    try:
        access = api_access(paths, kubeconfig) if kubeconfig else ApiAccess({}, {})
    except CpuburstError as error:
        module.fail_json(msg=str(error))
    settings = Settings(**module.params["settings"] | access.settings)
    check_paths(module, settings)
    steps = STEPS if module.params["step"] == "all" else [module.params["step"]]
    installation = Installation(module, paths, settings)
    files, units = installation.files, installation.units
    try:
        # In every step, so that the first one stops a run that the last one could not finish.
        installation.require_consent()
        affects_containers = module.params["start"] and "configuration" in steps
        grants = grant_changes(paths, settings, module.params["policy"]) if affects_containers else {}
        containers = (
            diff_of_containers(module, paths, settings) if affects_containers and module._diff else []
        )
        if "configuration" in steps or "units" in steps:
            installation.retire_unwanted_agent()
        # The helper goes first, so that no older one ever meets a newer policy.
        if "helper" in steps:
            installation.put_helper()
        if "configuration" in steps:
            installation.put_configuration(access.files)
        if "units" in steps:
            installation.put_units()
    except OSError as error:
        module.fail_json(msg=str(error), changed=bool(files.changed))
    module.exit_json(
        changed=bool(files.changed or units.actions or installation.limit_changed),
        files=files.changed,
        systemctl=units.actions,
        grants=grants,
        brake=brake_state(paths),
        diff=files.diffs + containers,
    )


if __name__ == "__main__":
    main()
