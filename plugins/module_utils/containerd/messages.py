"""What controller and node tell each other. A text of None stands for a file that does not exist.

Messages are masked, as `-vvv` prints a module's raw output and config files hold registry passwords.
Secrecy on the wire is SSH's job: the key travels with the request, as a `no_log` argument.
"""

from __future__ import annotations

import base64
import hashlib
import json
import os
from collections.abc import Callable
from typing import Any, TypedDict

DEFAULT_CONFIG = "/etc/containerd/config.toml"
CRIO = "cri-o"
CRIO_CONFIG = "/etc/crio/crio.conf"
CRIO_DROP_INS = "/etc/crio/crio.conf.d"
DEFAULT_NRI_SOCKET = "/var/run/nri/nri.sock"
DEFAULT_PLUGIN_FOLDER = "/opt/nri/plugins"

_NONCE_BYTES = 16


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


class NriRefusal(Exception):
    """Something was not done. `cause` is a fixed word; `detail` says why and what to do.

    The detail is shown to users, so it never quotes a config file.
    """

    def __init__(self, cause: str, detail: str) -> None:
        super().__init__(f"{cause}: {detail}")
        self.cause = cause
        self.detail = detail


def result_of(reply: dict[str, Any]) -> Any:
    if "cause" in reply:
        raise NriRefusal(reply["cause"], reply["detail"])
    return reply["result"]


def reply_from(work: Callable[[], object]) -> dict[str, Any]:
    try:
        return {"result": work()}
    except NriRefusal as refusal:
        return {"cause": refusal.cause, "detail": refusal.detail}


def mask(message: object, key: str) -> str:
    nonce = os.urandom(_NONCE_BYTES)
    return base64.b64encode(nonce + _xor(json.dumps(message).encode(), key, nonce)).decode()


def unmask(masked: str, key: str) -> Any:
    raw = base64.b64decode(masked)
    return json.loads(_xor(raw[_NONCE_BYTES:], key, raw[:_NONCE_BYTES]))


def _xor(data: bytes, key: str, nonce: bytes) -> bytes:
    pad = hashlib.shake_256(key.encode() + nonce).digest(len(data))
    return (int.from_bytes(data, "big") ^ int.from_bytes(pad, "big")).to_bytes(len(data), "big")
