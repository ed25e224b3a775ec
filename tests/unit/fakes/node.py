"""A node for `--root`: cgroups, a CRI server, and kubelet's way of starting and resizing pods."""

from __future__ import annotations

import itertools
import json
import os
import shutil
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

from .cri_server import EXITED, RUNNING, CriServer, FakeContainer, FakePod, made_up_id
from .kernel import FakeKernel, overwrite


@dataclass
class NodePod(FakePod):
    cgroup: str = ""
    # In millicores, by container name.
    limits: dict[str, int | None] = field(default_factory=dict)
    init_limits: dict[str, int] = field(default_factory=dict)
    overhead: int = 0
    pod_limit: int | None = None
    period_us: int = 100_000

    def quota_of(self, milli):
        return milli and max(milli * self.period_us // 1000, 1000)

    @property
    def quota_us(self):
        if not self.pod_limit and not all(self.limits.values()):
            return None
        milli = self.pod_limit or max([sum(self.limits.values()), *self.init_limits.values()])
        return self.quota_of(milli + self.overhead)

    @property
    def running(self):
        return [container for container in self.containers if container.state == RUNNING]


class FakeNode:
    """`with FakeNode() as node: pod = node.add_pod("web", {"app": 400}); node.burst(pod["app"])`

    Without a root it makes and removes its own, short enough for the paths of sockets.
    """

    def __init__(
        self,
        root=None,
        *,
        cgroup_version=2,
        driver="systemd",
        has_burst=True,
        reset_bug=False,
        allocation_file=True,
        older_file=False,
        cpus=8,
    ):
        self._owns_root = root is None
        self.root = Path(root or tempfile.mkdtemp(prefix="node-"))
        self.driver, self.cpus, self.has_allocation_file = driver, cpus, allocation_file
        # Kubelet has the older file before 1.33, with the feature gate. Some allocate init containers.
        self.has_older_file, self.allocates_init_containers = older_file, False
        self.kernel = FakeKernel(self.root, cgroup_version, has_burst, reset_bug)
        self.pods = []
        self.cri = CriServer(self.root / "run/containerd/containerd.sock", self.pods, driver=driver)
        # Told of each NRI event, as (name, pod, container, quota to come).
        self.on_event = lambda *event: None
        # The cgroups on which the kernel refused a write of kubelet's or the runtime's.
        self.refused = []
        self._serial = itertools.count()
        self._busy_ticks = self._idle_ticks = 0
        release = "5.15.100" if reset_bug else "6.12.9" if has_burst else "5.10.200"
        self.write("proc/sys/kernel/osrelease", release)
        self.write("proc/version", f"Linux version {release} (nobody@example) #1 SMP")
        for folder in ("var/log/containers", "var/lib/kubelet", "run/systemd/system"):
            (self.root / folder).mkdir(parents=True, exist_ok=True)
        self.kernel.create("system.slice")
        self.account_cpu(0, 0)

    def __enter__(self):
        self.cri.start()
        return self

    def __exit__(self, *exception):
        self.cri.stop()
        if self._owns_root:
            shutil.rmtree(self.root, ignore_errors=True)

    def write(self, path, text):
        target = self.root / path
        target.parent.mkdir(parents=True, exist_ok=True)
        draft = target.with_name(".draft")
        draft.write_text(text)
        os.replace(draft, target)

    def set_policy(self, *rules, **keys):
        named = [{"name": f"rule-{n}", "match": "all", **rule} for n, rule in enumerate(rules)]
        self.write("etc/cpuburst/policy.json", json.dumps({"rules": named, **keys}))

    def burst(self, owner):
        """Of a pod or a container."""
        return self.kernel.burst(owner.cgroup)

    def quota(self, owner):
        return self.kernel.quota(owner.cgroup)

    def add_pod(self, name, limits=None, *, qos="Burstable", start=True, allocate=True, **fields):
        """Limits are millicores by container name. For many pods pass allocate=False, then allocate()."""
        pod = NodePod(name, limits={"app": 400} if limits is None else dict(limits), **fields)
        pod.cgroup = pod.cgroup or self._pod_cgroup(pod, qos)
        self.pods.append(pod)
        if allocate:
            self.allocate()
        self.kernel.create(pod.cgroup, pod.quota_us, pod.period_us)
        self.kernel.create(self._container_cgroup(pod, pod.sandbox_id))
        for container_name in pod.limits if start else ():
            self.start(pod, container_name)
        return pod

    def start(self, pod, name, *, container_id=None, cgroups=None):
        container_id = container_id or made_up_id(pod.uid, name, next(self._serial))
        quota = pod.quota_of({**pod.init_limits, **pod.limits}[name] or pod.pod_limit)
        if cgroups is None:
            cgroups = [self._container_cgroup(pod, container_id)]
        container = FakeContainer(name, container_id, quota, pod.period_us, cgroups=cgroups)
        for cgroup in cgroups:
            self.kernel.create(cgroup, quota, pod.period_us)
        pod.containers.append(container)
        self.on_event("StartContainer", pod, container, None)
        (self.root / f"var/log/containers/{container_id}.log").touch()
        return container

    def stop(self, pod, name):
        container = pod[name]
        container.state = EXITED
        self.kernel.remove(container.cgroup)
        self.on_event("StopContainer", pod, container, None)

    def remove_pod(self, pod):
        for container in pod.running:
            self.stop(pod, container.name)
        self.pods.remove(pod)
        self.kernel.remove(pod.cgroup)
        self.allocate()

    def allocate(self):
        """Writes kubelet's allocation file."""
        if self.has_older_file:
            admitted = {pod.uid: {name: {"cpu": "10m"} for name in pod.limits} for pod in self.pods}
            self.write(
                "var/lib/kubelet/pod_status_manager_state", json.dumps({"allocationEntries": admitted})
            )
        if not self.has_allocation_file:
            return
        entries = {
            pod.uid: {
                "ContainerResources": {
                    name: _resources(milli)
                    for name, milli in {**pod.init_limits, **pod.limits}.items()
                    if name in pod.limits or self.allocates_init_containers
                },
                "PodLevelResources": _resources(pod.pod_limit),
            }
            for pod in self.pods
        }
        data = json.dumps({"entries": entries} if entries else {})
        self.write("var/lib/kubelet/allocated_pods_state", json.dumps({"data": data, "checksum": 1}))

    def resize(self, pod, **limits):
        """Allocates and acts at once; false if the kernel refused a write."""
        pod.limits.update(limits)
        self.allocate()
        return self.actuate(pod)

    def actuate(self, pod):
        """One attempt of kubelet's. It retries a container, but once they all fit it forgets the pod."""
        changes = {c.name: pod.quota_of(pod.limits[c.name] or pod.pod_limit) for c in pod.running}
        pending = [c for c in pod.running if c.quota_us != changes[c.name]]
        if not pending:
            return True
        before = self.quota(pod) or 0
        if (pod.quota_us or 0) > before and not self.write_pod_quota(pod):
            return False
        for container in sorted(pending, key=lambda c: changes[c.name] - c.quota_us):
            if not self.update(pod, container, changes[container.name]):
                return False
        done = (pod.quota_us or 0) >= before or self.write_pod_quota(pod)
        self.write("var/lib/kubelet/actuated_pods_state", str(next(self._serial)))
        return done

    def write_pod_quota(self, pod):
        return self._try_quota(pod.cgroup, pod.quota_us)

    def update(self, pod, container, quota):
        self.on_event("UpdateContainer", pod, container, quota)
        levels = container.cgroups if quota > container.quota_us else reversed(container.cgroups)
        if not all(self._try_quota(cgroup, quota) for cgroup in levels):
            return False
        container.quota_us = quota
        self.on_event("PostUpdateContainer", pod, container, None)
        return True

    def account_cpu(self, seconds, busy_cores):
        self._busy_ticks += seconds * busy_cores * 100
        self._idle_ticks += seconds * (self.cpus - busy_cores) * 100
        total = f"cpu  {round(self._busy_ticks)} 0 0 {round(self._idle_ticks)} 0 0 0 0 0 0\n"
        each = "".join(f"cpu{n} 0 0 0 0 0 0 0 0 0 0\n" for n in range(self.cpus))
        overwrite(self.root / "proc/stat", total + each + "intr 0")

    def _try_quota(self, cgroup, quota):
        try:
            self.kernel.set_quota(cgroup, quota)
        except OSError:
            self.refused.append(cgroup)
            return False
        return True

    def _pod_cgroup(self, pod, qos):
        parts = ["kubepods", *([] if qos == "Guaranteed" else [qos.lower()]), f"pod{pod.uid}"]
        if self.driver == "cgroupfs":
            return "/".join(parts)
        parts = [part.replace("-", "_") for part in parts]
        return "/".join("-".join(parts[: n + 1]) + ".slice" for n in range(len(parts)))

    def _container_cgroup(self, pod, container_id):
        name = container_id if self.driver == "cgroupfs" else f"cri-containerd-{container_id}.scope"
        return f"{pod.cgroup}/{name}"


def _resources(milli):
    return {"limits": {"cpu": f"{milli}m"}} if milli else {}
