"""Where NRI is switched when the runtime's own config is not the place: a template, or a drop-in.

Each says what the runtime would make of a text, and how to edit that text. Consent, restart, proof and
rollback are the same for all.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterator

from ...module_utils.containerd.files import MAX_FILES, NOT_REGULAR
from ...module_utils.containerd.messages import CRIO_CONFIG, CRIO_DROP_INS, Daemon, NriRefusal, Owner
from ...module_utils.cpuburst.node.platforms import EKS, K0S, MICROK8S
from ...module_utils.cpuburst.node.runtime.versions import parse_version
from . import edits
from .document import CRIO_HEADER, NRI, NRI_HEADER, Document, crio_table, nri_table, parse, parse_config
from .go_template import Part, literal_part, names_nri, unconditional_text
from .node import Node
from .planning import Plan, RuntimeConfig, refuse_version_1
from .settings import Release, Settings, load_settings

NODE_CONFIG = f"""\
apiVersion: node.eks.aws/v1alpha1
kind: NodeConfig
spec:
  containerd:
    config: |
      {NRI_HEADER}
      disable = false
"""


def files_to_switch(
    node: Node, daemon: Daemon | None, owner: Owner | None, default_config: str
) -> Iterator[RuntimeConfig]:
    """First the file that decides now, then any other that can hold an edit of ours."""
    if daemon and daemon["drop_ins"]:
        yield CrioDropIn(node, daemon["drop_ins"], str(daemon["config_path"]))
        return
    if owner:
        yield from _platforms_files(node, daemon, owner)
    if daemon and not owner:
        yield RuntimeConfig(
            node, daemon["config_path"] or default_config, must_exist=daemon["config_must_exist"]
        )
    if not daemon:
        yield RuntimeConfig(node, default_config)
        yield CrioDropIn(node, CRIO_DROP_INS, CRIO_CONFIG)


def _platforms_files(node: Node, daemon: Daemon | None, owner: Owner) -> Iterator[RuntimeConfig]:
    config, source = owner["config"], str(owner["source"])
    if owner["platform"] == EKS.name:
        yield NodeadmConfig(node, config)
    elif owner["platform"] == MICROK8S.name:
        yield Microk8sTemplate(node, source, daemon["binary"] if daemon else "")
    elif owner["platform"] == K0S.name:
        # Without its mark, k0s leaves the file to the operator.
        text = node.text(config)
        files = [K0sDropIn(node, source, config), RuntimeConfig(node, config, must_exist=True)]
        yield from files if text is None or re.search(r"(?m)^# k0s_managed=true\r?$", text) else files[::-1]
    else:
        newer = os.path.join(os.path.dirname(source), "config-v3.toml.tmpl")
        is_1x = daemon and (parse_version(daemon["version"]) or (0,)) < (2,)
        if not is_1x and node.text(newer) is not None:
            yield RancherTemplate(node, newer, config)
        yield RancherTemplate(node, source, config)


class NodeadmConfig(RuntimeConfig):
    """On EKS the source is the instance's user data, which is not on the node."""

    def present(self, release: Release) -> Plan:
        plan = super().present(release)
        if edits.MARK in (self.node.text(self.path) or ""):
            raise self._refusal()
        return plan

    def refuse_futile_edit(self, settings: Settings) -> None:
        raise self._refusal()

    def _refusal(self) -> NriRefusal:
        return NriRefusal(
            "generated-file",
            f"nodeadm rewrites {self.path} at every boot. Add this NodeConfig to the user data of the "
            f"node group's launch template, and replace the nodes:\n{NODE_CONFIG}",
        )


class Microk8sTemplate(RuntimeConfig):
    """Plain TOML, with variables inside its strings."""

    note = ""

    def __init__(self, node: Node, path: str, binary: str) -> None:
        super().__init__(node, path, must_exist=True)
        self._snap = os.path.dirname(os.path.dirname(binary))

    def settings(self, text: str | None, release: Release) -> Settings:
        if text is None:
            raise NriRefusal(
                "unreadable-file", f"{self.path} is missing. MicroK8s needs it to start containerd."
            )
        data = os.path.dirname(os.path.dirname(self.path))
        return super().settings(text.replace("${SNAP_DATA}", data).replace("${SNAP}", self._snap), release)

    def refuse_futile_edit(self, settings: Settings) -> None:
        if re.search(r"(?m)^confinement: *strict", self.node.text(f"{self._snap}/meta/snap.yaml") or ""):
            raise NriRefusal(
                "confined",
                "this MicroK8s is strictly confined, and containerd does not start if it may not open NRI's "
                f"socket. Try `disable = false` under {NRI_HEADER} in {self.path} on one node yourself.",
            )
        refuse_version_1(self.path, settings)


class _Source(RuntimeConfig):
    """A file that the runtime's parser cannot check alone."""

    note = ""

    def __init__(self, node: Node, path: str, config: str) -> None:
        super().__init__(node, path)
        self.checked_path = config

    def refuse_futile_edit(self, settings: Settings) -> None:
        refuse_version_1(self.checked_path, settings)

    def turn_off(self, text: str | None) -> str | None:
        """Someone else's change to such a file is not ours to put into effect."""
        return text


class RancherTemplate(_Source):
    """The Go template of k3s and RKE2. It replaces their own, `base`, which has no table for NRI."""

    _BASE = '{{ template "base" . }}'

    def settings(self, text: str | None, release: Release) -> Settings:
        loaded = load_settings(self.node, self.checked_path, self._rendered(), release)
        imports = dict(loaded.documents)
        main = imports.pop(self.checked_path)
        part = literal_part(text or "")
        if names_nri(part.text):
            table = nri_table(main) | self._table(part)
            main = main | {"plugins": main.get("plugins", {}) | {NRI: table}}
        return Settings(release, {self.path: main, **imports})

    def turn_on(self, text: str | None, settings: Settings) -> tuple[str, str]:
        part = literal_part(f"{self._BASE}{edits.CREATED}\n" if text is None else text)
        self.refuse_untried_changes()
        # A second table or key of the same name would keep containerd from starting.
        if (
            names_nri(part.before + part.after)
            or (part.before.rstrip().endswith("-}}") and not part.text.strip())
            or self._table(part) != nri_table(parse(self._rendered(), self.checked_path))
        ):
            raise self._cannot_edit()
        cause, edited = super().turn_on(part.text, settings)
        return "add-template" if text is None else cause, part.replaced_by(edited)

    def take_back(self, text: str) -> str | None:
        part = literal_part(text)
        self._table(part)
        restored = part.replaced_by(edits.take_back(part.text, self.path) or "")
        if restored.strip() == self._BASE + edits.CREATED:
            return None
        return restored.replace(self._BASE + edits.CREATED, self._BASE)

    def refuse_futile_edit(self, settings: Settings) -> None:
        refuse_version_1(self.path, settings)

    def refuse_untried_changes(self) -> None:
        rendered = self._rendered()
        pieces = unconditional_text(self.node.text(self.path) or "")
        if any(piece not in rendered and edits.MARK not in f" {piece}" for piece in pieces):
            raise NriRefusal(
                "template-changed",
                f"{self.path} has changed since {self.checked_path} was made from it, and a rollback could "
                "not undo that change. Restart the service yourself, and run again.",
            )

    def _rendered(self) -> str:
        """What the last start made of the template, less our edit."""
        text = self.node.text(self.checked_path)
        if text is None:
            raise NriRefusal("unreadable-file", f"{self.checked_path} is missing. Check the data folder.")
        return super().take_back(text) or "" if edits.MARK in text else text

    def _table(self, part: Part) -> Document:
        try:
            return nri_table(parse_config(part.text, self.path))
        except NriRefusal:
            raise self._cannot_edit() from None

    def _cannot_edit(self) -> NriRefusal:
        return NriRefusal(
            "unsupported-layout",
            f"the role cannot tell what an edit of {self.path} would do, as it has template actions where "
            f"the edit would go. Set `disable` under {NRI_HEADER} there yourself.",
        )


class _DropIn(_Source):
    """A file of our own, in a folder that the runtime reads."""

    header: str
    key: str

    def turn_on(self, text: str | None, settings: Settings) -> tuple[str, str]:
        if text is not None:
            raise NriRefusal("unsupported-layout", f"someone else has written {self.path}. Rename that file.")
        return "add-drop-in", f"{self.header}{edits.CREATED}\n  {self.key}{edits.ADDED}\n"

    def take_back(self, text: str) -> str | None:
        """What others have added stays, under the header."""
        rest = re.sub(rf"(?m)^ *{self.key}{edits.ADDED}\r?\n?", "", text)
        return None if rest.strip() == self.header + edits.CREATED else rest.replace(edits.CREATED, "")


class K0sDropIn(_DropIn):
    """Without a `version`, it suits the config of version 2 up to k0s 1.35, and that of version 3 after."""

    is_watched = True
    header, key = NRI_HEADER, "disable = false"

    def __init__(self, node: Node, folder: str, config: str) -> None:
        super().__init__(node, os.path.join(folder, "cpuburst-nri.toml"), config)

    def settings(self, text: str | None, release: Release) -> Settings:
        config = self.checked_path
        others = load_settings(self.node, config, self.node.text(config), release, without=self.path)
        # Counted first, it never replaces a table of the operator's.
        return Settings(release, {self.path: parse_config(text or "", self.path), **others.documents})


class CrioDropIn(_DropIn):
    header, key = CRIO_HEADER, "enable_nri = true"

    def __init__(self, node: Node, folder: str, config: str) -> None:
        super().__init__(node, os.path.join(folder, "99-cpuburst-nri.conf"), config)

    def settings(self, text: str | None, release: Release) -> Settings:
        """Like containerd 2, CRI-O has NRI on by default and merges its files by key."""
        drop_ins = {*self._walk(os.path.dirname(self.path)), self.path}
        documents = {}
        for path in [self.checked_path, *sorted(drop_ins, key=lambda path: path.split("/"))]:
            table = crio_table(parse((text if path == self.path else self.node.text(path)) or "", path), path)
            renamed = {ours: table[key] for key, ours in _CRIO_KEYS.items() if key in table}
            if "enable_nri" in table:
                renamed["disable"] = not table["enable_nri"]
            documents[path] = {"plugins": {NRI: renamed}}
        return Settings((2, 0, 0), documents)

    def refuse_deliberate_choices(self, settings: Settings) -> None:
        if not settings.nri_takes_connections:
            raise NriRefusal(
                "nri-connections-disabled",
                f"`nri_disable_connections` in {settings.file_deciding('disable_connections')} keeps plugins "
                "out. Set it to false if they may connect.",
            )

    def _walk(self, folder: str) -> list[str]:
        """CRI-O reads every file below the folder, whatever its name."""
        paths = list(self.node.matches(f"{folder}/*"))
        for path in paths:
            if len(paths) > MAX_FILES:
                raise NriRefusal("invalid-config", f"{folder} holds over {MAX_FILES} files. Clear it out.")
            if self.node.file(path)["problem"] == NOT_REGULAR:
                paths += self.node.matches(f"{path}/*")
        return [path for path in paths if self.node.file(path)["problem"] != NOT_REGULAR]


_CRIO_KEYS = {
    "nri_disable_connections": "disable_connections",
    "nri_listen": "socket_path",
    "nri_plugin_dir": "plugin_path",
}
