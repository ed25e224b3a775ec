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
CONTAINERS = {NRI: 6, PATH_UNIT: 3, HOME_MADE: 5}
NRI_SECONDS, WITHOUT_NRI_SECONDS, QUICK_SECONDS = 60, 130, 30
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
            _restarting_pod(cluster, NRI)
            samples = _collect(cluster, nri_s, NRI)
            cluster.remove_pods()
        progress("Starting containers without NRI")
        with stopped(node, AGENT):
            loop_pod = _restarting_pod(cluster, HOME_MADE)
            with rivals(node, home_made=[wait_for(loop_pod.cgroups).pod.path]):
                _restarting_pod(cluster, PATH_UNIT)
                samples |= _collect(cluster, without_nri_s, PATH_UNIT, HOME_MADE)
            cluster.remove_pods()
        wait_for_nri(node)
        node.sh(f"rm -r {_FOLDER}")
    # These may have started before the loop did.
    del samples[HOME_MADE][: CONTAINERS[HOME_MADE]]
    if not all(samples.values()):
        raise LabError(f"in some arm no container got burst: {samples}")
    seconds = {NRI: nri_s, PATH_UNIT: without_nri_s, HOME_MADE: without_nri_s}
    method = {"containers": CONTAINERS, "seconds": seconds, "wanted_samples": WANTED_SAMPLES, "notes": NOTES}
    return {"method": method, "samples": samples}


def _restarting_pod(cluster: Cluster, arm: str) -> Pod:
    command = f"workload await-burst >>/out/{arm}" + (f"; {_PAUSE}" if arm == HOME_MADE else "")
    mounts = [{"name": "out", "mountPath": "/out"}]
    return cluster.pod(
        arm.replace("_", "-"),
        labels={"arm": arm if arm == HOME_MADE else BURST},
        containers=[
            container(f"app-{number}", limit="500m", request="100m", command=command, volumeMounts=mounts)
            for number in range(CONTAINERS[arm])
        ],
        spec={"volumes": [{"name": "out", "hostPath": {"path": _FOLDER}}]},
        wait=False,
    )


def _collect(cluster: Cluster, seconds: int, *arms: str) -> dict[str, list[float]]:
    time.sleep(seconds)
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
