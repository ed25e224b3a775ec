"""The resizes that must finish whichever way the helper learns of them."""

from __future__ import annotations

from collections.abc import Mapping

from lab.cluster import Cluster, Pod
from lab.expectations import wait_for_burst, wait_for_quota
from lab.manifests import container
from lab.waiting import wait_for

RESTART_ON_RESIZE = [{"resourceName": "cpu", "restartPolicy": "RestartContainer"}]


def resize_conditions(pod: Pod) -> list[dict[str, str]]:
    return [each for each in pod.get()["status"]["conditions"] if each["type"].startswith("PodResize")]


def resize_and_wait(pod: Pod, millicores: Mapping[str, int]) -> None:
    """For a pod whose rule gives 100%, so that every burst must end up equal to its quota."""
    pod.resize({name: f"{milli}m" for name, milli in millicores.items()})
    wanted = {"pod": 100 * sum(millicores.values())} | {
        name: 100 * milli for name, milli in millicores.items()
    }
    wait_for_quota(pod, wanted, timeout=90)
    wait_for_burst(pod, wanted)
    wait_for(lambda: not resize_conditions(pod), what=f"kubelet to finish resizing {pod}")


def run_every_resize(cluster: Cluster) -> None:
    two = [container("down", limit="800m"), container("up", limit="200m")]
    single = cluster.pod("single", namespace="prod", limit="800m", wait=False)
    pair = cluster.pod("pair", namespace="prod", containers=two, wait=False)
    restarting = cluster.pod("restarting", namespace="prod", limit="800m", resizePolicy=RESTART_ON_RESIZE)
    single.wait_running()
    pair.wait_running()
    wait_for_burst(single, 80_000)
    wait_for_burst(pair, {"pod": 100_000, "down": 80_000, "up": 20_000})
    wait_for_burst(restarting, 80_000)

    resize_and_wait(single, {"app": 200})
    resize_and_wait(single, {"app": 1000})
    resize_and_wait(pair, {"down": 100, "up": 500})
    before = restarting.container_ids()
    restarting.resize("200m")
    wait_for(lambda: restarting.container_ids() not in ({}, before), 120, what="the resize to restart it")
    resize_and_wait(restarting, {"app": 200})
