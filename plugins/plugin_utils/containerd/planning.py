"""Decides for one config file: edit, leave or refuse."""

from __future__ import annotations

from dataclasses import dataclass

from ...module_utils.containerd.messages import Change, NriRefusal
from ...module_utils.cpuburst.node.runtime.versions import nri_obstacle, parse_version
from . import edits
from .document import (
    CRIO_HEADER,
    NRI,
    NRI_HEADER,
    crio_table,
    depends_on_version,
    nri_table,
    parse,
    parse_config,
)
from .go_template import literal_part
from .node import Node
from .ownership import refuse_managed, refuse_rendered
from .settings import Release, Settings, check_plugin_names, load_settings

_OBSTACLES = {
    "containerd-too-old": "has no NRI. Upgrade to 1.7.16",
    "containerd-can-deadlock": "can deadlock when an NRI plugin registers. Upgrade to 1.7.16",
    "cri-o-can-deadlock": "can deadlock when an NRI plugin registers. Upgrade to 1.31",
}


@dataclass(frozen=True)
class Plan:
    cause: str
    message: str
    change: Change | None = None


def usable_release(version: str | None, runtime: str = "containerd") -> Release:
    release = parse_version(version or "")
    if version is None or release is None:
        raise NriRefusal(
            "unknown-version",
            f"{version!r} is not a containerd version. Give `containerd_version` in full, such as 1.7.27."
            if version
            else "no containerd binary was found. Install it, or give `containerd_version`.",
        )
    if obstacle := nri_obstacle(runtime, version):
        raise NriRefusal(obstacle, f"{runtime} {version} {_OBSTACLES[obstacle]} or newer.")
    return release


class RuntimeConfig:
    """The file in which NRI is switched. Here that is containerd's own config; `sources` has the others."""

    # Whether the platform restarts the runtime when this file changes.
    is_watched = False
    note = " If another tool writes this file, enable NRI there too (kubespray: `nri_enabled: true`)."

    def __init__(self, node: Node, path: str, *, must_exist: bool = False) -> None:
        self.node = node
        self.path = path
        self.must_exist = must_exist
        # The file with which the runtime's own parser is asked.
        self.checked_path = path

    def settings(self, text: str | None, release: Release) -> Settings:
        """What the runtime would start with if this file held `text`."""
        return load_settings(self.node, self.path, text, release)

    def present(self, release: Release) -> Plan:
        text = self.node.text(self.path)
        settings = self.settings(text, release)
        self.refuse_deliberate_choices(settings)
        check_plugin_names(settings)
        if settings.nri_enabled:
            if deciding := settings.file_deciding("disable"):
                return Plan("already-enabled", f"{deciding} enables NRI.")
            return Plan("enabled-by-default", "This version of the runtime enables NRI by default.")
        self.refuse_futile_edit(settings)
        if nri_table(settings.documents[self.path]).get("disable") is False:
            raise self._overridden(settings)
        cause, edited = self.turn_on(text, settings)
        after = self.settings(edited, release)
        if not after.nri_enabled:
            raise self._overridden(after)
        refuse_managed(self.path, text or "", edited)
        file = self.node.file(self.path)
        if not file["replaceable"]:
            raise NriRefusal(
                "read-only",
                f"the folder of {file['real_path']} is missing or cannot be written. "
                "Check the path and `become`, or enable NRI in the node's image.",
            )
        message = f"The edit of {self.path} enables NRI.{self.note}"
        return Plan(cause, message, {"path": self.path, "before": text, "after": edited})

    def absent(self) -> Plan:
        """Needs neither the runtime's version nor the imports, so that undoing works on a broken node."""
        text = restored = self.node.text(self.path)
        if text is not None and edits.MARK in text:
            restored = self.take_back(text)
        if restored == text:
            return Plan("no-edit-of-ours", f"{self.path} holds no edit of ours.")
        if restored is None and self.must_exist:
            restored = ""
        message = f"Our edit of {self.path} is taken back."
        return Plan("edit-removed", message, {"path": self.path, "before": text, "after": restored})

    def turn_on(self, text: str | None, settings: Settings) -> tuple[str, str]:
        """The kind of edit, and the edited text."""
        edited = edits.turn_on(text, self.path, add_version=settings.uses_short_names)
        if settings.uses_short_names:
            return "add-version-and-table", edited
        if "disable" in nri_table(settings.documents[self.path]):
            return "flip-disable", edited
        is_appended = edited.count(NRI_HEADER) > (text or "").count(NRI_HEADER)
        return "append-table" if is_appended else "add-key", edited

    def take_back(self, text: str) -> str | None:
        parse_config(text, self.path)
        return edits.take_back(text, self.path)

    def turn_off(self, text: str | None) -> str | None:
        """For rolling back a restart when someone else turned NRI on."""
        return edits.turn_off(text, self.path)

    def refuse_deliberate_choices(self, settings: Settings) -> None:
        if path := settings.file_disabling_cri():
            raise NriRefusal(
                "cri-disabled",
                f"`disabled_plugins` in {path} turns CRI off, so this containerd serves no kubelet. "
                "Configure the runtime that kubelet uses, or finish setting this one up.",
            )
        if path := settings.file_disabling_nri():
            raise NriRefusal(
                "nri-in-disabled-plugins",
                f"`disabled_plugins` in {path} lists {NRI}. Remove it there if NRI may run.",
            )
        if not settings.nri_takes_connections:
            raise NriRefusal(
                "nri-connections-disabled",
                f"`disable_connections` in {settings.file_deciding('disable_connections')} keeps plugins "
                "out. Set it to false if they may connect.",
            )

    def refuse_futile_edit(self, settings: Settings) -> None:
        file = self.node.file(self.path)
        refuse_rendered(self.path, file["real_path"], file["text"] or "")
        document = settings.documents[self.path]
        if "version" in document or depends_on_version(document):
            refuse_version_1(self.path, settings)

    def refuse_untried_changes(self) -> None:
        """Before a restart, for a file that the runtime's own parser cannot check."""

    def _overridden(self, settings: Settings) -> NriRefusal:
        return NriRefusal(
            "overridden-by-import",
            f"{settings.file_deciding('disable')} overrides the NRI setting of {self.path}. "
            "Enable NRI there.",
        )


def refuse_version_1(path: str, settings: Settings) -> None:
    if settings.uses_short_names:
        raise NriRefusal(
            "config-v1",
            f"{path} is a version 1 config, which ignores {NRI_HEADER}, and adding `version = 2` would "
            "change the rest. Convert it to version 2, with full plugin names.",
        )


def plan_present(node: Node, path: str, release: Release) -> Plan:
    return RuntimeConfig(node, path).present(release)


def plan_absent(node: Node, path: str) -> Plan:
    return RuntimeConfig(node, path).absent()


def diff_of(change: Change) -> dict[str, str]:
    """Shows the settings that change. Even the edited line stays out, as it can hold more than our key."""
    path = change["path"]
    before, after = (
        parse(literal_part(text or "").text if path.endswith(".tmpl") else text or "", path)
        for text in (change["before"], change["after"])
    )
    diff = {"before_header": path, "after_header": path}
    for side, document in {"before": before, "after": after}.items():
        shows_version = "version" in document and before.get("version") != after.get("version")
        diff[side] = f"version = {document['version']}\n" if shows_version else ""
        for header, key, table in (
            (NRI_HEADER, "disable", nri_table(document)),
            (CRIO_HEADER, "enable_nri", crio_table(document, path)),
        ):
            if key in table:
                diff[side] += f"{header}\n  {key} = {str(table[key]).lower()}\n"
    return diff
