"""The role's decision for one node: compares the file with the running daemon, and closes the gap."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from ...module_utils.containerd.messages import (
    CRIO,
    DEFAULT_CONFIG,
    DEFAULT_NRI_SOCKET,
    DEFAULT_PLUGIN_FOLDER,
    Change,
    Daemon,
    Inspection,
    NriRefusal,
    RestartOrder,
)
from ...module_utils.provision import nri_stub
from .document import Unparsed
from .node import Node
from .ownership import RANCHER_REMEDY
from .planning import Plan, RuntimeConfig, usable_release
from .settings import Settings
from .sources import files_to_switch

# Something other than systemd runs this runtime, and may own its file.
_FOREIGN_SUPERVISOR = ("no-systemd", "no-unit")
_RESTART_ATTEMPTED = ("rolled-back", "rollback-failed", "interrupted")


@dataclass(frozen=True)
class Wishes:
    want_nri: bool
    restart: bool = False
    restart_timeout: float = 120
    endpoint: str | None = None
    check_mode: bool = False


@dataclass(frozen=True)
class NriStatus:
    state: str
    cause: str
    message: str
    change: Change | None = None
    changed: bool = False
    noteworthy: bool = False


def converge(node: Node, wishes: Wishes) -> NriStatus:
    try:
        run = _Run(node, wishes)
        return run.enable() if wishes.want_nri else run.take_back()
    except NriRefusal as refusal:
        return NriStatus("failed", refusal.cause, refusal.detail, changed=refusal.cause in _RESTART_ATTEMPTED)


class _Run:
    def __init__(self, node: Node, wishes: Wishes) -> None:
        self._node = node
        self._wishes = wishes
        self._seen = self._inspect(DEFAULT_NRI_SOCKET, DEFAULT_PLUGIN_FOLDER)

    def enable(self) -> NriStatus:
        try:
            daemon = self._editable_daemon()
            file = next(self._files())
            settings = self._settings(daemon, file, self._node.text(file.path))
            plan = file.present(settings.release)
            if not self._seen["nri_listens"]:
                self._refuse_unsafe_start(daemon, settings)
        except NriRefusal as refusal:
            return self._leave_alone(refusal)
        if self._needs_consent(file, plan):
            return _awaiting_consent(file)
        if self._seen["nri_listens"] and not (file.is_watched and plan.change):
            self._write(daemon, file, plan.change)
            status = _status("enabled", plan, "NRI listens.")
        else:
            status = self._restart_or_defer(daemon, file, plan, settings, want_nri=True)
            if plugins := ", ".join(name for name in self._seen["nri_plugins"] if name != nri_stub.NAME):
                status = _noting(status, f"NRI also starts {plugins} from {settings.plugin_folder}.")
        if settings.nri_socket.removeprefix("/var") != DEFAULT_NRI_SOCKET.removeprefix("/var"):
            status = _noting(status, f"`socket_path` is not {DEFAULT_NRI_SOCKET}, where plugins look.")
        if settings.plugin_folder != DEFAULT_PLUGIN_FOLDER:
            status = _noting(
                status,
                f"Set `burst_nri_plugin_dir` to {settings.plugin_folder}, "
                "so that the agent gets NRI at each start of the runtime.",
            )
        return status

    def take_back(self) -> NriStatus:
        daemon = self._seen["daemon"]
        plans = [(file, file.absent()) for file in self._files()]
        file, plan = next((each for each in plans if each[1].change), plans[0])
        if self._needs_consent(file, plan):
            return _awaiting_consent(file)
        settings = None
        # Whatever else is wrong with the node, our edit comes out.
        with contextlib.suppress(NriRefusal):
            if daemon and daemon["config_path"] and file is plans[0][0]:
                text = plan.change["after"] if plan.change else self._node.text(file.path)
                settings = self._settings(daemon, file, text)
        if daemon and settings:
            turns_off = self._seen["nri_listens"] and not settings.nri_enabled
            if turns_off or (file.is_watched and plan.change):
                return self._restart_or_defer(daemon, file, plan, settings, want_nri=settings.nri_enabled)
        if plan.change and not self._wishes.check_mode:
            self._node.ask("write", change=plan.change)
        if self._seen["nri_listens"]:
            return _status("enabled", plan, "NRI stays on.")
        return _status("disabled", plan, "NRI is not in use.")

    def _inspect(self, nri_socket: str, plugin_folder: str) -> Inspection:
        seen: Inspection = self._node.ask(
            "inspect",
            endpoint=self._wishes.endpoint,
            want_nri=self._wishes.want_nri,
            nri_socket=nri_socket,
            plugin_folder=plugin_folder,
        )
        self._node.remember(seen["snapshot"])
        return seen

    def _files(self) -> Iterator[RuntimeConfig]:
        return files_to_switch(self._node, self._seen["daemon"], self._seen["owner"], DEFAULT_CONFIG)

    def _needs_consent(self, file: RuntimeConfig, plan: Plan) -> bool:
        """Whether the write alone would restart the runtime, against the operator's wish."""
        return bool(file.is_watched and plan.change and self._seen["daemon"] and not self._wishes.restart)

    def _settings(self, daemon: Daemon, file: RuntimeConfig, text: str | None) -> Settings:
        """Loads the settings, and looks at the node again if they move NRI's paths."""
        settings = file.settings(text, usable_release(daemon["version"], daemon["name"]))
        if (settings.nri_socket, settings.plugin_folder) != (DEFAULT_NRI_SOCKET, DEFAULT_PLUGIN_FOLDER):
            self._seen = self._inspect(settings.nri_socket, settings.plugin_folder)
        return settings

    def _editable_daemon(self) -> Daemon:
        daemon = self._seen["daemon"]
        if daemon is None:
            raise NriRefusal(
                "no-runtime",
                f"no container runtime answers ({self._seen['runtime_problem']}). Run again once it does; "
                "for an image build use the task cpuburst.node.containerd_nri_config.",
            )
        if daemon["name"] not in ("containerd", CRIO):
            raise NriRefusal(
                "not-containerd",
                f"the runtime is {daemon['name']}. If it has NRI, enable it in its own config.",
            )
        usable_release(daemon["version"], daemon["name"])
        if daemon["config_path"] is None:
            raise NriRefusal("generated-file", f"containerd's config is generated. {RANCHER_REMEDY}")
        return daemon

    def _refuse_unsafe_start(self, daemon: Daemon, settings: Settings) -> None:
        if daemon["nri_off_by_flag"]:
            raise NriRefusal(
                "disabled-by-flag",
                "CRI-O runs with `--enable-nri=false`, which overrides its config files. "
                "Remove the flag from its unit or from /etc/sysconfig/crio, and restart it.",
            )
        hazard = self._seen["restart_hazard"]
        if hazard and hazard["cause"] in _FOREIGN_SUPERVISOR:
            raise NriRefusal(**hazard)
        if misnamed := [name for name in self._seen["nri_plugins"] if not re.match(r"[0-9]{2}-", name)]:
            raise NriRefusal(
                "misnamed-nri-plugin",
                f"with NRI on, the runtime would not start: {', '.join(misnamed)} in "
                f"{settings.plugin_folder} is executable but not named like 10-name. Rename or remove it.",
            )

    def _leave_alone(self, refusal: NriRefusal) -> NriStatus:
        daemon = self._seen["daemon"]
        is_unreadable = not (daemon and daemon["config_path"])
        if daemon and isinstance(refusal, Unparsed):
            is_unreadable = self._node.ask("accepts", daemon=_checking(daemon, next(self._files())))
            refusal = refusal.if_it_loads if is_unreadable else refusal.if_it_does_not
        if not self._seen["nri_listens"]:
            return NriStatus("unavailable", refusal.cause, refusal.detail, noteworthy=True)
        if is_unreadable:
            return NriStatus("enabled", "already-enabled", "NRI listens.")
        return NriStatus(
            "enabled", refusal.cause, f"NRI listens for now, but {refusal.detail}", noteworthy=True
        )

    def _restart_or_defer(
        self, daemon: Daemon, file: RuntimeConfig, plan: Plan, settings: Settings, *, want_nri: bool
    ) -> NriStatus:
        hazard, unit = self._seen["restart_hazard"], self._seen["unit"] or daemon["name"]
        if not self._wishes.restart or (hazard and hazard["cause"] in _FOREIGN_SUPERVISOR):
            self._write(daemon, file, plan.change)
            advice = f"Set `containerd_nri_restart: true`, or restart {unit} yourself."
            if hazard:
                advice = f"Take care: {hazard['detail']}"
            return replace(_status("restart-pending", plan, f"Restart pending. {advice}"), noteworthy=True)
        if hazard:
            raise NriRefusal(**hazard)
        file.refuse_untried_changes()
        order: RestartOrder = {
            "nri_socket": settings.nri_socket,
            "want_nri": want_nri,
            "timeout": self._wishes.restart_timeout,
            "fallback": self._way_back(file, plan, settings, unit),
            "watched": file.is_watched,
        }
        if self._wishes.check_mode:
            restarted = daemon["name"] if file.is_watched and plan.change else unit
            status = _status("restart-pending", plan, f"{restarted} would be restarted.")
        else:
            report = self._node.ask(
                "restart", daemon=_checking(daemon, file), change=plan.change, order=order
            )
            status = _status("enabled" if want_nri else "disabled", plan, report)
        return replace(status, changed=True)

    def _way_back(self, file: RuntimeConfig, plan: Plan, settings: Settings, unit: str) -> Change:
        """The change that returns the file to the NRI setting that the daemon runs with now."""
        if plan.change:
            return {"path": file.path, "before": plan.change["after"], "after": plan.change["before"]}
        text = self._node.text(file.path)
        with contextlib.suppress(NriRefusal):
            if not self._wishes.want_nri:
                way_back = file.present(settings.release).change
            else:
                way_back = file.absent().change
                way_back = way_back or {"path": file.path, "before": text, "after": file.turn_off(text)}
            if way_back:
                restored = file.settings(way_back["after"], settings.release)
                if restored.nri_enabled != self._wishes.want_nri:
                    return way_back
        raise NriRefusal(
            "no-way-back",
            f"no edit of {file.path} could undo a failed restart, so none was tried. "
            f"Restart {unit} yourself.",
        )

    def _write(self, daemon: Daemon, file: RuntimeConfig, change: Change | None) -> None:
        if change and not self._wishes.check_mode:
            self._node.ask("write_checked", daemon=_checking(daemon, file), change=change)


def _checking(daemon: Daemon, file: RuntimeConfig) -> Daemon:
    return {**daemon, "config_path": file.checked_path}


def _awaiting_consent(file: RuntimeConfig) -> NriStatus:
    message = (
        f"Nothing was written, because k0s restarts containerd as soon as {file.path} changes. "
        "Set `containerd_nri_restart: true`."
    )
    return NriStatus("restart-pending", "needs-consent", message, noteworthy=True)


def _status(state: str, plan: Plan, news: str) -> NriStatus:
    return NriStatus(
        state, plan.cause, f"{news} {plan.message}", plan.change, changed=plan.change is not None
    )


def _noting(status: NriStatus, note: str) -> NriStatus:
    return replace(status, message=f"{status.message} {note}", noteworthy=True)
