"""Where kubelet and the runtimes put the cgroups of pods and containers.

Only kubelet's own branches are listed: a node can hold tens of thousands of other cgroups.
"""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Collection
from typing import NamedTuple

from ...util.files import list_dir

_POD = re.compile(r"(?:.*kubepods(?:-burstable|-besteffort)?-)?pod([^.:]+)(?:\.slice)?")
_QOS_ENDINGS = ("burstable", "besteffort", "burstable.slice", "besteffort.slice")
_CONTAINER = re.compile(r"(?:cri-containerd-|crio-|docker-)?([^.]+)(\.scope)?")


class PodCgroup(NamedTuple):
    path: str
    qos: str


def _qos(path: str) -> str:
    below_root = path.rpartition("kubepods")[2]
    if below_root[1:].startswith("burstable"):
        return "Burstable"
    return "BestEffort" if below_root[1:].startswith("besteffort") else "Guaranteed"


def _uid_key(uid: str) -> str:
    return uid.replace("_", "-")


class Layout:
    """One look at the tree. Make a new one for every pass."""

    def __init__(self, mount: str, cgroup_root: str = "/", only_uid: str = "") -> None:
        self._mount = mount
        self._uid_spellings = _uid_key(only_uid), only_uid.replace("-", "_")
        self.pods: dict[str, PodCgroup] = {}
        for root in self._kubepods_roots(cgroup_root):
            self._add_pods(root)

    def pod(self, uid: str) -> PodCgroup | None:
        return self.pods.get(_uid_key(uid))

    def children(self, pod: PodCgroup) -> dict[str, str]:
        """The pod's cgroups by the id in their name. Monitors and Kata keep their prefix, so match no id."""
        found: dict[str, str] = {}
        for name in self._folders(pod.path):
            match = _CONTAINER.fullmatch(name)
            if match and (match[2] or match[1] not in found):
                found[match[1]] = f"{pod.path}/{name}"
        return found

    def stray(self, container_id: str) -> PodCgroup | None:
        path = self._strays.get(container_id)
        return PodCgroup(path, _qos(path)) if path else None

    def all_cgroups(self, except_pods: Collection[str] = ()) -> list[str]:
        """Of pods and containers."""
        skipped = set(map(_uid_key, except_pods))
        pods = [pod for key, pod in self.pods.items() if key not in skipped]
        found = [cgroup for pod in pods for cgroup in (pod.path, *self.children(pod).values())]
        return found + [
            path for path in self._strays.values() if not any(k in _uid_key(path) for k in skipped)
        ]

    @functools.cached_property
    def _strays(self) -> dict[str, str]:
        """A cgroupfs runtime under a systemd kubelet puts `<pod slice>:<runtime>:<id>` beside itself."""
        services = [
            f"system.slice/{name}/" for name in self._folders("system.slice") if name.endswith(".service")
        ]
        return {
            name.rpartition(":")[2]: parent + name
            for parent in ("", "system.slice/", *services)
            for name in self._folders(parent)
            if "kubepods" in name and ".slice:" in name
        }

    def _kubepods_roots(self, cgroup_root: str) -> list[str]:
        parents = [[], [part for part in cgroup_root.split("/") if part]]
        parents += [[name.removesuffix(".slice")] for name in self._folders("")]
        candidates = []
        for parent in parents:
            parts = [*parent, "kubepods"]
            escaped = [part.removesuffix(".slice").replace("-", "_") for part in parts]
            candidates.append("/".join(parts))
            candidates.append("/".join("-".join(escaped[: n + 1]) + ".slice" for n in range(len(parts))))
        return [path for path in dict.fromkeys(candidates) if os.path.isdir(f"{self._mount}/{path}")]

    def _add_pods(self, parent: str) -> None:
        dashed, underscored = self._uid_spellings
        # No control file has such a name, and the runtime may be waiting, so types are not looked at.
        for name in list_dir(f"{self._mount}/{parent}"):
            if name.endswith(_QOS_ENDINGS):
                self._add_pods(f"{parent}/{name}")
            elif (dashed in name or underscored in name) and (match := _POD.fullmatch(name)):
                key, path = _uid_key(match[1]), f"{parent}/{name}"
                # After a change of driver the old tree can linger, without containers.
                if key not in self.pods or self._folders(path):
                    self.pods[key] = PodCgroup(path, _qos(path))

    def _folders(self, cgroup: str) -> list[str]:
        try:
            with os.scandir(f"{self._mount}/{cgroup}") as entries:
                return [entry.name for entry in entries if entry.is_dir(follow_symlinks=False)]
        except (FileNotFoundError, NotADirectoryError):
            return []
