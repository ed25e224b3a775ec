"""Our systemd units, handled in as few calls as possible."""

from __future__ import annotations

import glob
import os

from ansible.module_utils.basic import AnsibleModule

from ..cpuburst.base.paths import NodePaths
from .files import UNIT_DIR

SERVICE, PATH, TIMER, AGENT = "cpuburst.service", "cpuburst.path", "cpuburst.timer", "cpuburst-agent.service"
METRICS = "cpuburst-metrics.service"
ALL_UNITS = (PATH, TIMER, AGENT, SERVICE, METRICS)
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

    def states(self) -> dict[str, dict[str, str]]:
        return self._show("ActiveState", ALL_UNITS)

    def unread(self) -> list[str]:
        """The units whose files changed after systemd read them, as far as it can tell."""
        states = self._show("NeedDaemonReload", (*ALL_UNITS, _WITHOUT_FILE))
        names = [name for name, state in states.items() if state.get("NeedDaemonReload") == "yes"]
        # Newer versions say yes for every unit once anyone has enabled or disabled any.
        return [] if _WITHOUT_FILE in names else names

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
        states = self.states()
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

    def _show(self, key: str, names: tuple[str, ...]) -> dict[str, dict[str, str]]:
        if not self.systemd_runs():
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
