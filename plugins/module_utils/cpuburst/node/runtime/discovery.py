"""Finds the runtime that kubelet uses, and who is behind a socket."""

from __future__ import annotations

import contextlib
import os
import socket
import struct

from ...util.errors import BadInput, RuntimeUnavailable
from ...util.paths import NodePaths
from ...util.text import quoted
from ..kubelet.config import find_kubelet
from ..platforms import CONTAINERD_SOCKET, PLATFORMS
from .cri import Cri

# The plain containerd comes last: nodes with another runtime often run an idle one as well.
KNOWN_SOCKETS = sorted(
    dict.fromkeys(path for platform in PLATFORMS for path in platform.sockets),
    key=lambda path: path == CONTAINERD_SOCKET,
)


def socket_of(endpoint: str) -> str:
    path = endpoint.removeprefix("unix://")
    if not path.startswith("/") or not path.isprintable():
        raise BadInput("runtime endpoint", f"{quoted(endpoint)} is not of the form unix:///path/to/socket")
    return path


def find_runtime(paths: NodePaths, endpoint: str | None) -> Cri:
    if endpoint:
        # A captured tree can hold no live socket, so one outside the root serves as well.
        path = socket_of(endpoint)
        return Cri(paths.at(path) if os.path.exists(paths.at(path)) else path)
    # Kubelet comes first: the only well-known socket may be that of an idle containerd.
    kubelet = find_kubelet(paths)
    if kubelet and kubelet.runtime_endpoint:
        with contextlib.suppress(BadInput):
            return Cri(paths.at(socket_of(kubelet.runtime_endpoint)))
    sockets = [paths.at(path) for path in KNOWN_SOCKETS if os.path.exists(paths.at(path))]
    if not sockets:
        raise RuntimeUnavailable("no container runtime socket was found")
    return Cri(sockets[0] if len(sockets) == 1 else max(sockets, key=_promise))


def _promise(path: str) -> int:
    """A runtime with pods beats an idle one, which beats one that does not answer."""
    try:
        with Cri(path, timeout=3) as cri:
            return 2 if cri.sandboxes() else 1
    except RuntimeUnavailable:
        return 0


_CREDENTIALS = struct.Struct("iII")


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
