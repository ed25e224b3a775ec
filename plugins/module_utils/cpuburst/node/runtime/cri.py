"""The read-only CRI calls that tell us which pods and containers exist."""

from __future__ import annotations

import json
import socket
import time
from collections.abc import Mapping
from typing import NamedTuple

from ...policy.pods import ANNOTATION_PREFIXES, Pod
from ...util.errors import CallRefused, RuntimeUnavailable, WireError
from ...util.units import DEFAULT_PERIOD_US
from .grpc import GrpcConnection
from .protobuf import Message, encode

CREATED, RUNNING, EXITED, UNKNOWN = 0, 1, 2, 3

# Kubelet adds these to a sandbox; the pod itself, as selectors see it, does not have them.
_KUBELET_LABELS = ("io.kubernetes.pod.name", "io.kubernetes.pod.namespace", "io.kubernetes.pod.uid")
_ID_FIELD_BYTES = 2 + 64
_GRACE_PERIODS = ("io.kubernetes.pod.terminationGracePeriod", "io.kubernetes.pod.deletionGracePeriod")


class RuntimeVersion(NamedTuple):
    name: str
    version: str


class Sandbox(NamedTuple):
    created_at: int
    id: str
    pod: Pod


class ListedContainer(NamedTuple):
    id: str
    sandbox_id: str
    name: str
    state: int
    # Its labels and annotations are decoded only for those who ask.
    message: Message

    @property
    def age_s(self) -> float:
        return (time.time_ns() - self.message.integer(7)) / 1e9

    @property
    def pod_name(self) -> str:
        labels = self.message.text_map(8)
        return "/".join(labels.get(f"io.kubernetes.pod.{key}", "?") for key in ("namespace", "name"))

    @property
    def grace_s(self) -> int | None:
        """How long a stop may take; None for a container that is not kubelet's."""
        texts = self.message.text_map(9, _GRACE_PERIODS).values()
        return max((int(text) for text in texts if text.isdecimal()), default=None)


class Limit(NamedTuple):
    quota_us: int
    period_us: int


def pod_labels(sandbox: Message) -> dict[str, str]:
    """CRI and NRI both keep a sandbox's labels in field 5."""
    return {key: value for key, value in sandbox.text_map(5).items() if key not in _KUBELET_LABELS}


def _sandbox(item: Message) -> Sandbox:
    metadata = item.child(2)
    pod = Pod(
        uid=metadata.text(2),
        namespace=metadata.text(3),
        name=metadata.text(1),
        labels=pod_labels(item),
        annotations=item.text_map(6, ANNOTATION_PREFIXES),
        runtime_handler=item.text(7),
    )
    return Sandbox(item.integer(4), item.text(1), pod)


class Cri:
    """Connects at the first call, and again after a failure."""

    def __init__(self, socket_path: str, timeout: float = 10) -> None:
        self.socket_path = socket_path
        self._timeout = timeout
        self._socket: socket.socket | None = None
        self._grpc = GrpcConnection()

    def __enter__(self) -> Cri:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        if self._socket:
            self._socket.close()
        self._socket, self._grpc = None, GrpcConnection()

    def version(self) -> RuntimeVersion:
        reply = self._call("Version")
        return RuntimeVersion(reply.text(2), reply.text(3))

    def sandboxes(self, known: Mapping[str, Sandbox] | None = None) -> dict[str, Sandbox]:
        """By a key under which they are `known` next time: a pod can have a megabyte of annotations."""
        found = {}
        for item in self._call("ListPodSandbox").repeated(1):
            # It starts with the sandbox's id, and a sandbox's labels and annotations never change.
            key = f"{len(item)}:{item[:_ID_FIELD_BYTES].hex()}"
            found[key] = known[key] if known and key in known else _sandbox(Message(item))
        return found

    def containers(self) -> list[ListedContainer]:
        return [
            ListedContainer(item.text(1), item.text(2), item.child(3).text(1), item.integer(6), item)
            for item in self._call("ListContainers").children(1)
        ]

    def running_container_ids(self) -> set[str]:
        return {container.id for container in self.containers() if container.state == RUNNING}

    def limit(self, container_id: str) -> Limit | None:
        """The limit that the runtime was given; None if it has none or the runtime does not tell."""
        try:
            linux = self._call("ContainerStatus", encode((1, container_id))).child(1, 16, 1)
        except CallRefused:
            return None
        quota, period = linux.integer(2), linux.integer(1)
        return Limit(quota, period if period > 0 else DEFAULT_PERIOD_US) if quota > 0 else None

    def request_millicores(self, container_id: str) -> int | None:
        """From its CPU shares, which kubelet rounds down. None if the runtime does not tell."""
        try:
            shares = self._call("ContainerStatus", encode((1, container_id))).child(1, 16, 1).integer(3)
        except CallRefused:
            return None
        return -(-shares * 1000 // 1024) if shares > 0 else None

    def lost_track_of(self, container_id: str) -> bool:
        """Whether containerd found the container gone when it started, and never saw it end."""
        try:
            status = self._call("ContainerStatus", encode((1, container_id))).child(1)
        except CallRefused:
            return False
        return status.integer(3) == UNKNOWN or status.text(10) == "Unknown"

    def cgroup_driver(self) -> str | None:
        """Runtimes that predate RuntimeConfig refuse it; containerd then shows its config in Status."""
        try:
            return "cgroupfs" if self._call("RuntimeConfig").child(1).integer(1) else "systemd"
        except CallRefused:
            pass
        try:
            return _driver_in_containerd_config(self._call("Status", encode((1, 1))).text_map(2))
        except CallRefused:
            return None

    def _call(self, method: str, request: bytes = b"") -> Message:
        try:
            return Message(self._exchange("/runtime.v1.RuntimeService/" + method, request))
        except CallRefused:
            raise CallRefused(
                f"the runtime at {self.socket_path} refused {method}: "
                "it is still starting, has CRI switched off, or predates CRI v1"
            ) from None
        except (OSError, ValueError, WireError) as error:
            self.close()
            cause = getattr(error, "strerror", None) or error
            raise RuntimeUnavailable(f"cannot ask the runtime at {self.socket_path}: {cause}") from None

    def _exchange(self, path: str, request: bytes) -> bytes:
        deadline = time.monotonic() + self._timeout
        if self._socket is None:
            self._socket = socket.socket(socket.AF_UNIX)
            self._socket.settimeout(self._timeout)
            self._socket.connect(self.socket_path)
        self._grpc.start_call(path, request)
        while (remaining := deadline - time.monotonic()) > 0:
            self._socket.settimeout(remaining)
            if outgoing := self._grpc.take_outgoing():
                self._socket.sendall(outgoing)
            data = self._socket.recv(1 << 16)
            if not data:
                raise WireError("it closed the connection")
            reply = self._grpc.receive(data)
            if reply is not None:
                return reply
        raise WireError("timed out")


def _driver_in_containerd_config(info: dict[str, str]) -> str | None:
    try:
        config = json.loads(info["config"])["containerd"]
        options = config["runtimes"][config["defaultRuntimeName"]]["options"] or {}
        systemd = any(key.lower() == "systemdcgroup" and value for key, value in options.items())
    except (LookupError, TypeError, ValueError, AttributeError):
        return None
    return "systemd" if systemd else "cgroupfs"
