#!/usr/bin/python
# Copyright The cpuburst maintainers
# SPDX-License-Identifier: Apache-2.0

from __future__ import annotations

DOCUMENTATION = r"""
module: burst_pull_units
short_description: Internal. Install or remove the units with which a node pulls its configuration
version_added: 0.3.0
description:
  - This module serves the role C(cpuburst.node.burst_pull), and may change in any release.
  - Reloads systemd only if a unit that it may have read changes, and never where that can take GPUs from
    running containers.
author: The cpuburst maintainers (@cpuburst)
extends_documentation_fragment:
  - cpuburst.node.attributes
  - cpuburst.node.attributes.node
attributes:
  check_mode:
    support: full
  diff_mode:
    support: full
    details: The repository's address is not shown.
options:
  state:
    description: V(absent) stops the pulls, and removes the units and the checkout.
    type: str
    choices: [present, absent]
    default: present
  service:
    description: The text of C(cpuburst-pull.service).
    type: str
  timer:
    description: The text of C(cpuburst-pull.timer).
    type: str
  repository:
    description: The address of the git repository.
    type: str
  branch:
    description: Its branch or tag.
    type: str
    default: main
  command:
    description: The name or path of C(ansible-pull) on the node.
    type: str
    default: ansible-pull
  start:
    description: With V(false), the timer is enabled but not started, which needs no running systemd.
    type: bool
    default: true
"""

EXAMPLES = r"""
- name: Make the node pull its configuration
  ansible.builtin.import_role:
    name: cpuburst.node.burst_pull
"""

RETURN = r"""
files:
  description: The files that changed.
  returned: success
  type: list
  elements: str
"""

import os
import re
import shutil

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.cpuburst.util.errors import BadInput
from ..module_utils.cpuburst.util.paths import NodePaths
from ..module_utils.cpuburst.util.text import quoted
from ..module_utils.provision.files import Files
from ..module_utils.provision.gpus import reload_risk
from ..module_utils.provision.units import PLAIN_PATH, Units

SERVICE = "cpuburst-pull.service"
TIMER = "cpuburst-pull.timer"
SETTINGS = "/etc/default/cpuburst-pull"
CHECKOUT = "/var/lib/cpuburst-pull"
OLDEST_ANSIBLE = (2, 18)
# systemd and ansible-pull both take these as they are.
_PLAIN_WORD = r"[A-Za-z0-9_/][A-Za-z0-9_.:/@+~%-]*"


def settings(module: AnsibleModule) -> str:
    repository, branch = module.params["repository"], module.params["branch"]
    # No message quotes the address, which may hold a secret.
    # Over HTTP, a token often stands in the place of the user's name.
    if re.match(r"(\w+://[^/@]*:|https?://)[^/@]*@", repository, re.IGNORECASE):
        raise BadInput(
            "burst_pull_repository",
            "has a password or a token before its @, which every pull would write to the journal. Leave that"
            " part out, and give root a deploy key or a credential helper for git",
        )
    if not re.fullmatch(_PLAIN_WORD, repository):
        raise BadInput("burst_pull_repository", "must be a git address, with no spaces, quotes or query")
    if not re.fullmatch(_PLAIN_WORD, branch):
        raise BadInput("burst_pull_branch", f"{quoted(branch)} is not the plain name of a branch or tag")
    if not shutil.which("git"):
        raise BadInput("", "git is not installed on the node, and the pulls need it")
    return f"COMMAND={ansible_pull(module)}\nREPOSITORY={repository}\nBRANCH={branch}\n"


def ansible_pull(module: AnsibleModule) -> str:
    given = module.params["command"]
    # On EL, sudo leaves /usr/local/bin out of the path.
    command = shutil.which(given) or shutil.which(given, path="/usr/local/bin") or ""
    remedy = "Install ansible-core 2.18 or later, and set burst_pull_command if it is not on the path"
    if not re.fullmatch(PLAIN_PATH, command):
        raise BadInput("", f"{quoted(given)} is not on the node, under a plain absolute path. {remedy}")
    _code, output, error = module.run_command([command, "--version"], environ_update={"LC_ALL": "C.UTF-8"})
    version = re.search(r"\[core ([0-9]+)\.([0-9]+)", output)
    if not version or tuple(map(int, version.groups())) < OLDEST_ANSIBLE:
        answer = (output or error).partition("\n")[0]
        raise BadInput("", f"{command} --version says {quoted(answer)}. {remedy}")
    return command


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            "state": {"type": "str", "choices": ["present", "absent"], "default": "present"},
            "service": {"type": "str"},
            "timer": {"type": "str"},
            "repository": {"type": "str", "no_log": True},
            "branch": {"type": "str", "default": "main"},
            "command": {"type": "str", "default": "ansible-pull"},
            "start": {"type": "bool", "default": True},
        },
        supports_check_mode=True,
    )
    paths, given = NodePaths(), module.params
    files, units = Files(module), Units(module, paths)
    is_wanted = given["state"] == "present"
    installed = [name for name in (TIMER, SERVICE) if os.path.exists(units.file(name))]
    try:
        wanted = settings(module).encode() if is_wanted else None
        if not is_wanted:
            units.retire(installed)
        files.put(paths.at(SETTINGS), wanted, 0o600, shown=False)
        for name, text in ((SERVICE, given["service"]), (TIMER, given["timer"])):
            files.put(units.file(name), text.encode() if is_wanted else None)
        if not is_wanted and os.path.isdir(paths.at(CHECKOUT)):
            files.changed.append(paths.at(CHECKOUT))
            if not module.check_mode:
                shutil.rmtree(paths.at(CHECKOUT))
    except (BadInput, OSError) as error:
        module.fail_json(msg=str(error), changed=bool(files.changed))

    # systemd reads a new unit by itself.
    if (
        given["start"]
        and units.systemd_runs()
        and any(units.file(name) in files.changed for name in installed)
    ):
        if risk := reload_risk(paths):
            module.warn(f"systemd learns of the pull's changed units at its next reload or boot, as {risk}.")
        else:
            units.reload()
    if is_wanted:
        units.enable_offline([TIMER])
        if given["start"] and not units.is_active(TIMER):
            units.change("restart", [TIMER])
    module.exit_json(changed=bool(files.changed or units.actions), files=files.changed, diff=files.diffs)


if __name__ == "__main__":
    main()
