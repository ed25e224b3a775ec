"""What controller and node tell each other. A text of None stands for a file that does not exist."""

from __future__ import annotations

from typing import TypedDict

DEFAULT_CONFIG = "/etc/containerd/config.toml"
DEFAULT_NRI_SOCKET = "/var/run/nri/nri.sock"
DEFAULT_PLUGIN_FOLDER = "/opt/nri/plugins"


class ConfigFile(TypedDict):
    text: str | None
    problem: str | None
    real_path: str
    replaceable: bool


class Snapshot(TypedDict):
    files: dict[str, ConfigFile]
    matches: dict[str, list[str]]


class Change(TypedDict):
    path: str
    before: str | None
    after: str | None


class Daemon(TypedDict):
    name: str
    version: str
    socket: str
    pid: int
    binary: str
    config_path: str | None  # None: not a containerd whose file we can know
    config_must_exist: bool


class Hazard(TypedDict):
    cause: str
    detail: str


class Inspection(TypedDict):
    daemon: Daemon | None
    runtime_problem: str
    nri_listens: bool
    nri_plugins: list[str]
    restart_hazard: Hazard | None
    snapshot: Snapshot


class RestartOrder(TypedDict):
    nri_socket: str
    want_nri: bool
    timeout: float
    fallback: Change
