"""Our systemd units, handled in as few calls as possible."""

from __future__ import annotations

import os

from ansible.module_utils.basic import AnsibleModule

SERVICE, PATH, TIMER, AGENT = "cpuburst.service", "cpuburst.path", "cpuburst.timer", "cpuburst-agent.service"
METRICS = "cpuburst-metrics.service"
ALL_UNITS = (PATH, TIMER, AGENT, SERVICE, METRICS)


class Units:
    def __init__(self, module: AnsibleModule) -> None:
        self._module = module
        self.actions: list[str] = []

    def states(self) -> dict[str, dict[str, str]]:
        if not os.path.isdir("/run/systemd/system"):
            return {name: {} for name in ALL_UNITS}
        command = ["systemctl", "show", "--property=ActiveState,UnitFileState,NeedDaemonReload", *ALL_UNITS]
        blocks = self._module.run_command(command, check_rc=True)[1].strip().split("\n\n")
        return {
            name: dict(line.split("=", 1) for line in block.splitlines())
            for name, block in zip(ALL_UNITS, blocks)
        }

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
        self.change(
            "disable", [n for n in names if states[n].get("UnitFileState") == "enabled"], "--no-reload"
        )
        if not self._module.check_mode and any(states[name] for name in names):
            # A unit that has failed stays listed after its file is gone.
            self._module.run_command(["systemctl", "reset-failed", *names])

    def journal(self, names: list[str]) -> str:
        units = [f"--unit={name}" for name in names]
        return str(
            self._module.run_command(["journalctl", "--boot", "--lines=10", "--output=cat", *units])[1]
        )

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
