"""Decides for one config file: edit, leave or refuse."""

from __future__ import annotations

from dataclasses import dataclass

from ...module_utils.containerd.messages import Change
from ...module_utils.containerd.refusal import Refusal
from ...module_utils.cpuburst.node.runtime.versions import nri_obstacle, parse_version
from . import edits
from .document import NRI, NRI_HEADER, depends_on_version, nri_table, parse, parse_config
from .node import Node
from .ownership import refuse_managed, refuse_rendered
from .settings import Release, Settings, check_plugin_names, load_settings

_OBSTACLES = {
    "containerd-too-old": "has no NRI",
    "containerd-can-deadlock": "can deadlock when an NRI plugin registers",
}
_OTHER_WRITERS = "If another tool writes this file, enable NRI there too (kubespray: `nri_enabled: true`)."


@dataclass(frozen=True)
class Plan:
    cause: str
    message: str
    change: Change | None = None


def usable_release(version: str | None) -> Release:
    release = parse_version(version or "")
    if version is None or release is None:
        raise Refusal(
            "unknown-version",
            f"{version!r} is not a containerd version. Give `containerd_version` in full, such as 1.7.27."
            if version
            else "no containerd binary was found. Install it, or give `containerd_version`.",
        )
    if obstacle := nri_obstacle("containerd", version):
        raise Refusal(obstacle, f"containerd {version} {_OBSTACLES[obstacle]}. Upgrade to 1.7.16 or newer.")
    return release


def plan_present(node: Node, path: str, release: Release) -> Plan:
    text = node.text(path)
    settings = load_settings(node, path, text, release)
    _refuse_deliberate_choices(settings)
    check_plugin_names(settings)
    if settings.nri_enabled:
        if deciding := settings.file_deciding("disable"):
            return Plan("already-enabled", f"{deciding} enables NRI.")
        return Plan("enabled-by-default", "containerd 2.x enables NRI by default.")
    _refuse_futile_edit(node, path, settings)
    edited = edits.turn_on(text, path, add_version=settings.uses_short_names)
    refuse_managed(path, text or "", edited)
    document = settings.documents[path]
    if settings.uses_short_names:
        cause = "add-version-and-table"
    elif "disable" in nri_table(document):
        cause = "flip-disable"
    else:
        cause = "append-table" if edited.count(NRI_HEADER) > (text or "").count(NRI_HEADER) else "add-key"
    return Plan(
        cause,
        f"The edit of {path} enables NRI. {_OTHER_WRITERS}",
        {"path": path, "before": text, "after": edited},
    )


def plan_absent(node: Node, path: str, *, must_exist: bool = False) -> Plan:
    """Needs neither containerd's version nor the imports, so that undoing works on a broken node."""
    text = restored = node.text(path)
    if text is not None and edits.MARK in text:
        parse_config(text, path)
        restored = edits.take_back(text, path)
    if restored == text:
        return Plan("no-edit-of-ours", f"{path} holds no edit of ours.")
    if restored is None and must_exist:
        restored = ""
    return Plan(
        "edit-removed",
        f"Our edit of {path} is taken back.",
        {"path": path, "before": text, "after": restored},
    )


def diff_of(change: Change) -> dict[str, str]:
    """Shows the settings that change. Even the edited line stays out, as it can hold more than our key."""
    path = change["path"]
    documents = {"before": parse(change["before"] or "", path), "after": parse(change["after"] or "", path)}
    version_changes = documents["before"].get("version") != documents["after"].get("version")
    diff = {"before_header": path, "after_header": path}
    for side, document in documents.items():
        diff[side] = f"version = {document['version']}\n" if version_changes and "version" in document else ""
        if "disable" in nri_table(document):
            diff[side] += f"{NRI_HEADER}\n  disable = {str(nri_table(document)['disable']).lower()}\n"
    return diff


def _refuse_deliberate_choices(settings: Settings) -> None:
    if path := settings.file_disabling_cri():
        raise Refusal(
            "cri-disabled",
            f"`disabled_plugins` in {path} turns CRI off, so this containerd serves no kubelet. "
            "Configure the runtime that kubelet uses, or finish setting this one up.",
        )
    if path := settings.file_disabling_nri():
        raise Refusal(
            "nri-in-disabled-plugins",
            f"`disabled_plugins` in {path} lists {NRI}. Remove it there if NRI may run.",
        )
    if not settings.nri_takes_connections:
        raise Refusal(
            "nri-connections-disabled",
            f"`disable_connections` in {settings.file_deciding('disable_connections')} keeps plugins out. "
            "Set it to false if they may connect.",
        )


def _refuse_futile_edit(node: Node, path: str, settings: Settings) -> None:
    file = node.file(path)
    refuse_rendered(path, file["real_path"], file["text"] or "")
    document = settings.documents[path]
    if settings.uses_short_names and ("version" in document or depends_on_version(document)):
        raise Refusal(
            "config-v1",
            f"{path} is a version 1 config, which ignores {NRI_HEADER}, and adding `version = 2` would "
            "change the rest. Convert it to version 2, with full plugin names.",
        )
    deciding = settings.file_deciding("disable")
    if deciding not in (None, path):
        raise Refusal(
            "overridden-by-import",
            f"the imported {deciding} overrides the NRI setting of {path}. Set `disable = false` there.",
        )
    if not file["replaceable"]:
        raise Refusal(
            "read-only",
            f"the folder of {file['real_path']} is missing or cannot be written. "
            "Check the path and `become`, or enable NRI in the node's image.",
        )
