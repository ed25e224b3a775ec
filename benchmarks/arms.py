"""One service under six treatments, which take turns at the same schedule."""

from __future__ import annotations

import random
import statistics
import time
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any, Literal

from lab.cgroups import PodCgroups
from lab.commands import progress
from lab.errors import LabError
from lab.expectations import stopped
from lab.target import Target
from lab.waiting import wait_for

from benchmarks import estimates, schedule
from benchmarks.testbed import (
    BURST,
    POLICY,
    SCALING,
    TIMER,
    WITHOUT_KUBELET,
    WITHOUT_TIMER,
    provisioned,
    rivals,
)
from benchmarks.traffic import Block, Service, Stream, play, start_services

NO_LIMIT, LIMIT_ONLY, HOME_MADE, KOORDINATOR = "no_limit", "limit_only", "home_made", "koordinator_model"
LIMITED = (LIMIT_ONLY, HOME_MADE, KOORDINATOR, BURST, SCALING)
ARMS = (NO_LIMIT, *LIMITED)
NOTES = (
    "Our agent runs throughout, but no rule covers the other arms' pods.",
    WITHOUT_TIMER,
    WITHOUT_KUBELET,
    "koordinator_model is a model of Koordinator's loop, with burst at 100% and a ceiling of 300%."
    " Like the original, it keeps a raised quota until the node is busy, so also from round to round.",
)

Group = Literal["spike", "block"]
Records = Sequence[Mapping[str, Any]]


@dataclass(frozen=True)
class Shape:
    limit_millicores: int
    spike_cpu_ms: int
    requests_per_spike: int
    spike_ms: int
    every_ms: int
    jitter_ms: int
    spikes_per_block: int
    calm_s: int  # Before each block of the arm with scaling.
    rounds: int
    group: Group  # What the bootstrap draws.
    seed: int = 1

    @property
    def quota_us(self) -> int:
        return 100 * self.limit_millicores

    def block(self, chance: random.Random) -> list[list[float]]:
        starts = schedule.spike_starts(chance, self.spikes_per_block, self.every_ms, self.jitter_ms)
        return [schedule.spike(chance, start, self.spike_ms, self.requests_per_spike) for start in starts]

    def corrected_work_ms(self, work_ms: float, used_ms: float) -> float:
        """What requests must ask for, if a block of them used this. HTTP's share depends on the machine."""
        surplus_ms = used_ms / self.spikes_per_block - self.spike_cpu_ms
        corrected = work_ms - surplus_ms / self.requests_per_spike
        if corrected < 0:
            raise LabError(f"this guest is too slow: HTTP alone takes over {self.spike_cpu_ms} ms a spike")
        return corrected


def measure(target: Target, shape: Shape) -> dict[str, Any]:
    chance = random.Random(shape.seed)
    records: dict[str, list[dict[str, Any]]] = {arm: [] for arm in ARMS}
    asked_ms = []
    limit = {"limit": f"{shape.limit_millicores}m"}
    with provisioned(target) as cluster, stopped(cluster.node, TIMER):
        services = start_services(
            cluster, {arm: {"request": "200m"} | (limit if arm in LIMITED else {}) for arm in ARMS}
        )
        home_made, model = services[HOME_MADE].cgroups().pod, services[KOORDINATOR].cgroups().container
        with (
            stopped(cluster.node, "kubelet"),
            rivals(cluster.node, home_made=[home_made.path], koordinator=[model.path]),
        ):
            for arm in ARMS:
                _wait_until_ready(arm, services[arm], shape.quota_us)
            work_ms = shape.spike_cpu_ms / shape.requests_per_spike
            floor = _play(services[NO_LIMIT], work_ms, shape.block(random.Random(0))).record()
            for number in range(shape.rounds):
                progress(f"Round {number + 1} of {shape.rounds}")
                spikes = shape.block(chance)
                work_ms = shape.corrected_work_ms(work_ms, floor["used_ms"])
                asked_ms.append(work_ms)
                for arm in schedule.shuffled(chance, ARMS):
                    if arm == SCALING:
                        time.sleep(shape.calm_s)
                        _wait_until_ready(arm, services[arm], shape.quota_us)
                    block = _play(services[arm], work_ms, spikes)
                    if not is_ready(arm, block.before, shape.quota_us):
                        raise LabError(f"the arm {arm} began a block with {block.before}")
                    records[arm].append(block.record())
                floor = records[NO_LIMIT][-1]
    method = {"work_ms": round(statistics.mean(asked_ms), 2), "policy": POLICY, "notes": NOTES}
    return {"method": asdict(shape) | method, "blocks": records}


def _play(service: Service, work_ms: float, spikes: Sequence[Sequence[float]]) -> Block:
    return play([Stream(service, work_ms, spikes)], watch=service)


def is_ready(arm: str, now: PodCgroups, quota_us: int) -> bool:
    """The arm has the burst that it stands for, and no loan left from an earlier block."""
    container_burst = 0 if arm in (NO_LIMIT, LIMIT_ONLY) else quota_us
    pod_burst = 0 if arm == HOME_MADE else container_burst
    quota = None if arm == NO_LIMIT else quota_us
    has_quota = arm == KOORDINATOR or now.container.quota == now.pod.quota == quota
    return has_quota and (now.container.burst, now.pod.burst) == (container_burst, pod_burst)


def _wait_until_ready(arm: str, service: Service, quota_us: int) -> None:
    wait_for(
        service.cgroups, until=lambda now: is_ready(arm, now, quota_us), what=f"the arm {arm}", interval=1
    )


def latency(blocks: Mapping[str, Records], group: Group, spikes: slice = slice(None)) -> dict[str, Any]:
    """By arm, over these spikes of each block. Ratios are to the arm without a limit."""

    def groups_of(block: Mapping[str, Any]) -> list[list[float]]:
        chosen = list(block["latencies"][spikes])
        return chosen if group == "spike" else [[each for spike in chosen for each in spike]]

    groups = {arm: [each for block in blocks[arm] for each in groups_of(block)] for arm in ARMS}
    return {
        arm: estimates.describe(groups[arm], groups[NO_LIMIT] if arm in LIMITED else None) for arm in ARMS
    }


def throttled_periods(records: Records) -> dict[str, int]:
    return {level: sum(each[f"{level}_throttled"] for each in records) for level in ("container", "pod")}


def summarise(raw: Mapping[str, Any]) -> dict[str, Any]:
    method, blocks = raw["method"], raw["blocks"]
    arms = latency(blocks, method["group"])
    for arm, summary in arms.items():
        summary["throttled_periods"] = throttled_periods(blocks[arm])
        summary["node_load_percent"] = round(100 * statistics.mean(each["node_load"] for each in blocks[arm]))
    # Measured, since a request costs more than the work that it asks for.
    spike_cpu_ms = statistics.mean(each["used_ms"] / len(each["latencies"]) for each in blocks[NO_LIMIT])
    use = spike_cpu_ms / method["every_ms"] / (method["limit_millicores"] / 1000)
    return {
        "method": method | {"statistics": estimates.METHOD},
        "spike_cpu_ms": round(spike_cpu_ms),
        "use_percent_of_limit": round(100 * use),
        "arms": arms,
    }
