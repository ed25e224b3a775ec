"""etcd and kube-apiserver, run natively on the host's loopback for all guests."""

from __future__ import annotations

import json
from dataclasses import dataclass
from pathlib import Path

from lab import binaries
from lab.certificates import Authority
from lab.commands import progress, run
from lab.daemons import Daemon, free_port
from lab.errors import LabError
from lab.waiting import wait_for

ADDRESS_IN_GUEST = "10.0.2.100"
PORT_IN_GUEST = 6443


def minor_version(version: str) -> int:
    return int(version.split(".")[1])


def feature_gates(version: str) -> list[str]:
    return ["InPlacePodVerticalScaling", *(["PodLevelResources"] if minor_version(version) >= 32 else [])]


def kubeconfig_text(server: str, authority: str | Path, certificate: str | Path, key: str | Path) -> str:
    return f"""\
apiVersion: v1
kind: Config
current-context: lab
contexts:
- name: lab
  context:
    cluster: lab
    user: lab
clusters:
- name: lab
  cluster:
    server: {server}
    certificate-authority: {authority}
users:
- name: lab
  user:
    client-certificate: {certificate}
    client-key: {key}
"""


@dataclass(frozen=True)
class ControlPlane:
    folder: Path
    kubeconfig: Path
    version: str

    @property
    def authority(self) -> Authority:
        return Authority(self.folder)

    @property
    def port(self) -> int:
        return int((self.folder / "port").read_text())

    def running_version(self) -> str | None:
        return (self.folder / "version").read_text() if self._apiserver.pid() else None

    def start(self, *, outlive_us: bool) -> None:
        etcd = binaries.packaged_program("etcd-server", "etcd")
        apiserver = binaries.kubernetes(self.version) / "kube-apiserver"
        progress(f"Starting the Kubernetes {self.version} control plane")
        self.folder.mkdir()
        port, etcd_url, peer_url = free_port(), *(f"http://127.0.0.1:{free_port()}" for _ in range(2))
        (self.folder / "port").write_text(str(port))
        (self.folder / "version").write_text(self.version)
        self.authority.create()
        certificate, key = self.authority.issue("server", "/CN=apiserver", "127.0.0.1", ADDRESS_IN_GUEST)
        admin = self.authority.issue("admin", "/O=system:masters/CN=admin")
        self.kubeconfig.write_text(
            kubeconfig_text(f"https://127.0.0.1:{port}", self.authority.certificate, *admin)
        )
        self._etcd.start(
            etcd,
            f"--data-dir={self.folder / 'etcd'}",
            f"--listen-client-urls={etcd_url}",
            f"--advertise-client-urls={etcd_url}",
            f"--listen-peer-urls={peer_url}",
            outlive_us=outlive_us,
        )
        self._apiserver.start(
            apiserver,
            f"--etcd-servers={etcd_url}",
            "--bind-address=127.0.0.1",
            f"--secure-port={port}",
            f"--advertise-address={ADDRESS_IN_GUEST}",
            "--endpoint-reconciler-type=none",
            f"--tls-cert-file={certificate}",
            f"--tls-private-key-file={key}",
            f"--client-ca-file={self.authority.certificate}",
            "--authorization-mode=Node,RBAC",
            "--service-account-issuer=https://kubernetes.default.svc",
            f"--service-account-key-file={key}",
            f"--service-account-signing-key-file={key}",
            "--service-cluster-ip-range=10.96.0.0/24",
            "--allow-privileged",
            "--enable-admission-plugins=NodeRestriction",
            # Both wait for controllers that the lab does not run.
            "--disable-admission-plugins=ServiceAccount,TaintNodesByCondition",
            "--feature-gates=" + ",".join(f"{gate}=true" for gate in feature_gates(self.version)),
            outlive_us=outlive_us,
        )

    def wait_until_ready(self) -> None:
        wait_for(lambda: self._ask("get", "--raw=/readyz"), 180, until="ok".__eq__, what="the API server")

    def add_runtime_class(self, handler: str) -> None:
        manifest = {
            "apiVersion": "node.k8s.io/v1",
            "kind": "RuntimeClass",
            "metadata": {"name": handler},
            "handler": handler,
        }
        self._kubectl("apply", "--validate=false", "-f", "-", stdin=json.dumps(manifest))

    def wait_for_node(self, name: str) -> None:
        ready = '-o=jsonpath={.status.conditions[?(@.type=="Ready")].status}'
        wait_for(
            lambda: self._ask("get", "node", name, ready),
            300,
            until="True".__eq__,
            what=f"node {name} to be ready",
            interval=1,
        )

    def forget_node(self, name: str) -> None:
        """Drop what an earlier guest of this name left, as no controller does."""
        self._kubectl("delete", "pods", "-A", "--force", f"--field-selector=spec.nodeName={name}")
        self._kubectl("delete", "node", name, "--ignore-not-found")

    def _ask(self, *arguments: str) -> str:
        # A guest that is a cluster of its own is asked too, and then these were never started.
        for daemon in (self._etcd, self._apiserver):
            if daemon.pid_file.exists():
                daemon.require_running()
        try:
            return self._kubectl(*arguments)
        except LabError as error:
            return str(error)

    def _kubectl(self, *arguments: str, stdin: str = "") -> str:
        kubectl = binaries.kubernetes(self.version) / "kubectl"
        options = [f"--kubeconfig={self.kubeconfig}", f"--cache-dir={self.folder / 'kubectl'}"]
        return run(kubectl, *options, *arguments, stdin=stdin)

    @property
    def _etcd(self) -> Daemon:
        return Daemon(self.folder / "etcd.pid")

    @property
    def _apiserver(self) -> Daemon:
        return Daemon(self.folder / "kube-apiserver.pid")
