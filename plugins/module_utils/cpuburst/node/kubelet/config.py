"""How the running kubelet is set up, from its command line and config files."""

from __future__ import annotations

import os
import re
from typing import NamedTuple

from ...base.files import list_dir, read_text
from ...base.paths import NodePaths

# These distributions run kubelet inside a process of their own.
_EMBEDDING = ("k3s", "k3s-server", "k3s-agent", "kubelite")


class Kubelet(NamedTuple):
    """A field is None where it cannot be seen from outside."""

    cgroup_driver: str | None = None
    cgroup_root: str | None = None
    root_dir: str | None = None
    runtime_endpoint: str | None = None


def find_kubelet(paths: NodePaths) -> Kubelet | None:
    proc = paths.at("/proc")
    for pid in sorted(filter(str.isdigit, list_dir(proc)), key=int):
        name = read_text(f"{proc}/{pid}/comm")
        if (name == "kubelet" or name in _EMBEDDING) and not _is_impostor(f"{proc}/{pid}"):
            arguments = read_text(f"{proc}/{pid}/cmdline").split("\0")
            return _describe(paths, arguments) if name == "kubelet" else Kubelet()
    return None


def _is_impostor(process: str) -> bool:
    """Anyone may call a process kubelet. The node's runs as root, in no pod and in our PID namespace."""
    is_outsider = re.search(
        r"^(Uid:\s+[1-9]|NSpid:\s+[0-9]+[ \t]+[0-9])", read_text(process + "/status"), re.M
    )
    return bool(is_outsider) or "kubepods" in read_text(process + "/cgroup")


def _describe(paths: NodePaths, arguments: list[str]) -> Kubelet:
    config_files = [path] if (path := _flag(arguments, "config")) else []
    if drop_ins := _flag(arguments, "config-dir"):
        names = sorted(name for name in list_dir(paths.at(drop_ins)) if name.endswith(".conf"))
        config_files += [os.path.join(drop_ins, name) for name in names]
    config = "\n".join(read_text(paths.at(path)) for path in config_files)
    return Kubelet(
        cgroup_driver=_flag(arguments, "cgroup-driver") or _key(config, "cgroupDriver") or "cgroupfs",
        cgroup_root=_flag(arguments, "cgroup-root") or _key(config, "cgroupRoot") or "/",
        root_dir=_flag(arguments, "root-dir") or "/var/lib/kubelet",
        runtime_endpoint=_flag(arguments, "container-runtime-endpoint")
        or _key(config, "containerRuntimeEndpoint"),
    )


def _flag(arguments: list[str], name: str) -> str | None:
    value = None
    for argument, following in zip(arguments, [*arguments[1:], ""]):
        if argument == f"--{name}":
            value = following
        elif argument.startswith(f"--{name}="):
            value = argument.partition("=")[2]
    return value


def _key(config: str, name: str) -> str | None:
    """The last value of a scalar key in YAML or JSON; nodes have no YAML parser."""
    uncommented = re.sub(r"(?m)(^|\s)#.*$", "", config)
    values = re.findall(rf"""\b{name}["']?[ \t]*:[ \t]*["']?([^\s"',}}]*)""", uncommented)
    return str(values[-1]) if values else None
