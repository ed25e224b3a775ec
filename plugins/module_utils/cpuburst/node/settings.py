"""What the `burst` role found out about the node, or was told: /etc/cpuburst/node.json."""

from __future__ import annotations

import os
import re
from typing import NamedTuple

from ..util.errors import BadInput
from ..util.files import MIB, decode_json, read_input
from ..util.paths import NodePaths
from .runtime.discovery import socket_of

NRI_CHOICES = ("auto", "always", "off")


class Settings(NamedTuple):
    mode: str = "enforce"
    metrics_dir: str = ""
    runtime_endpoint: str = ""
    nri: str = "auto"
    nri_max_delay: str = "30"
    nri_socket: str = "/run/nri/nri.sock"
    kubelet_root: str = "/var/lib/kubelet"
    cgroup_root: str = "/"
    node_name: str = ""
    events: str = ""  # "on", or empty.
    api_server: str = ""
    api_server_name: str = ""
    api_ca_file: str = ""
    api_certificate_file: str = ""
    api_key_file: str = ""
    api_token_file: str = ""

    @property
    def only_reports(self) -> bool:
        return self.mode == "report"


def load_settings(paths: NodePaths) -> Settings:
    if not os.path.exists(paths.settings):
        return Settings()
    data = read_input(paths.settings, MIB)
    try:
        document = decode_json(data)
        if not isinstance(document, dict) or not all(isinstance(value, str) for value in document.values()):
            raise BadInput("", "must be a map of strings")
        if document.get("mode", "enforce") not in ("enforce", "report"):
            raise BadInput("mode", "must be enforce or report")
        if document.get("nri", "auto") not in NRI_CHOICES:
            raise BadInput("nri", "must be auto, always or off")
        if not re.fullmatch("[0-9]{1,6}", document.get("nri_max_delay", "0")):
            raise BadInput("nri_max_delay", "must be a whole number of seconds")
        if document.get("runtime_endpoint"):
            socket_of(document["runtime_endpoint"])
    except BadInput as error:
        raise BadInput(paths.settings, f"{error}; run the burst role to write it again") from None
    return Settings(**{key: value for key, value in document.items() if key in Settings._fields})


def settings_or_defaults(paths: NodePaths) -> Settings:
    """For undoing and provisioning, which a broken file must not stop."""
    try:
        return load_settings(paths)
    except BadInput:
        return Settings()
