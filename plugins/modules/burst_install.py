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
  - Over a newer release, it first lets the installed helper undo its values.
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
    description: Unit files by name. An installed unit that is empty or missing here is removed.
    type: dict
    required: true
  nri_plugin_dir:
    description: The folder whose NRI plugins the runtime starts. Empty for no stub there.
    type: str
    default: ""
    version_added: 0.3.0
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
      - With V(false), the module fails before it changes anything if a unit changes on such a node.
        In check mode it warns.
    type: bool
    default: false
    version_added: 0.2.0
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
  returned: success, with O(start=true)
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

from ..module_utils.cpuburst import VERSION
from ..module_utils.cpuburst.node.observer import Observer
from ..module_utils.cpuburst.node.settings import Settings, settings_or_defaults
from ..module_utils.cpuburst.reconcile.reconciler import Reconciler
from ..module_utils.cpuburst.report.status import node_report
from ..module_utils.cpuburst.util.errors import CpuburstError
from ..module_utils.cpuburst.util.files import read_text, remove, write_atomically
from ..module_utils.cpuburst.util.paths import NodePaths
from ..module_utils.provision import artefact, going_back, inotify, nri_stub
from ..module_utils.provision.brake import brake_state
from ..module_utils.provision.files import CREDENTIAL_FILES, PENDING_MARKER, Files, content_of
from ..module_utils.provision.gpus import reload_risk
from ..module_utils.provision.grant_changes import containers_diff, grant_changes, read_rollout
from ..module_utils.provision.kubeconfig import ApiAccess, api_access
from ..module_utils.provision.sudo_link import put_link
from ..module_utils.provision.units import (
    AGENT,
    METRICS,
    PLAIN_PATH,
    SERVICE,
    Units,
    as_owner_of,
    triggers_in,
)

RELOAD = "daemon-reload"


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
    """Making one only looks at the node. `run` changes it."""

    def __init__(self, module: AnsibleModule, paths: NodePaths, settings: Settings) -> None:
        self._module, self._given, self._paths, self._settings = module, module.params, paths, settings
        self.files, self.units = Files(module), Units(module, paths)
        self._marker = paths.at(PENDING_MARKER)
        self._command = paths.at(os.path.join(self._given["bin_dir"], "cpuburst"))

        texts = {name: text for name, text in self._given["units"].items() if text}
        if METRICS in texts:
            texts[METRICS] = as_owner_of(settings.metrics_dir, texts[METRICS])
        self._unit_files = {name: texts.get(name, "").encode() or None for name in self.units.names(texts)}
        self._triggers = triggers_in(name for name, text in self._unit_files.items() if text)
        differing = [
            name for name, text in self._unit_files.items() if content_of(self.units.file(name)) != text
        ]
        self._changed_units = sorted({*differing, *self.units.unread()})

        installed, sources = content_of(self._command) or b"", base64.b64decode(self._given["sources"])
        is_current = artefact.is_built_from(installed, sources)
        self._helper = installed if is_current else artefact.build(sources)

        # The reload and the restarts that are due, for this run's changes or for an interrupted run's.
        self._pending = {*read_text(self._marker).split(), *self._changed_units}
        if self._changed_units:
            self._pending.add(RELOAD)
        if not is_current:
            self._pending.add(AGENT)

    def require_consent(self) -> None:
        risk = self._given["start"] and RELOAD in self._pending and reload_risk(self._paths)
        if not risk:
            return
        causes = ", ".join(self._changed_units) or "a unit of an earlier run"
        message = f"systemd must be reloaded for {causes}, and {risk}."
        if not self._given["allow_daemon_reload"]:
            message += (
                " Without consent the run stops here. Move the pods that use GPUs off the node, or plan to"
                " restart them, and run again with burst_allow_daemon_reload=true."
            )
            if not self._module.check_mode:
                self._module.fail_json(msg=message)
        self._module.warn(message)

    def run(self, credentials: dict[str, str]) -> bool:
        """Says whether anything changed."""
        module, paths, starts = self._module, self._paths, self._given["start"]
        if self._pending and self.units.systemd_runs() and not module.check_mode:
            write_atomically(self._marker, " ".join(sorted(self._pending)).encode())
        goes_back = starts and going_back.is_newer(paths, self._command)
        if goes_back:
            module.warn(f"Going back to release {VERSION}. The newer helper first undoes its values.")
            if not module.check_mode:
                going_back.undo_and_pause(module, paths, self._command)

        # An agent ends when its helper is replaced, and must then find its new unit loaded.
        self._put_units()
        self.files.put(self._command, self._helper, 0o755, shown=False)
        put_link(self.files, paths, os.path.join(self._given["bin_dir"], "cpuburst"))
        # After the helper, so that no older one meets a newer policy.
        self._put_configuration(credentials)
        folder = self._given["nri_plugin_dir"] if self._unit_files[AGENT] else ""
        if warning := nri_stub.put_stub(module, self.files, paths, self._settings, folder):
            module.warn(warning)
        raised = self._given["raise_inotify_limit"]
        self.files.put(paths.at(inotify.SYSCTL_FILE), inotify.SYSCTL_TEXT if raised else None)

        if starts:
            limit_changed = inotify.set_live_limit(module, paths, raised=raised)
            if goes_back:
                self.units.change("stop", [SERVICE])
            resumed = self._start_units()
        else:
            self.units.enable_offline(self._triggers)
            limit_changed = resumed = False
        return bool(self.files.changed or self.units.actions or limit_changed or resumed)

    def _put_units(self) -> None:
        units, wanted = self.units, self._unit_files
        units.retire([name for name in wanted if not wanted[name] and os.path.exists(units.file(name))])
        if wanted[METRICS] and not self._module.check_mode:
            os.makedirs(self._settings.metrics_dir, 0o755, exist_ok=True)
        for name, text in wanted.items():
            self.files.put(units.file(name), text)
        if self._given["start"]:
            # The links count from the next boot, and until then we start the units ourselves.
            units.change(
                "enable", [name for name in self._triggers if not units.is_enabled(name)], "--no-reload"
            )
            if RELOAD in self._pending:
                units.reload()

    def _put_configuration(self, credentials: dict[str, str]) -> None:
        files, paths, settings = self.files, self._paths, self._settings
        for path in CREDENTIAL_FILES:
            files.put(paths.at(path), credentials.get(path, "").encode() or None, 0o600, shown=False)
        if (old_folder := settings_or_defaults(paths).metrics_dir) != settings.metrics_dir:
            files.remove_metrics(old_folder)
        document = {key: value for key, value in settings._asdict().items() if value}
        files.put(paths.settings, json.dumps(document, indent=2).encode() + b"\n")
        if not settings.api_server:
            files.put(paths.live_metadata, None, shown=False)
        if self._given["policy"] is not None:
            files.put(paths.policy, self._given["policy"].encode())

    def _start_units(self) -> bool:
        """Says whether that ended the pause of going back."""
        states = self.units.states()
        stopped = [name for name in self._triggers if states.get(name, {}).get("ActiveState") != "active"]
        # Never a stop and a start, between which systemd would close the agent's NRI connection.
        self.units.change("restart", [name for name in self._triggers if name in {*self._pending, *stopped}])
        if self._module.check_mode:
            return False
        remove(self._marker)
        return going_back.resume(self._paths)


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            "bin_dir": {"type": "path", "required": True},
            "policy": {"type": "raw"},
            "settings": {"type": "dict", "required": True},
            "units": {"type": "dict", "required": True},
            "nri_plugin_dir": {"type": "str", "default": ""},
            "start": {"type": "bool", "default": True},
            "raise_inotify_limit": {"type": "bool", "default": True},
            "allow_daemon_reload": {"type": "bool", "default": False},
            "kubeconfig": {"type": "path"},
            # No secret, but far too long for the node's log.
            "sources": {"type": "str", "no_log": True},
        },
        supports_check_mode=True,
    )
    paths, given = NodePaths(), module.params
    try:
        access = api_access(paths, given["kubeconfig"]) if given["kubeconfig"] else ApiAccess({}, {})
        settings = Settings(**given["settings"] | access.settings)
        check_paths(module, settings)
        installation = Installation(module, paths, settings)
    except (CpuburstError, OSError) as error:
        module.fail_json(msg=str(error))
    installation.require_consent()
    try:
        grants = grant_changes(paths, settings, given["policy"]) if given["start"] else {}
        containers = diff_of_containers(module, paths, settings) if given["start"] and module._diff else []
        changed = installation.run(access.files)
    except OSError as error:
        module.fail_json(msg=str(error), changed=bool(installation.files.changed))
    module.exit_json(
        changed=changed,
        files=installation.files.changed,
        systemctl=installation.units.actions,
        grants=grants,
        brake=brake_state(paths),
        diff=installation.files.diffs + containers,
    )


if __name__ == "__main__":
    main()
