"""The role's decision for one node: compares the file with the running daemon, and closes the gap."""

from __future__ import annotations

import contextlib
import re
from dataclasses import dataclass, replace

from ...module_utils.containerd.messages import (
    DEFAULT_CONFIG,
    DEFAULT_NRI_SOCKET,
    DEFAULT_PLUGIN_FOLDER,
    Change,
    Daemon,
    Inspection,
    RestartOrder,
)
from ...module_utils.containerd.refusal import Refusal
from . import edits
from .node import Node
from .ownership import RANCHER_REMEDY
from .planning import Plan, plan_absent, plan_present, usable_release
from .settings import Settings, load_settings

# Something other than systemd runs this containerd, and may own its file.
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
class Outcome:
    state: str
    cause: str
    message: str
    change: Change | None = None
    changed: bool = False
    noteworthy: bool = False


def converge(node: Node, wishes: Wishes) -> Outcome:
    try:
        run = _Run(node, wishes)
        return run.enable() if wishes.want_nri else run.take_back()
    except Refusal as refusal:
        return Outcome("failed", refusal.cause, refusal.detail, changed=refusal.cause in _RESTART_ATTEMPTED)


class _Run:
    def __init__(self, node: Node, wishes: Wishes) -> None:
        self._node = node
        self._wishes = wishes
        self._seen = self._inspect(DEFAULT_NRI_SOCKET, DEFAULT_PLUGIN_FOLDER)

    def enable(self) -> Outcome:
        try:
            daemon, path = self._editable_daemon()
            settings = self._settings(daemon, path, self._node.text(path))
            plan = plan_present(self._node, path, settings.release)
            if not self._seen["nri_listens"]:
                self._refuse_unsafe_start(settings)
        except Refusal as refusal:
            return self._leave_alone(refusal)
        if self._seen["nri_listens"]:
            self._write(daemon, plan.change)
            outcome = _outcome("enabled", plan, "NRI listens.")
        else:
            outcome = self._restart_or_defer(daemon, path, plan, settings)
            if plugins := ", ".join(self._seen["nri_plugins"]):
                outcome = _noting(outcome, f"NRI also starts {plugins} from {settings.plugin_folder}.")
        if settings.nri_socket.removeprefix("/var") != DEFAULT_NRI_SOCKET.removeprefix("/var"):
            outcome = _noting(outcome, f"`socket_path` is not {DEFAULT_NRI_SOCKET}, where plugins look.")
        return outcome

    def take_back(self) -> Outcome:
        daemon = self._seen["daemon"]
        path = (daemon["config_path"] if daemon else None) or DEFAULT_CONFIG
        plan = plan_absent(self._node, path, must_exist=bool(daemon and daemon["config_must_exist"]))
        settings = None
        # Whatever else is wrong with the node, our edit comes out.
        with contextlib.suppress(Refusal):
            if daemon and daemon["config_path"]:
                text = plan.change["after"] if plan.change else self._node.text(path)
                settings = self._settings(daemon, path, text)
        if daemon and settings and self._seen["nri_listens"] and not settings.nri_enabled:
            return self._restart_or_defer(daemon, path, plan, settings)
        if plan.change and not self._wishes.check_mode:
            self._node.ask("write", change=plan.change)
        if self._seen["nri_listens"]:
            return _outcome("enabled", plan, "NRI stays on.")
        return _outcome("disabled", plan, "NRI is not in use.")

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

    def _settings(self, daemon: Daemon, path: str, text: str | None) -> Settings:
        """Loads the settings, and looks at the node again if they move NRI's paths."""
        settings = load_settings(self._node, path, text, usable_release(daemon["version"]))
        if (settings.nri_socket, settings.plugin_folder) != (DEFAULT_NRI_SOCKET, DEFAULT_PLUGIN_FOLDER):
            self._seen = self._inspect(settings.nri_socket, settings.plugin_folder)
        return settings

    def _editable_daemon(self) -> tuple[Daemon, str]:
        daemon = self._seen["daemon"]
        if daemon is None:
            raise Refusal(
                "no-runtime",
                f"no container runtime answers ({self._seen['runtime_problem']}). Run again once it does; "
                "for an image build use the task cpuburst.node.containerd_nri_config.",
            )
        if daemon["name"] != "containerd":
            raise Refusal(
                "not-containerd",
                f"the runtime is {daemon['name']}. If it has NRI, enable it in its own config "
                "(CRI-O: `enable_nri = true` under [crio.nri]).",
            )
        usable_release(daemon["version"])
        if daemon["config_path"] is None:
            raise Refusal("generated-file", f"containerd's config is generated. {RANCHER_REMEDY}")
        return daemon, daemon["config_path"]

    def _refuse_unsafe_start(self, settings: Settings) -> None:
        hazard = self._seen["restart_hazard"]
        if hazard and hazard["cause"] in _FOREIGN_SUPERVISOR:
            raise Refusal(**hazard)
        if misnamed := [name for name in self._seen["nri_plugins"] if not re.match(r"[0-9]{2}-", name)]:
            raise Refusal(
                "misnamed-nri-plugin",
                f"with NRI on, containerd would not start: {', '.join(misnamed)} in {settings.plugin_folder} "
                "is executable but not named like 10-name. Rename or remove it.",
            )

    def _leave_alone(self, refusal: Refusal) -> Outcome:
        if not self._seen["nri_listens"]:
            return Outcome("unavailable", refusal.cause, refusal.detail, noteworthy=True)
        if refusal.cause in ("not-containerd", "generated-file"):
            return Outcome("enabled", "already-enabled", "NRI listens.")
        return Outcome(
            "enabled", refusal.cause, f"NRI listens for now, but {refusal.detail}", noteworthy=True
        )

    def _restart_or_defer(self, daemon: Daemon, path: str, plan: Plan, settings: Settings) -> Outcome:
        hazard = self._seen["restart_hazard"]
        if not self._wishes.restart or (hazard and hazard["cause"] in _FOREIGN_SUPERVISOR):
            self._write(daemon, plan.change)
            advice = "Set `containerd_nri_restart: true`, or restart containerd yourself."
            if hazard:
                advice = f"Take care: {hazard['detail']}"
            return replace(_outcome("restart-pending", plan, f"Restart pending. {advice}"), noteworthy=True)
        if hazard:
            raise Refusal(**hazard)
        order: RestartOrder = {
            "nri_socket": settings.nri_socket,
            "want_nri": self._wishes.want_nri,
            "timeout": self._wishes.restart_timeout,
            "fallback": self._way_back(daemon, path, plan, settings),
        }
        if self._wishes.check_mode:
            outcome = _outcome("restart-pending", plan, "containerd would be restarted.")
        else:
            report = self._node.ask("restart", daemon=daemon, change=plan.change, order=order)
            outcome = _outcome("enabled" if self._wishes.want_nri else "disabled", plan, report)
        return replace(outcome, changed=True)

    def _way_back(self, daemon: Daemon, path: str, plan: Plan, settings: Settings) -> Change:
        """The change that returns the file to the NRI setting that the daemon runs with now."""
        if plan.change:
            return {"path": path, "before": plan.change["after"], "after": plan.change["before"]}
        text = self._node.text(path)
        with contextlib.suppress(Refusal):
            if not self._wishes.want_nri:
                way_back = plan_present(self._node, path, settings.release).change
            else:
                way_back = plan_absent(self._node, path, must_exist=daemon["config_must_exist"]).change
                way_back = way_back or {"path": path, "before": text, "after": edits.turn_off(text, path)}
            if way_back:
                restored = load_settings(self._node, path, way_back["after"], settings.release)
                if restored.nri_enabled != self._wishes.want_nri:
                    return way_back
        raise Refusal(
            "no-way-back",
            f"no edit of {path} could undo a failed restart, so none was tried. Restart containerd yourself.",
        )

    def _write(self, daemon: Daemon, change: Change | None) -> None:
        if change and not self._wishes.check_mode:
            self._node.ask("write_checked", daemon=daemon, change=change)


def _outcome(state: str, plan: Plan, news: str) -> Outcome:
    return Outcome(state, plan.cause, f"{news} {plan.message}", plan.change, changed=plan.change is not None)


def _noting(outcome: Outcome, note: str) -> Outcome:
    return replace(outcome, message=f"{outcome.message} {note}", noteworthy=True)
