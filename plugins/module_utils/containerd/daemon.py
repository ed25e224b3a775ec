"""Identifies the process behind a socket, and the config file that it reads."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from pathlib import Path

from ..cpuburst.node.host.process import Process
from ..cpuburst.node.platforms import Platform
from ..cpuburst.node.runtime.cri import Cri
from ..cpuburst.node.runtime.discovery import listener_pid
from ..cpuburst.util.files import read_text
from .messages import CRIO, CRIO_CONFIG, CRIO_DROP_INS, DEFAULT_CONFIG, Daemon, NriRefusal

PROC = Path("/proc")

_CRIO_VARIABLES = {"CONTAINER_CONFIG": "--config", "CONTAINER_CONFIG_DIR": "--config-dir"}
_NRI_OFF_FLAG = re.compile(r"--?enable-nri=(false|f|0)", re.IGNORECASE)


def describe_daemon(cri: Cri, platform: Platform) -> Daemon:
    runtime = cri.version()
    pid = listener_pid(cri.socket_path)
    process = PROC / str(pid)
    try:
        argv = os.fsdecode((process / "cmdline").read_bytes()).split("\0")
        variables = os.fsdecode((process / "environ").read_bytes()).split("\0")
        folder = os.readlink(process / "cwd")
        binary = os.readlink(process / "exe").removesuffix(" (deleted)")
    except OSError as error:
        raise NriRefusal(
            "no-runtime", f"cannot see the process behind {cri.socket_path}: {error.strerror}"
        ) from None
    if runtime.name == CRIO:
        argv[1:1] = _as_flags(variables)
    named_config = config_argument(argv)
    config = named_config or _unnamed_config(runtime.name, runtime.version, platform)
    is_known = config and runtime.name in ("containerd", CRIO)
    drop_ins = _flag(argv, "d|config-dir") or CRIO_DROP_INS
    if os.path.basename(binary) == "k3s":
        # k3s is one program that acts by the name under which it is called.
        binary = os.path.join(os.path.dirname(binary), "containerd")
    return {
        "name": runtime.name,
        "version": runtime.version,
        "socket": cri.socket_path,
        "pid": pid or 0,
        "binary": binary,
        "platform": platform.name,
        "config_path": os.path.join(folder, str(config)) if is_known else None,
        "config_must_exist": named_config is not None,
        "drop_ins": os.path.join(folder, drop_ins) if runtime.name == CRIO else None,
        "nri_off_by_flag": any(map(_NRI_OFF_FLAG.fullmatch, argv)),
    }


def config_argument(argv: list[str]) -> str | None:
    return _flag(argv, "c|config")


def services_around(pid: int) -> list[str]:
    return re.findall(r"/([^/\n]+\.service)(?=/|$)", read_text(f"{PROC}/{pid}/cgroup"), re.MULTILINE)


def ancestors_of(pid: int) -> Iterator[int]:
    while (pid := int(os.path.basename(Process(f"{PROC}/{pid}").parent.folder))) > 1:
        yield pid


def holds_containers(service: str) -> bool:
    """Whether a container's monitor is in the service's cgroup. That of an exec probe, `-e`, is no loss."""
    for pid in filter(str.isdigit, os.listdir(PROC)):
        process = Process(f"{PROC}/{pid}")
        is_monitor = process.name.startswith(("conmon", "containerd-shim")) and "-e" not in process.arguments
        if is_monitor and service in services_around(int(pid)):
            return True
    return False


def _unnamed_config(runtime: str, version: str, platform: Platform) -> str | None:
    if runtime == CRIO:
        return CRIO_CONFIG
    # k3s blanks its containerd's command line, so there a missing --config means nothing.
    if platform.data_dir:
        return platform.runtime_config
    return None if "k3s" in version else DEFAULT_CONFIG


def _as_flags(variables: list[str]) -> list[str]:
    settings = (variable.partition("=") for variable in variables)
    return [
        f"{_CRIO_VARIABLES[name]}={value}" for name, _equals, value in settings if name in _CRIO_VARIABLES
    ]


def _flag(argv: list[str], names: str) -> str | None:
    """Go's flag syntax: one dash or two, `=` or a space, and the last one wins."""
    value = None
    arguments = iter(argv[1:])
    for argument in arguments:
        if flag := re.fullmatch(f"--?(?:{names})(?:=(.*))?", argument):
            value = next(arguments, None) if flag[1] is None else flag[1]
    return value or None
