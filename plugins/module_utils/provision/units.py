"""Our systemd units, handled in as few calls as possible."""

from __future__ import annotations

import glob
import grp
import os
import pwd
from collections.abc import Iterable
from typing import Callable

from ansible.module_utils.basic import AnsibleModule

from ..cpuburst.util.paths import NodePaths
from .files import UNIT_DIR, content_of

SERVICE, PATH, TIMER, AGENT = "cpuburst.service", "cpuburst.path", "cpuburst.timer", "cpuburst-agent.service"
METRICS = "cpuburst-metrics.service"
_HEADER = b"# Written by the Ansible role cpuburst.node.burst."
# A path that needs no quoting in a unit file.
PLAIN_PATH = r"/[A-Za-z0-9_./+@-]*"
_WITHOUT_FILE = "init.scope"


class Units:
    def __init__(self, module: AnsibleModule, paths: NodePaths | None = None) -> None:
        self._module = module
        self._paths = paths or NodePaths()
        self.actions: list[str] = []

    def file(self, name: str) -> str:
        return self._paths.at(f"{UNIT_DIR}/{name}")

    def systemd_runs(self) -> bool:
        return os.path.isdir(self._paths.at("/run/systemd/system"))

    def names(self, wanted: Iterable[str] = ()) -> list[str]:
        """Of every unit that may be ours, with those that another release has left."""
        found = sorted(glob.glob(glob.escape(self.file("cpuburst")) + "*.*"))
        left = [
            path for path in found if os.path.isfile(path) and (content_of(path) or b"").startswith(_HEADER)
        ]
        return list(
            dict.fromkeys([PATH, TIMER, AGENT, SERVICE, METRICS, *wanted, *map(os.path.basename, left)])
        )

    def states(self) -> dict[str, dict[str, str]]:
        return self._show("ActiveState", self.names())

    def unread(self) -> list[str]:
        """The units whose files changed after systemd read them, as far as it can tell."""
        states = self._show("NeedDaemonReload", [*self.names(), _WITHOUT_FILE])
        names = [name for name, state in states.items() if state.get("NeedDaemonReload") == "yes"]
        # Newer versions say yes for every unit once anyone has enabled or disabled any.
        return [] if _WITHOUT_FILE in names else names

    def is_active(self, name: str) -> bool:
        return self._show("ActiveState", [name])[name].get("ActiveState") == "active"

    def is_loaded(self, name: str) -> bool:
        return self._show("LoadState", [name])[name].get("LoadState") == "loaded"

    def is_enabled(self, name: str) -> bool:
        """From the links, as systemd's UnitFileState can stay as it was until a reload."""
        links = glob.glob(f"{glob.escape(self._paths.at(UNIT_DIR))}/*.wants/{name}")
        return bool(links) and os.path.exists(self.file(name))

    def change(self, verb: str, names: list[str], *flags: str) -> None:
        if names:
            self._act([verb, *flags, *names], names)

    def enable_offline(self, names: list[str]) -> None:
        disabled = [name for name in names if self._module.run_command(["systemctl", "is-enabled", name])[0]]
        self.change("enable", disabled, "--no-reload")

    def reload(self) -> None:
        self._act(["daemon-reload"], [])

    def retire(self, names: list[str]) -> None:
        states = self._show("ActiveState", names)
        self.change(
            "stop", [n for n in names if states[n].get("ActiveState") not in (None, "inactive", "failed")]
        )
        self.change("disable", [name for name in names if self.is_enabled(name)], "--no-reload")
        if not self._module.check_mode and any(states[name] for name in names):
            # A unit that has failed stays listed after its file is gone.
            self._module.run_command(["systemctl", "reset-failed", *names])

    def journal(self, names: list[str]) -> str:
        units = [f"--unit={name}" for name in names]
        return str(
            self._module.run_command(["journalctl", "--boot", "--lines=10", "--output=cat", *units])[1]
        )

    def _show(self, key: str, names: list[str]) -> dict[str, dict[str, str]]:
        if not names or not self.systemd_runs():
            return {name: {} for name in names}
        command = ["systemctl", "show", f"--property={key}", *names]
        blocks = self._module.run_command(command, check_rc=True)[1].strip().split("\n\n")
        return {
            name: dict(line.split("=", 1) for line in block.splitlines())
            for name, block in zip(names, blocks)
        }

    def _act(self, arguments: list[str], names: list[str]) -> None:
        self.actions.append(" ".join(arguments))
        if self._module.check_mode:
            return
        code, _output, error = self._module.run_command(["systemctl", *arguments])
        if code:
            self._module.fail_json(
                msg=f"systemctl {self.actions[-1]} failed: {error.strip()}",
                journal=names and self.journal(names),
            )


def triggers_in(names: Iterable[str]) -> list[str]:
    """The units that are enabled and kept running. They start the others."""
    return [name for name in names if name == AGENT or not name.endswith(".service")]


def as_owner_of(folder: str, unit: str) -> str:
    """Makes the unit that delivers metrics run as their folder's owner. A missing folder will be root's."""
    owner = os.stat(folder if os.path.exists(folder) else "/")
    uid, gid = owner.st_uid, owner.st_gid
    if _is_known(pwd.getpwuid, uid):
        return unit + f"User={uid}\n" + (f"Group={gid}\n" if _is_known(grp.getgrgid, gid) else "")
    # systemd refuses a UID without an account, such as that of a node_exporter in a container.
    # The two capabilities end with the change of user, before the folder is touched.
    switch = f"setpriv --reuid={uid} --regid={gid} --clear-groups "
    return (
        unit.replace("\nExecStart=", "\nExecStart=" + switch)
        + "CapabilityBoundingSet=CAP_SETUID CAP_SETGID\n"
    )


def _is_known(look_up: Callable[[int], object], number: int) -> bool:
    try:
        look_up(number)
    except KeyError:
        return False
    return True
