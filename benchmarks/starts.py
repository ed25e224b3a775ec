"""The time from a container's first command until it has burst, in containers that keep restarting."""

from __future__ import annotations

import time
from collections.abc import Mapping
from typing import Any

from lab.cluster import Cluster, Pod
from lab.commands import progress
from lab.errors import LabError
from lab.expectations import stopped, wait_for_nri
from lab.manifests import container
from lab.target import Target
from lab.waiting import wait_for

from benchmarks import estimates
from benchmarks.rivals import home_made
from benchmarks.testbed import AGENT, BURST, ONESHOT_UNITS, provisioned, rivals
from benchmarks.verdicts import verdict

NRI, PATH_UNIT, HOME_MADE = "nri", "path_unit", "home_made"
WANTED_SAMPLES = 100
CONTAINERS = {NRI: 4, PATH_UNIT: 2, HOME_MADE: 3}
NRI_SECONDS, WITHOUT_NRI_SECONDS, QUICK_SECONDS = 120, 300, 25
NOTES = (
    "nri: the agent alone, with the path unit and the timer stopped. 0: the first read found burst.",
    "path_unit and home_made run side by side with the agent stopped, so nothing of ours listens to NRI.",
    "Starts follow each other closely, so the node is busy and the oneshot is mostly running already.",
    "A container looks at its burst every 20 ms.",
)

_FOLDER = "/run/lab-starts"
_LOOP_US = home_made.INTERVAL_S * 1_000_000
# A restart follows the loop's write, so without this pause every start would meet the loop at one phase.
# Steps of the golden ratio spread the pauses evenly.
_PAUSE = f"usleep $(( $(wc -l </out/{HOME_MADE}) * {round(0.618034 * _LOOP_US)} % {_LOOP_US} ))"


def measure(target: Target, quick: bool) -> dict[str, Any]:
    nri_s, without_nri_s = (QUICK_SECONDS, QUICK_SECONDS) if quick else (NRI_SECONDS, WITHOUT_NRI_SECONDS)
    with provisioned(target) as cluster:
        node = cluster.node
        node.sh(f"rm -rf {_FOLDER}; mkdir {_FOLDER}")
        progress("Starting containers with NRI")
        with stopped(node, *ONESHOT_UNITS):
            _restarting_pod(cluster, NRI).wait_running()
            samples = _collect(cluster, nri_s, NRI)
            cluster.remove_pods()
        progress("Starting containers without NRI")
        with stopped(node, AGENT):
            loop_pod, path_pod = (_restarting_pod(cluster, arm) for arm in (HOME_MADE, PATH_UNIT))
            with rivals(node, home_made=[wait_for(loop_pod.cgroups).pod.path]):
                loop_pod.wait_running()
                path_pod.wait_running()
                samples |= _collect(cluster, without_nri_s, PATH_UNIT, HOME_MADE)
            cluster.remove_pods()
        wait_for_nri(node)
        node.sh(f"rm -r {_FOLDER}")
    if not all(samples.values()):
        raise LabError(f"in some arm no container got burst: {samples}")
    seconds = {NRI: nri_s, PATH_UNIT: without_nri_s, HOME_MADE: without_nri_s}
    method = {"containers": CONTAINERS, "seconds": seconds, "wanted_samples": WANTED_SAMPLES, "notes": NOTES}
    return {"method": method, "samples": samples}


def _restarting_pod(cluster: Cluster, arm: str) -> Pod:
    pause = _PAUSE if arm == HOME_MADE else ""
    # Until the file `go` exists, a container idles and reports nothing.
    command = (
        f"[ -e /out/go ] || {{ until [ -e /out/go ]; do sleep 1; done; exit; }};"
        f" workload await-burst >>/out/{arm}; {pause}"
    )
    mounts = [{"name": "out", "mountPath": "/out"}]
    return cluster.pod(
        arm.replace("_", "-"),
        labels={"arm": arm if arm == HOME_MADE else BURST},
        containers=[
            # A low limit would throttle the runtime's own start-up, and so cost samples.
            container(f"app-{number}", limit="1500m", request="100m", command=command, volumeMounts=mounts)
            for number in range(CONTAINERS[arm])
        ],
        spec={"volumes": [{"name": "out", "hostPath": {"path": _FOLDER}}]},
        wait=False,
    )


def _collect(cluster: Cluster, seconds: int, *arms: str) -> dict[str, list[float]]:
    cluster.node.sh(f"cd {_FOLDER} && touch {' '.join(arms)} go")
    time.sleep(seconds)
    cluster.node.sh(f"rm {_FOLDER}/go")
    return {arm: [float(line) for line in cluster.node.sh(f"cat {_FOLDER}/{arm}").split()] for arm in arms}


def summarise(raw: Mapping[str, Any]) -> dict[str, Any]:
    arms = {
        arm: estimates.describe([[sample] for sample in samples])
        | {
            "max_ms": max(samples),
            "fewer_samples_than_wanted": len(samples) < raw["method"]["wanted_samples"],
        }
        for arm, samples in raw["samples"].items()
    }
    slowest = arms[NRI]["max_ms"]
    return {
        "method": raw["method"] | {"statistics": estimates.METHOD, "group": "start"},
        "arms": arms,
        "targets": [verdict("nri: the longest wait for burst, in ms", slowest == 0, slowest, 0)],
    }
