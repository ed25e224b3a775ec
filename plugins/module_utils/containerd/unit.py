"""containerd's systemd unit: whether restarting it is safe, and doing so."""

from __future__ import annotations

import os
from dataclasses import dataclass

from ..cpuburst.node.runtime.versions import parse_version
from . import binary, commands
from .daemon import services_around
from .messages import Daemon
from .refusal import Refusal

SYSTEMD_MARK = "/run/systemd/system"

_RESTARTED_ALONG = ("RequiredBy", "BoundBy", "ConsistsOf")
_HARMLESS_TO_RESTART = ("kubelet", "cpuburst")


@dataclass(frozen=True)
class Unit:
    name: str
    running_dependents: tuple[str, ...]

    def restart(self, timeout: float) -> bool:
        # A crash loop under Restart=always uses up the start limit, which would refuse a rollback too.
        commands.output_of("systemctl", "reset-failed", self.name)
        return commands.output_of("systemctl", "restart", self.name, timeout=timeout) is not None

    def start_dependents(self, timeout: float) -> bool:
        """A failed start leaves the units that require this one stopped."""
        if not self.running_dependents:
            return True
        commands.output_of("systemctl", "reset-failed", *self.running_dependents)
        return commands.output_of("systemctl", "start", *self.running_dependents, timeout=timeout) is not None


def restartable_unit(daemon: Daemon) -> Unit:
    """The daemon's own unit. Refuses if restarting it would do more than reload the config."""
    name, properties = _find_unit(daemon["pid"])
    if properties.get("KillMode") not in ("process", "none"):
        raise Refusal(
            "kill-mode",
            f"{name} has KillMode={properties.get('KillMode')}, so a restart would kill every container. "
            "Set KillMode=process in a drop-in and run `systemctl daemon-reload`.",
        )
    dependents = {unit for relation in _RESTARTED_ALONG for unit in properties.get(relation, "").split()}
    running = tuple(
        unit for unit in sorted(dependents) if _show(unit, "SubState").get("SubState") == "running"
    )
    if others := [unit for unit in running if not unit.startswith(_HARMLESS_TO_RESTART)]:
        raise Refusal(
            "dependent-units",
            f"systemd would restart {', '.join(others)} along with {name}. "
            "Restart it yourself at a time when that does no harm.",
        )
    on_disk = binary.version_of(daemon["binary"])
    if on_disk is None or parse_version(on_disk) != parse_version(daemon["version"]):
        raise Refusal(
            "binary-changed",
            f"containerd {daemon['version']} is running but {daemon['binary']} is {on_disk or 'unusable'}, "
            "so a restart could not be taken back. Finish that upgrade first.",
        )
    return Unit(name, running)


def _find_unit(pid: int) -> tuple[str, dict[str, str]]:
    if not os.path.isdir(SYSTEMD_MARK):
        raise Refusal(
            "no-systemd",
            "this node does not run systemd. "
            "Use the task cpuburst.node.containerd_nri_config and restart containerd yourself.",
        )
    # The usual name too, as containerd's `[cgroup] path` moves it out of its unit's cgroup.
    for name in dict.fromkeys([*services_around(pid), "containerd.service"]):
        properties = _show(name, "MainPID", "KillMode", *_RESTARTED_ALONG)
        if properties.get("MainPID") == str(pid):
            return name, properties
    raise Refusal(
        "no-unit",
        f"containerd (PID {pid}) is not the main process of a systemd service. "
        "Change its NRI setting through the program that starts it.",
    )


def _show(unit: str, *properties: str) -> dict[str, str]:
    output = commands.output_of("systemctl", "show", f"--property={','.join(properties)}", "--", unit)
    if output is None:
        raise Refusal("systemctl-failed", f"`systemctl show {unit}` failed. Check that systemd answers.")
    return dict(line.split("=", 1) for line in output.splitlines() if "=" in line)
