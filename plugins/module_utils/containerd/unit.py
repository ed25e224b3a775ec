"""The systemd unit that runs the runtime: whether restarting it is safe, and doing so."""

from __future__ import annotations

import os
import re
import time
from dataclasses import dataclass

from ..cpuburst.node.runtime.versions import parse_version
from . import binary
from .daemon import ancestors_of, holds_containers, services_around
from .messages import CRIO, Daemon, NriRefusal

SYSTEMD_MARK = "/run/systemd/system"

_RESTARTED_ALONG = ("RequiredBy", "BoundBy", "ConsistsOf")
_PROPERTIES = ("MainPID", "KillMode", "ExecStart", "ExecMainStartTimestampMonotonic", *_RESTARTED_ALONG)
_HARMLESS_TO_RESTART = ("kubelet", "cpuburst")


@dataclass(frozen=True)
class Unit:
    name: str
    running_dependents: tuple[str, ...]

    def restart(self, timeout: float) -> bool:
        # A crash loop under Restart=always uses up the start limit, which would refuse a rollback too.
        binary.output_of("systemctl", "reset-failed", self.name)
        return binary.output_of("systemctl", "restart", self.name, timeout=timeout) is not None

    def start_dependents(self, timeout: float) -> bool:
        """A failed start leaves the units that require this one stopped."""
        if not self.running_dependents:
            return True
        binary.output_of("systemctl", "reset-failed", *self.running_dependents)
        return binary.output_of("systemctl", "start", *self.running_dependents, timeout=timeout) is not None


def restartable_unit(daemon: Daemon) -> Unit:
    """The daemon's own unit. Refuses if restarting it would do more than reload the config."""
    name, properties = _find_unit(daemon)
    # CRI-O moves each container's monitor out of its own cgroup, and so needs no KillMode.
    if properties.get("KillMode") not in ("process", "none") and (
        daemon["name"] != CRIO or holds_containers(name)
    ):
        raise NriRefusal(
            "kill-mode",
            f"{name} has KillMode={properties.get('KillMode')}, so a restart would kill every container. "
            "Set KillMode=process in a drop-in and run `systemctl daemon-reload`.",
        )
    dependents = {unit for relation in _RESTARTED_ALONG for unit in properties.get(relation, "").split()}
    running = tuple(
        unit for unit in sorted(dependents) if _show(unit, "SubState").get("SubState") == "running"
    )
    if others := [unit for unit in running if not unit.startswith(_HARMLESS_TO_RESTART)]:
        raise NriRefusal(
            "dependent-units",
            f"systemd would restart {', '.join(others)} along with {name}. "
            "Restart it yourself at a time when that does no harm.",
        )
    on_disk = binary.version_of(daemon["binary"])
    if on_disk is None or parse_version(on_disk) != parse_version(daemon["version"]):
        raise NriRefusal(
            "binary-changed",
            f"{daemon['name']} {daemon['version']} is running but {daemon['binary']} is "
            f"{on_disk or 'unusable'}, so a restart could not be taken back. Finish that upgrade first.",
        )
    if properties["MainPID"] != str(daemon["pid"]):
        _refuse_replaced_program(name, properties)
    return Unit(name, running)


def _refuse_replaced_program(name: str, properties: dict[str, str]) -> None:
    """k3s, RKE2 and k0s unpack their containerd as they start, so an upgrade shows only in their own file."""
    program = re.search(r"path=(/.*?) ;", properties.get("ExecStart", ""))
    age = time.monotonic() - int(properties["ExecMainStartTimestampMonotonic"]) / 1e6
    if program and (not os.path.exists(program[1]) or os.stat(program[1]).st_ctime > time.time() - age):
        raise NriRefusal(
            "binary-changed",
            f"{program[1]} has changed since {name} started, so a restart could not be taken back. "
            "Finish that upgrade first.",
        )


def _find_unit(daemon: Daemon) -> tuple[str, dict[str, str]]:
    if not os.path.isdir(SYSTEMD_MARK):
        raise NriRefusal(
            "no-systemd",
            "this node does not run systemd. Enable NRI by hand or with the task "
            "cpuburst.node.containerd_nri_config, and restart the runtime yourself.",
        )
    pid, ancestors = daemon["pid"], list(ancestors_of(daemon["pid"]))
    services = [name for process in (pid, *ancestors) for name in services_around(process)]
    # The usual name too, as containerd's `[cgroup] path` moves it out of its unit's cgroup.
    for name in dict.fromkeys([*services, "containerd.service"]):
        properties = _show(name, *_PROPERTIES)
        # A distribution's own service may have containerd as a child. Docker's, say, is not ours to restart.
        main_processes = [pid, *ancestors] if name.startswith(daemon["platform"]) else [pid]
        if properties.get("MainPID", "") in map(str, main_processes):
            return name, properties
    raise NriRefusal(
        "no-unit",
        f"{daemon['name']} (PID {pid}) is not the main process of a systemd service. "
        "Change its NRI setting through the program that starts it.",
    )


def _show(unit: str, *properties: str) -> dict[str, str]:
    output = binary.output_of("systemctl", "show", f"--property={','.join(properties)}", "--", unit)
    if output is None:
        raise NriRefusal("systemctl-failed", f"`systemctl show {unit}` failed. Check that systemd answers.")
    return dict(line.split("=", 1) for line in output.splitlines() if "=" in line)
