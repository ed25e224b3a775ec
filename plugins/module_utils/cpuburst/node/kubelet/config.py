"""How the running kubelet is set up, from its command line and config files."""

from __future__ import annotations

import os
import re
import string
from collections.abc import Iterator
from typing import NamedTuple

from ...util.files import read_text
from ...util.paths import NodePaths
from ..host.process import Process
from ..platforms import GENERIC, K3S, MICROK8S, Platform, find_kubelet_process, platform_of

# `current` and not the revision's own folder, which a later refresh of the snap removes.
_SNAP_FOLDERS = {
    "SNAP": "/snap/microk8s/current",
    "SNAP_DATA": "/var/snap/microk8s/current",
    "SNAP_COMMON": "/var/snap/microk8s/common",
}


class Kubelet(NamedTuple):
    """A field is None where it cannot be seen from outside."""

    cgroup_driver: str | None = None
    cgroup_root: str | None = None
    root_dir: str | None = None
    runtime_endpoint: str | None = None
    kubeconfig: str | None = None


def find_kubelet(paths: NodePaths) -> Kubelet | None:
    process = find_kubelet_process(paths)
    if process is None:
        return None
    if process.program in K3S.programs:
        return _inside_k3s(paths, process, platform_of(paths, process))
    given = _configured(paths, _arguments(paths, process))
    return given._replace(
        cgroup_driver=given.cgroup_driver or "cgroupfs",
        cgroup_root=given.cgroup_root or "/",
        root_dir=given.root_dir or GENERIC.kubelet_root,
    )


def node_labels(paths: NodePaths) -> dict[str, str]:
    """Those with which kubelet registers its node. The flag may be repeated. k3s does not show them."""
    process = find_kubelet_process(paths)
    pairs = ",".join(_values(_arguments(paths, process), "node-labels") if process else ()).split(",")
    return {
        key.strip(): value.strip() for key, _equals, value in (pair.partition("=") for pair in pairs) if key
    }


def _arguments(paths: NodePaths, process: Process) -> list[str]:
    return _microk8s_arguments(paths) if process.name in MICROK8S.programs else process.arguments


def _inside_k3s(paths: NodePaths, process: Process, platform: Platform) -> Kubelet:
    """k3s wipes its command line. From 1.32 it writes out kubelet's config, but the root is only a flag."""
    given = _configured(paths, [f"--config-dir={platform.data_dir}/agent/etc/kubelet.conf.d"])
    # Kubelet serves its pod resources API from a folder in its root.
    folders = (os.path.split(os.path.dirname(path)) for path in process.socket_paths())
    root = next((parent for parent, name in folders if name == "pod-resources"), None)
    return given._replace(root_dir=root, kubeconfig=platform.kubeconfig)


def _microk8s_arguments(paths: NodePaths) -> list[str]:
    """As kubelite reads them: it drops comment lines and every quote, and splits at spaces."""
    text = read_text(paths.at(_SNAP_FOLDERS["SNAP_DATA"] + "/args/kubelet"))
    words = re.sub(r"""(?m)^\s*#.*$|["']""", "", text).split()
    return [string.Template(word).safe_substitute(_SNAP_FOLDERS) for word in words]


def _configured(paths: NodePaths, arguments: list[str]) -> Kubelet:
    files = [paths.at(path)] if (path := _flag(arguments, "config")) else []
    if folder := _flag(arguments, "config-dir"):
        files += _drop_ins(paths.at(folder))
    config = "\n".join(map(read_text, files))
    return Kubelet(
        cgroup_driver=_flag(arguments, "cgroup-driver") or _key(config, "cgroupDriver"),
        cgroup_root=_flag(arguments, "cgroup-root") or _key(config, "cgroupRoot"),
        root_dir=_flag(arguments, "root-dir"),
        runtime_endpoint=_flag(arguments, "container-runtime-endpoint")
        or _key(config, "containerRuntimeEndpoint"),
        kubeconfig=_flag(arguments, "kubeconfig"),
    )


def _drop_ins(folder: str) -> Iterator[str]:
    """In kubelet's order: by name, a subfolder where its name falls, and never through a link to a folder."""
    try:
        with os.scandir(folder) as found:
            entries = sorted(found, key=lambda entry: entry.name)
    except OSError:
        return
    for entry in entries:
        if entry.is_dir(follow_symlinks=False):
            yield from _drop_ins(entry.path)
        elif entry.name.endswith(".conf"):
            yield entry.path


def _flag(arguments: list[str], name: str) -> str | None:
    return [None, *_values(arguments, name)][-1]


def _values(arguments: list[str], name: str) -> Iterator[str]:
    for argument, following in zip(arguments, [*arguments[1:], ""]):
        if argument == f"--{name}":
            yield following
        elif argument.startswith(f"--{name}="):
            yield argument.partition("=")[2]


def _key(config: str, name: str) -> str | None:
    """The last value of a scalar key in YAML or JSON; nodes have no YAML parser."""
    uncommented = re.sub(r"(?m)(^|\s)#.*$", "", config)
    values = re.findall(rf"""\b{name}["']?[ \t]*:[ \t]*["']?([^\s"',}}]*)""", uncommented)
    return str(values[-1]) if values and values[-1] not in ("null", "~") else None
