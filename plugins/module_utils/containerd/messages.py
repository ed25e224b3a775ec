"""What controller and node tell each other. A text of None stands for a file that does not exist."""

from __future__ import annotations

from typing import TypedDict

DEFAULT_CONFIG = "/etc/containerd/config.toml"
CRIO = "cri-o"
CRIO_CONFIG = "/etc/crio/crio.conf"
CRIO_DROP_INS = "/etc/crio/crio.conf.d"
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
    platform: str  # the distribution that this runtime is a part of
    config_path: str | None  # None: not a runtime whose file we can know
    config_must_exist: bool
    drop_ins: str | None  # CRI-O's folder
    nri_off_by_flag: bool


class Owner(TypedDict):
    """The distribution that rewrites the runtime's config, and the template or folder that it reads."""

    platform: str
    config: str
    source: str | None


class Hazard(TypedDict):
    cause: str
    detail: str


class Inspection(TypedDict):
    daemon: Daemon | None
    runtime_problem: str
    owner: Owner | None
    nri_listens: bool
    nri_plugins: list[str]
    unit: str | None
    restart_hazard: Hazard | None
    snapshot: Snapshot


class RestartOrder(TypedDict):
    nri_socket: str
    want_nri: bool
    timeout: float
    fallback: Change
    watched: bool  # the platform restarts the runtime when the file changes
