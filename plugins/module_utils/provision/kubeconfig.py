"""Picks the server and credentials out of a kubeconfig. It runs on the node, so they never leave it."""

from __future__ import annotations

import base64
import posixpath
import urllib.parse
from pathlib import Path
from typing import Any, NamedTuple

from ..cpuburst.util.errors import BadInput
from ..cpuburst.util.paths import NodePaths
from ..cpuburst.util.text import quoted
from . import plain_yaml
from .files import CREDENTIAL_FILES

_CA, _CERTIFICATE, _KEY, _TOKEN = CREDENTIAL_FILES

_REFUSED = {
    "exec": "gets its credentials from an exec plugin, which the sandboxed agent cannot run",
    "auth-provider": "gets its credentials from an auth provider, which the agent cannot use",
    "insecure-skip-tls-verify": "switches TLS verification off, and the agent never does",
    "proxy-url": "goes through a proxy, which the agent cannot use",
}
_WAYS_FORWARD = (
    "Set burst_kubeconfig to off for this node: all else works, and an edited label or annotation then counts"
    " once its pod is recreated. Or name a kubeconfig with a CA and a client certificate or token, such as"
    " that of a ServiceAccount which may list and watch pods, and set burst_node_name"
)


class ApiAccess(NamedTuple):
    settings: dict[str, str]
    # By path on the node: credentials that the kubeconfig embeds. Files that it names are used in place.
    files: dict[str, str]


def api_access(paths: NodePaths, path: str) -> ApiAccess:
    try:
        return read_kubeconfig(path, Path(paths.at(path)).read_bytes())
    except OSError as error:
        raise BadInput(
            "burst_kubeconfig",
            f"{path} cannot be read on the node: {error.strerror}. Kubelet has its kubeconfig once the"
            " node has joined a cluster; until then, set this to off",
        ) from None


def read_kubeconfig(path: str, data: bytes) -> ApiAccess:
    """No message quotes the file, which holds keys."""
    try:
        config = plain_yaml.load(data.decode("utf-8-sig", errors="replace"))
    except plain_yaml.NotYaml as line:
        raise BadInput(path, f"is not YAML (line {line}), or has an anchor or a tag there") from None
    if not isinstance(config, dict):
        raise BadInput(path, "is not a kubeconfig")
    context = _named(path, config, "context", config.get("current-context"))
    cluster = _named(path, config, "cluster", context.get("cluster"))
    user = _named(path, config, "user", context.get("user"))
    for key, cause in _REFUSED.items():
        if cluster.get(key) or user.get(key):
            raise BadInput(path, f"{cause}. {_WAYS_FORWARD}")

    access = ApiAccess({"api_server": _server(path, cluster)}, {})
    access.settings["api_server_name"] = str(cluster.get("tls-server-name") or "")
    for setting, section, file_key, data_key, target in (
        ("api_ca_file", cluster, "certificate-authority", "certificate-authority-data", _CA),
        ("api_certificate_file", user, "client-certificate", "client-certificate-data", _CERTIFICATE),
        ("api_key_file", user, "client-key", "client-key-data", _KEY),
        ("api_token_file", user, "tokenFile", "token", _TOKEN),
    ):
        if section.get(data_key):
            access.files[target] = _embedded(path, data_key, str(section[data_key]))
            access.settings[setting] = target
        elif section.get(file_key):
            access.settings[setting] = posixpath.join(posixpath.dirname(path), str(section[file_key]))
    if ("api_certificate_file" in access.settings) != ("api_key_file" in access.settings):
        raise BadInput(path, "has a client certificate without its key, or a key without its certificate")
    if not access.settings.keys() & {"api_certificate_file", "api_token_file"}:
        raise BadInput(path, "has neither a client certificate nor a token")
    return access


def _named(path: str, config: dict[str, Any], kind: str, name: object) -> dict[str, Any]:
    items = config.get(kind + "s")
    candidates = [item for item in items if isinstance(item, dict)] if isinstance(items, list) else []
    for item in candidates:
        is_chosen = item.get("name") == name or (not name and len(candidates) == 1)
        if is_chosen and isinstance(item.get(kind), dict):
            return dict(item[kind])
    raise BadInput(
        path, f"has no {kind} named {quoted(name)}" if name else f"does not say which {kind} to use"
    )


def _server(path: str, cluster: dict[str, Any]) -> str:
    server = str(cluster.get("server") or "")
    try:
        parts = urllib.parse.urlsplit(server)
        is_usable = parts.scheme == "https" and parts.hostname and parts.port != 0 and "@" not in server
    except ValueError:
        is_usable = False
    if not is_usable:
        raise BadInput(path, "its server is not of the form https://host:port")
    return server


def _embedded(path: str, key: str, value: str) -> str:
    if key == "token":
        return value.strip()
    try:
        return base64.b64decode("".join(value.split()), validate=True).decode("ascii")
    except ValueError:
        raise BadInput(path, f"{key} is not a PEM file in base64") from None
