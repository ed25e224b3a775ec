"""The arms take turns at the same spikes, so that whatever else the machine does falls on them alike."""

from __future__ import annotations

import random
import statistics
import time
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

from lab.commands import progress
from lab.errors import LabError
from lab.target import Target

from benchmarks import estimates, schedule
from benchmarks.arms import ARMS, FLOORS, LIMIT_MILLICORES, NO_LIMIT, Arms, is_ready, running
from benchmarks.services import JVM_FLAGS, RUNTIMES
from benchmarks.testbed import POLICY
from benchmarks.traffic import Stream, play

LOAN_ENDS_AFTER_S = 11

Records = Sequence[Mapping[str, Any]]


@dataclass(frozen=True)
class Shape:
    spike_cpu_ms: int
    requests_per_spike: int
    spike_ms: int
    turn_ms: int  # From the start of one arm's spike to that of the next arm's.
    spikes_per_block: int
    rounds: int  # Each is one block.
    seed: int = 1

    @property
    def request_cpu_ms(self) -> float:
        return self.spike_cpu_ms / self.requests_per_spike

    def block(self, chance: random.Random, number: int) -> dict[str, list[list[float]]]:
        """Each arm's spikes. The order rotates, which unlike a shuffle leaves every arm its rest."""
        first = number % len(ARMS)
        spikes: dict[str, list[list[float]]] = {arm: [] for arm in (*ARMS[first:], *ARMS[:first])}
        start_ms = 0
        for _spike in range(self.spikes_per_block):
            offsets = schedule.spike(chance, 0, self.spike_ms, self.requests_per_spike)
            for own in spikes.values():
                own.append([start_ms + offset for offset in offsets])
                start_ms += self.turn_ms
        return spikes

    def work_ms(self, overheads_ms: Sequence[float]) -> float:
        """What a request must ask for. HTTP comes on top, and its share depends on runtime and machine."""
        return max(self.request_cpu_ms - statistics.median(overheads_ms), 0)

    def overhead_ms(self, work_ms: float, used_ms: float) -> float:
        return used_ms / self.spikes_per_block / self.requests_per_spike - work_ms


def measure(target: Target, shapes: Mapping[str, Shape], quick: bool) -> dict[str, dict[str, Any]]:
    """The samples of each shape. Shapes share their pods, which take minutes to start."""
    shapes = {name: replace(shape, rounds=2) if quick else shape for name, shape in shapes.items()}
    method = {"limit_millicores": LIMIT_MILLICORES, "policy": POLICY, "jvm_flags": JVM_FLAGS}
    samples: dict[str, dict[str, Any]] = {
        name: {"method": asdict(shape) | method, "blocks": {}, "refused_s": {}}
        for name, shape in shapes.items()
    }
    for runtime in RUNTIMES:
        with running(target, runtime) as arms:
            idle_cpus = _idle_cpus(arms)
            for name, shape in shapes.items():
                progress(f"Measuring {name} on {runtime}")
                before = arms.refused_s()
                samples[name]["blocks"][runtime] = _play_rounds(arms, shape, idle_cpus)
                samples[name]["refused_s"][runtime] = {
                    arm: {why: round(seconds - before[arm].get(why, 0), 1) for why, seconds in after.items()}
                    for arm, after in arms.refused_s().items()
                }
    return samples


def _play_rounds(arms: Arms, shape: Shape, idle_cpus: float) -> dict[str, list[Any]]:
    chance = random.Random(shape.seed)
    records: dict[str, list[Any]] = {arm: [] for arm in ARMS}
    idle_ms = idle_cpus * shape.turn_ms * len(ARMS) * shape.spikes_per_block
    # A guess, which the first round outvotes.
    overheads_ms = [shape.request_cpu_ms / 2]
    for number in range(shape.rounds):
        spikes, work_ms = shape.block(chance, number), shape.work_ms(overheads_ms[-8:])
        streams = [Stream(arms.services[arm], work_ms, spikes[arm]) for arm in ARMS]
        for arm, block in zip(ARMS, play(streams, first=arms.reset_models_command())):
            if not is_ready(arm, block.before, may_be_raised=True):
                raise LabError(f"the arm {arm} began a block with {block.before}")
            records[arm].append(record := block.record())
            record["used_ms"] -= idle_ms
        overheads_ms += [shape.overhead_ms(work_ms, records[arm][-1]["used_ms"]) for arm in FLOORS]
    return records


def _idle_cpus(arms: Arms) -> float:
    """What a service uses without requests, which is no part of a spike. Earlier loans end meanwhile."""

    def used_s() -> list[float]:
        return [arms.services[arm].cgroups().container.stat["usage_usec"] / 1e6 for arm in FLOORS]

    began, before = time.monotonic(), used_s()
    time.sleep(LOAN_ENDS_AFTER_S)
    seconds = time.monotonic() - began
    return min(new - old for old, new in zip(before, used_s())) / seconds


def throttled_periods(records: Records) -> dict[str, int]:
    return {level: sum(each[f"{level}_throttled"] for each in records) for level in ("container", "pod")}


def summarise(raw: Mapping[str, Any]) -> dict[str, Any]:
    return {
        "method": raw["method"] | {"statistics": estimates.METHOD, "group": "block"},
        "runtimes": {runtime: _summarise_runtime(blocks) for runtime, blocks in raw["blocks"].items()},
        "refused_s": raw["refused_s"],
    }


def _summarise_runtime(blocks: Mapping[str, Records]) -> dict[str, Any]:
    groups = {
        arm: [[latency for spike in block["latencies"] for latency in spike] for block in blocks[arm]]
        for arm in ARMS
    }
    floor = blocks[NO_LIMIT]
    return {
        "spike_cpu_ms": round(statistics.mean(each["used_ms"] / len(each["latencies"]) for each in floor)),
        "node_load_percent": round(100 * statistics.mean(each["node_load"] for each in floor)),
        "arms": {
            arm: estimates.describe(groups[arm], None if arm == NO_LIMIT else groups[NO_LIMIT])
            | {
                "throttled_periods": throttled_periods(blocks[arm]),
                "slowest_of_each_block_ms": [round(max(group)) for group in groups[arm]],
            }
            for arm in ARMS
        },
    }
