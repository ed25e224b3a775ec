"""What the kernel says about a pod's CPU cgroups. Shares no code with the helper that it checks."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import PurePosixPath

_FILES = ("cpu.max", "cpu.max.burst", "cpu.cfs_quota_us", "cpu.cfs_period_us", "cpu.cfs_burst_us", "cpu.stat")


@dataclass(frozen=True)
class Cgroup:
    path: str
    quota: int | None  # In microseconds, like period and burst. None is unlimited.
    period: int
    burst: int | None  # None on a kernel without burst.
    burst_file: str
    stat: Mapping[str, int]
    child: Cgroup | None  # crun's `container` cgroup.

    @property
    def throttled(self) -> int:
        return self.stat["nr_throttled"]


@dataclass(frozen=True)
class PodCgroups:
    pod: Cgroup
    containers: Mapping[str, Cgroup]  # Running ones, by name.

    @property
    def container(self) -> Cgroup:
        """The only running container."""
        if len(self.containers) != 1:
            raise AssertionError(f"expected one running container, found {list(self.containers)}")
        return next(iter(self.containers.values()))


def read_command(*pod_uids: str) -> str:
    """A shell command that prints `path:line` for each CPU file under the pods' cgroups."""
    names = [f"*pod{uid.replace('-', '[-_]')}*" for uid in pod_uids]
    folders = " ".join(f"$root/kubepods*/{name} $root/kubepods*/*/{name}" for name in names)
    includes = " ".join(f"--include={file}" for file in _FILES)
    return f"root=/sys/fs/cgroup; [ -d $root/cpu ] && root=$root/cpu; grep -rsH {includes} '' {folders}; true"


def parse(output: str, container_ids: Mapping[str, str]) -> PodCgroups:
    """Raises AssertionError, which `wait_for` retries, if a cgroup is missing or half gone."""
    folders: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for line in output.splitlines():
        path, _, value = line.rpartition(":")
        folder, _, file = path.rpartition("/")
        folders[folder][file].append(value)
    if not folders:
        raise AssertionError("the pod has no cgroup")

    def cgroup(path: str) -> Cgroup:
        files = folders[path]
        if "cpu.max" in files:
            (quota, period), burst_file = files["cpu.max"][0].split(), "cpu.max.burst"
        elif "cpu.cfs_quota_us" in files and "cpu.cfs_period_us" in files:
            quota, period = files["cpu.cfs_quota_us"][0], files["cpu.cfs_period_us"][0]
            burst_file = "cpu.cfs_burst_us"
        else:
            raise AssertionError(f"{path} has no cpu controller")
        child = f"{path}/container"
        return Cgroup(
            path=path,
            quota=None if quota in ("max", "-1") else int(quota),
            period=int(period),
            burst=int(files[burst_file][0]) if burst_file in files else None,
            burst_file=f"{path}/{burst_file}",
            stat={key: int(count) for key, count in map(str.split, files["cpu.stat"])},
            child=cgroup(child) if set(folders.get(child, ())) - {"cpu.stat"} else None,
        )

    def container(name: str) -> Cgroup:
        for path in folders:
            leaf = PurePosixPath(path).name
            if container_ids[name] in leaf and "conmon" not in leaf:
                return cgroup(path)
        raise AssertionError(f"container {name} ({container_ids[name]}) has no cgroup")

    return PodCgroups(cgroup(min(folders, key=len)), {name: container(name) for name in container_ids})
