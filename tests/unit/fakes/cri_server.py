"""A CRI runtime's read-only calls, served by the official gRPC library on a unix socket."""

from __future__ import annotations

import collections
import hashlib
import os
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

import grpc

from .protos import cri

CREATED, RUNNING, EXITED = 0, 1, 2


def made_up_id(*seed):
    return hashlib.sha256(repr(seed).encode()).hexdigest()


@dataclass
class FakeContainer:
    name: str
    id: str
    quota_us: int | None = None
    period_us: int = 100_000
    state: int = RUNNING
    created_at: int = 0
    shares: int = 2
    # Outermost first; only a FakeNode uses them.
    cgroups: list[str] = field(default_factory=list)

    @property
    def cgroup(self):
        return self.cgroups[0]


@dataclass
class FakePod:
    name: str
    namespace: str = "default"
    containers: list[FakeContainer] = field(default_factory=list)
    uid: str = ""
    labels: dict[str, str] = field(default_factory=dict)
    annotations: dict[str, str] = field(default_factory=dict)
    runtime_handler: str = ""
    grace_s: int | None = 30

    def __post_init__(self):
        self.uid = self.uid or str(uuid.UUID(made_up_id(self.namespace, self.name)[:32]))

    @property
    def sandbox_id(self):
        return made_up_id(self.uid)

    def __getitem__(self, container_name):
        """The latest container of this name."""
        return [container for container in self.containers if container.name == container_name][-1]


class CriServer:
    """`with CriServer(path, [FakePod("web", containers=[FakeContainer("app", "1f", 40_000)])]): ...`

    The list of pods may be changed while it runs.
    """

    def __init__(self, socket_path, pods=None, name="containerd", version="v1.7.24", driver="systemd"):
        self.socket_path = str(socket_path)
        self.pods = [] if pods is None else pods
        self.name, self.version, self.driver = name, version, driver
        # cri-dockerd does not.
        self.tells_limits = True
        self.calls = collections.Counter()
        # By method: run once, after the reply is made and before it is sent.
        self.after = {}
        # Clear it, and every call hangs.
        self.answering = threading.Event()
        self.answering.set()
        self._server = None

    def __enter__(self):
        return self.start()

    def __exit__(self, *exception):
        self.stop()

    def start(self):
        os.makedirs(os.path.dirname(self.socket_path), exist_ok=True)
        methods = {
            "Version": self._version,
            "ListPodSandbox": self._sandboxes,
            "ListContainers": self._containers,
            "ContainerStatus": self._container_status,
            "RuntimeConfig": self._runtime_config,
        }
        handlers = {name: self._handler(name, method) for name, method in methods.items()}
        service = grpc.method_handlers_generic_handler("runtime.v1.RuntimeService", handlers)
        self._server = grpc.server(ThreadPoolExecutor(4), [service])
        self._server.add_insecure_port(f"unix://{self.socket_path}")
        self._server.start()
        return self

    def stop(self):
        self.answering.set()
        if self._server:
            self._server.stop(None).wait()
        self._server = None

    def _handler(self, name, method):
        def handle(request, context):
            self.calls[name] += 1
            self.answering.wait()
            reply = method(request, context).SerializeToString()
            self.after.pop(name, lambda: None)()
            return reply

        return grpc.unary_unary_rpc_method_handler(handle)

    def _version(self, request, context):
        return cri.VersionResponse(version="0.1.0", runtime_name=self.name, runtime_version=self.version)

    def _runtime_config(self, request, context):
        return cri.RuntimeConfigResponse(linux={"cgroup_driver": int(self.driver == "cgroupfs")})

    def _sandboxes(self, request, context):
        return cri.ListPodSandboxResponse(
            items=[
                cri.PodSandbox(
                    id=pod.sandbox_id,
                    metadata={"name": pod.name, "uid": pod.uid, "namespace": pod.namespace},
                    labels=_kubelet_labels(pod) | pod.labels,
                    annotations=pod.annotations,
                    runtime_handler=pod.runtime_handler,
                )
                for pod in list(self.pods)
            ]
        )

    def _containers(self, request, context):
        return cri.ListContainersResponse(
            containers=[
                cri.Container(
                    id=container.id,
                    pod_sandbox_id=pod.sandbox_id,
                    metadata={"name": container.name},
                    state=container.state,
                    created_at=container.created_at,
                    labels=_kubelet_labels(pod),
                    annotations={"io.kubernetes.pod.terminationGracePeriod": str(pod.grace_s)},
                )
                for pod in list(self.pods)
                for container in pod.containers
            ]
        )

    def _container_status(self, request, context):
        wanted = cri.ContainerStatusRequest.FromString(request).container_id
        found = next((c for pod in list(self.pods) for c in pod.containers if c.id == wanted), None)
        if found is None:
            context.abort(grpc.StatusCode.NOT_FOUND, "no such container")
        linux = {"cpu_period": found.period_us, "cpu_quota": found.quota_us or 0, "cpu_shares": found.shares}
        linux = linux if self.tells_limits else {}
        return cri.ContainerStatusResponse(
            status={"id": found.id, "state": found.state, "resources": {"linux": linux}}
        )


def _kubelet_labels(pod):
    return {
        "io.kubernetes.pod.name": pod.name,
        "io.kubernetes.pod.namespace": pod.namespace,
        "io.kubernetes.pod.uid": pod.uid,
    }
