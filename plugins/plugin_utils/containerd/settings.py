"""What containerd makes of a config and its imports. Follows LoadConfig in its source."""

from __future__ import annotations

from dataclasses import dataclass

from ...module_utils.containerd.files import MAX_FILES, resolve_import
from ...module_utils.containerd.messages import DEFAULT_NRI_SOCKET, DEFAULT_PLUGIN_FOLDER, NriRefusal
from .document import BOM, NRI, Document, parse_config
from .node import Node

Release = tuple[int, int, int]

_CRI_PLUGINS = (
    "cri",
    "io.containerd.grpc.v1.cri",
    "io.containerd.cri.v1.runtime",
    "io.containerd.cri.v1.images",
)


@dataclass(frozen=True)
class Settings:
    release: Release
    documents: dict[str, Document]  # by path, in the order of loading

    @property
    def is_2x(self) -> bool:
        return self.release[0] >= 2

    @property
    def uses_short_names(self) -> bool:
        """1.7 reads all files by the last version that any of them gives; 2.x migrates each."""
        versions = [document["version"] for document in self.documents.values() if document.get("version")]
        return not self.is_2x and (not versions or versions[-1] < 2)

    @property
    def nri_enabled(self) -> bool:
        return not self._nri().get("disable", not self.is_2x)

    @property
    def nri_takes_connections(self) -> bool:
        return not self._nri().get("disable_connections")

    @property
    def nri_socket(self) -> str:
        return str(self._nri().get("socket_path") or DEFAULT_NRI_SOCKET)

    @property
    def plugin_folder(self) -> str:
        return str(self._nri().get("plugin_path") or DEFAULT_PLUGIN_FOLDER)

    def file_deciding(self, key: str) -> str | None:
        deciding = [path for path, table in self._nri_tables().items() if key in table or not self.is_2x]
        return deciding[-1] if deciding else None

    def file_disabling_cri(self) -> str | None:
        return self._file_disabling(_CRI_PLUGINS)

    def file_disabling_nri(self) -> str | None:
        return self._file_disabling((self._nri_name(),))

    def _file_disabling(self, names: tuple[str, ...]) -> str | None:
        for path, document in self.documents.items():
            if set(names) & set(document.get("disabled_plugins", [])):
                return path
        return None

    def _nri_name(self) -> str:
        return "nri" if self.uses_short_names else NRI

    def _nri_tables(self) -> dict[str, Document]:
        name = self._nri_name()
        return {
            path: document["plugins"][name]
            for path, document in self.documents.items()
            if name in document.get("plugins", {})
        }

    def _nri(self) -> Document:
        merged: Document = {}
        for table in self._nri_tables().values():
            merged = merged | table if self.is_2x else table
        return merged


def load_settings(node: Node, path: str, text: str | None, release: Release, without: str = "") -> Settings:
    """The settings if `path` held `text` and did not import `without`. Refuses what would stop containerd."""
    documents: dict[str, Document] = {}
    pending = [path]
    while pending:
        current = pending.pop(0)
        if current in documents or current == without:
            continue
        if len(documents) == MAX_FILES:
            raise NriRefusal(
                "invalid-config", f"{path} imports over {MAX_FILES} files. Narrow its `imports`."
            )
        content = (text or "") if current == path else node.text(current)
        if content is None:
            raise NriRefusal(
                "missing-import", f"{current} is imported but does not exist. Correct `imports`."
            )
        if content.startswith(BOM) and release[0] >= 2:
            raise NriRefusal(
                "invalid-toml", f"line 1 of {current} has a byte order mark, which 2.x rejects. Remove it."
            )
        documents[current] = parse_config(content, current)
        for entry in documents[current].get("imports", []):
            pending += node.matches(resolve_import(current, entry))
    settings = Settings(release, documents)
    _check_versions(settings)
    return settings


def check_plugin_names(settings: Settings) -> None:
    """From config version 2 on, a short plugin name is fatal."""
    for path, document in settings.documents.items():
        names = document.get("disabled_plugins", []) + document.get("required_plugins", [])
        if settings.is_2x:
            fatal = document.get("version", 0) >= 2 and any("." not in name for name in names)
        else:
            fatal = not settings.uses_short_names and not all(
                name.startswith("io.containerd.") and name.count(".") >= 3
                for name in [*names, *document.get("plugins", {})]
            )
        if fatal:
            raise NriRefusal(
                "invalid-config",
                f"{path} names a plugin in the short form of version 1, so containerd would not start. "
                "Use full names such as io.containerd.grpc.v1.cri.",
            )


def _check_versions(settings: Settings) -> None:
    versions = {path: doc["version"] for path, doc in settings.documents.items() if doc.get("version")}
    highest = 4 if settings.release >= (2, 3, 0) else 3 if settings.is_2x else 2
    first = next(iter(versions), "")
    for path, version in versions.items():
        if not 0 < version <= highest:
            raise NriRefusal(
                "config-version-unsupported",
                f"{path} has config version {version} where this containerd takes up to {highest}, so it "
                "would not start. Match the file to the binary.",
            )
        if (2, 3, 0) <= settings.release < (2, 3, 5) and version > versions[first]:
            raise NriRefusal(
                "config-version-unsupported",
                f"the imported {path} has a higher config version than {first}, so containerd 2.3.0 to 2.3.4 "
                "would not start. Give both the same version, or upgrade to 2.3.5.",
            )
