"""A node for the helper's --root: real cgroups, processes and /proc, with stand-ins for the runtime."""

from __future__ import annotations

import contextlib
import itertools
import json
import subprocess
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fakes.cri_server import CriServer, FakeContainer, FakePod, made_up_id
from fakes.nri_runtime import NriRuntime

from benchmarks.cgroups import CPUS, PERIOD_US, Cgroup
from benchmarks.plan import Plan

# In the sandbox, a file system in memory that vanishes with it.
SCRATCH = "/dev/shm"
OLD_S = 3600


@dataclass
class Container:
    pod: FakePod
    pod_cgroup: Cgroup
    cgroup: Cgroup
    quota_us: int | None

    def throttled_periods(self) -> int:
        """Of both levels together, as either can run out first."""
        return self.pod_cgroup.throttled_periods() + self.cgroup.throttled_periods()

    def set_quotas(self, quota_us: int | None) -> None:
        """Of a pod with one container. On v1, a container's quota may never exceed its pod's."""
        self.cgroup.set_quota(None)
        self.pod_cgroup.set_quota(quota_us)
        self.cgroup.set_quota(quota_us)


class Node:
    def __init__(self, plan: Plan, top: Cgroup, root: Path, cleanup: contextlib.ExitStack) -> None:
        self.plan, self.root, self._cleanup = plan, root, cleanup
        # The weights that kubelet and systemd give these two.
        self._pods = (_own(top / "kubepods", 1000 * CPUS, cleanup) / "burstable").create(1000 * CPUS)
        self.system = _own(top / "system.slice", 2560 if top.is_v2 else 1000, cleanup)
        self._cri = cleanup.enter_context(
            CriServer(root / "run/containerd/containerd.sock", driver="cgroupfs")
        )
        self._nri = NriRuntime(root / "run/nri/nri.sock")
        cleanup.callback(self._nri.close)
        self._serial = itertools.count()
        self._containers: list[Container] = []
        self.agent: subprocess.Popen[bytes] | None = None
        self.nri_waits_s: list[float] = []

    def add_pod(
        self, namespace: str, request_m: int, *limits_m: int | None, age_s: int = OLD_S
    ) -> list[Container]:
        """With a container for each limit. A running agent hears of them through NRI."""
        pod = FakePod(f"pod-{next(self._serial)}", namespace)
        total = sum(limit or 0 for limit in limits_m) if all(limits_m) else None
        home = (self._pods / f"pod{pod.uid}").create(request_m * len(limits_m), total)
        self._cri.pods.append(pod)
        containers = []
        for number, limit in enumerate(limits_m):
            quota, created_at = limit and limit * PERIOD_US // 1000, time.time_ns() - age_s * 10**9
            listed = FakeContainer(f"app-{number}", made_up_id(pod.uid, number), quota, created_at=created_at)
            containers.append(Container(pod, home, (home / listed.id).create(request_m, limit), quota))
            pod.containers.append(listed)
            if self.agent:
                self._nri.send_event("StartContainer", pod, listed, None)
                self.nri_waits_s.append(self._nri.last_wait_s)
        self._containers += containers
        return containers

    def remove_pod(self, container: Container) -> None:
        """Its processes must have ended."""
        self._cri.pods.remove(container.pod)
        self._containers = [each for each in self._containers if each.pod is not container.pod]
        container.pod_cgroup.remove()

    def configure(self, **settings: str) -> None:
        """With any `metrics_dir`, the helper writes run/cpuburst/metrics.prom below our root."""
        (self.root / "etc/cpuburst/node.json").write_text(json.dumps(settings))

    def start(self, cgroup: Cgroup, *words: str) -> subprocess.Popen[bytes]:
        with (self.root / "log").open("ab") as log:
            process = subprocess.Popen(cgroup.command(*words), stdout=log, stderr=log)
        self._cleanup.callback(process.wait)
        self._cleanup.callback(process.kill)
        return process

    def fill(self, cpus: float) -> None:
        """Other work, in a pod that requests what it uses and has no limit."""
        if cpus > 0:
            (filler,) = self.add_pod("filler", round(1000 * cpus), None)
            self.start(filler.cgroup, self.plan.services["go"][0], "fill", str(cpus))

    def apply(self, rules: dict[str, dict[str, Any]], **keys: Any) -> None:
        """Rules are by namespace."""
        listed = [
            {"match": {"namespaces": namespace}, **rule, **(self.plan.rule if rule else {})}
            for namespace, rule in rules.items()
        ]
        policy = {"rules": listed, **keys, **self.plan.policy}
        (self.root / "etc/cpuburst/policy.json").write_text(json.dumps(policy))
        self.ask("apply", "--quiet")
        self._rules = rules
        self.check_burst()

    def start_agent(self, rules: dict[str, dict[str, Any]], **keys: Any) -> None:
        self.apply(rules, **keys)
        self.agent = self.start(self.system, *self.helper("agent"))
        self._nri.accept()
        self._nri.synchronize()
        # It lends nothing before it has seen how busy the node is.
        time.sleep(2)

    def check_burst(self) -> None:
        for container in self._containers:
            namespace = container.pod.namespace
            if bool(container.cgroup.burst()) != (namespace in self._rules):
                raise SystemExit(f"A container in {namespace} has a burst of {container.cgroup.burst()}")

    def ask(self, *words: str) -> str:
        """What a command of the helper prints."""
        done = subprocess.run(self.helper(*words), capture_output=True, text=True, check=False)
        if done.returncode:
            raise SystemExit(f"cpuburst {words[0]} failed:\n{done.stderr}")
        return done.stdout

    def helper(self, *words: str) -> list[str]:
        return [str(self.root / "cpuburst"), *words, "--root", str(self.root)]


def _own(cgroup: Cgroup, request_m: int, cleanup: contextlib.ExitStack) -> Cgroup:
    cleanup.callback(cgroup.remove)
    return cgroup.create(request_m)


@contextlib.contextmanager
def running(plan: Plan, top: Cgroup, helper: bytes) -> Iterator[Node]:
    """The helper finds our own cgroup where a node has the root of the tree, so it can reach no other."""
    root = Path(tempfile.mkdtemp(dir=SCRATCH))
    mounts = {"": top.cpu} if top.is_v2 else {"cpu": top.cpu, "cpuacct": top.cpuacct}
    for name, folder in mounts.items():
        (root / "sys/fs/cgroup" / name).mkdir(parents=True)
        subprocess.run(["mount", "--bind", folder, root / "sys/fs/cgroup" / name], check=True)
    (root / "proc").symlink_to("/proc")
    for name in ("etc/cpuburst", "var/log/containers", "var/lib/kubelet"):
        (root / name).mkdir(parents=True)
    (root / "cpuburst").write_bytes(helper)
    (root / "cpuburst").chmod(0o755)
    (root / "log").touch()
    with contextlib.ExitStack() as cleanup:
        node = Node(plan, top, root, cleanup)
        yield node
        if node.agent and node.agent.poll() is not None:
            raise SystemExit(f"The agent exited with {node.agent.returncode}:\n{(root / 'log').read_text()}")
