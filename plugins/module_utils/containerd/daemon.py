"""Identifies the process behind a socket, and the config file that it reads."""

from __future__ import annotations

import os
import re
import socket
import struct
from pathlib import Path

from ..cpuburst.node.runtime.cri import Cri
from .messages import DEFAULT_CONFIG, Daemon
from .refusal import Refusal

PROC = Path("/proc")

_CREDENTIALS = struct.Struct("iII")
_CONFIG_FLAG = re.compile(r"--?(?:c|config)(?:=(.*))?")


def listener_pid(socket_path: str) -> int | None:
    """Who listens. A socket file proves nothing: it outlives its daemon, or belongs to a second one."""
    with socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(5)
        try:
            connection.connect(socket_path)
        except OSError:
            return None
        credentials = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size)
    return int(_CREDENTIALS.unpack(credentials)[0])


def describe_daemon(cri: Cri) -> Daemon:
    runtime = cri.version()
    pid = listener_pid(cri.socket_path)
    process = PROC / str(pid)
    try:
        named_config = config_argument(os.fsdecode((process / "cmdline").read_bytes()).split("\0"))
        config = os.path.join(os.readlink(process / "cwd"), named_config or DEFAULT_CONFIG)
        binary = os.readlink(process / "exe").removesuffix(" (deleted)")
    except OSError as error:
        raise Refusal(
            "no-runtime", f"cannot see the process behind {cri.socket_path}: {error.strerror}"
        ) from None
    # k3s blanks its containerd's command line, so there a missing --config means nothing.
    file_is_known = runtime.name == "containerd" and "k3s" not in runtime.version
    return {
        "name": runtime.name,
        "version": runtime.version,
        "socket": cri.socket_path,
        "pid": pid or 0,
        "binary": binary,
        "config_path": config if file_is_known else None,
        "config_must_exist": named_config is not None,
    }


def config_argument(argv: list[str]) -> str | None:
    """Go's flag syntax: one dash or two, `=` or a space, and the last one wins."""
    config = None
    arguments = iter(argv[1:])
    for argument in arguments:
        if flag := _CONFIG_FLAG.fullmatch(argument):
            config = flag[1] or next(arguments, None)
    return config


def services_around(pid: int) -> list[str]:
    return re.findall(r"/([^/\n]+\.service)(?=/|$)", (PROC / str(pid) / "cgroup").read_text(), re.MULTILINE)
