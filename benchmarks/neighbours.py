"""What a neighbour feels of a runaway, a spiky borrower, or both. Each arm has its own pods."""

from __future__ import annotations

import contextlib
import statistics
import time
from collections.abc import Sequence
from dataclasses import dataclass, field

from benchmarks import koordinator, load, traffic
from benchmarks.cgroups import CPUS
from benchmarks.estimates import Row, percentile, row
from benchmarks.node import Node
from benchmarks.plan import lends, rules
from benchmarks.services import LIMIT_M, add_container, running_away, serve

PER_SECOND, WORK_MS = 75, 4
# A runaway's first seconds are a spike to any lender, so they are measured apart.
ONSET_S = 5
SPIKE_EVERY_S = 4
# More than the machine has, up to the most that a policy allows.
MAX_QUOTA = f"{min(350 * CPUS, 10_000)}%"


@dataclass
class _Arm:
    node: Node
    name: str
    has_runaway: bool
    has_spikes: bool
    neighbour: list[list[float]] = field(default_factory=list)
    onset: list[list[float]] = field(default_factory=list)
    spikes: list[list[float]] = field(default_factory=list)
    runaway_cpus: list[float] = field(default_factory=list)
    node_cpus: list[float] = field(default_factory=list)

    def __post_init__(self) -> None:
        # In the headline, one policy covers all three pods. Elsewhere only the other pod's differs.
        policy = self.name if self.has_runaway and self.has_spikes else "no_limit"
        self._neighbour = serve(self.node, add_container(self.node, policy, 500, 1000))
        self._spiky = serve(self.node, add_container(self.node, self.name))
        self._runaway = add_container(self.node, self.name)
        self.borrowers = [self._spiky.container, self._runaway]

    def take_turn(self, seconds: int, seed: int) -> None:
        with running_away(self.node, self._runaway) if self.has_runaway else contextlib.nullcontext():
            if self.has_runaway and (lends(self.name) or self.name == "koordinator"):
                self.onset += self._replay(ONSET_S, seed, spike_times=())
            runaway, busy = load.meter(self._runaway.cgroup.used_s), load.meter(load.busy_s)
            self.neighbour += self._replay(seconds, seed, range(0, seconds * self.has_spikes, SPIKE_EVERY_S))
            self.runaway_cpus.append(runaway())
            self.node_cpus.append(busy())

    def _replay(self, seconds: int, seed: int, spike_times: Sequence[int]) -> list[list[float]]:
        """The neighbour's latencies, in groups of a second."""
        steady = traffic.poisson(self._neighbour.port, PER_SECOND, WORK_MS, seconds, seed)
        spikes = [traffic.spike(self._spiky.port, 20, 30, 1, at) for at in spike_times]
        answers = traffic.replay(request for requests in (steady, *spikes) for request in requests)
        self.spikes += [[answers[request] for request in spike] for spike in spikes]
        return [[answers[each] for each in steady if int(each.at_s) == second] for second in range(seconds)]

    def neighbour_row(self, base: _Arm) -> Row:
        made = row("The neighbour", self.name, "p99", "ms", self.neighbour, base.neighbour)
        made["notes"] = {
            "median ms": round(percentile([ms for group in self.neighbour for ms in group], 50), 1),
            "node % busy": round(100 * statistics.fmean(self.node_cpus) / CPUS),
        }
        return made

    def spikes_row(self, base: _Arm) -> Row:
        return row("The spiky service", self.name, "p99", "ms", self.spikes, base.spikes)

    def runaway_rows(self, base: _Arm) -> list[Row]:
        ours, theirs = ([[cpus] for cpus in arm.runaway_cpus] for arm in (self, base))
        rows = [row("The runaway", self.name, "mean", "CPUs", ours, None if self is base else theirs)]
        if self.onset:
            case = f"The neighbour, in the runaway's first {ONSET_S} s"
            rows.append(row(case, self.name, "p99", "ms", self.onset, base.neighbour))
        return rows


def runaway(node: Node, busy: float) -> list[Row]:
    """`busy` is the node's use with the runaway at its limit."""
    other_cpus = busy * CPUS - (PER_SECOND * WORK_MS + LIMIT_M) / 1000
    usual = ("limit", "limit_again", "no_limit", "us")
    arms = [_Arm(node, name, has_runaway=True, has_spikes=False) for name in node.plan.choose(usual)]
    rows = _measure(node, arms, rounds=3, seconds=7, aim=1.15, other_cpus=other_cpus)
    for each in rows:
        # Refusing every loan would protect the neighbour too.
        if not busy and (each["case"], each["arm"]) == ("The runaway", "us"):
            each["aim"] = [1.1, None]
    return rows


def borrower(node: Node) -> list[Row]:
    usual = ("no_limit", "no_limit_again", "limit", "us")
    arms = [_Arm(node, name, has_runaway=False, has_spikes=True) for name in node.plan.choose(usual)]
    return _measure(node, arms, rounds=8, seconds=1, aim=1)


def headline(node: Node) -> list[Row]:
    usual = ("limit", "no_limit", "us")
    arms = [_Arm(node, name, has_runaway=True, has_spikes=True) for name in node.plan.choose(usual)]
    return _measure(node, arms, rounds=3, seconds=2 * SPIKE_EVERY_S)


def _measure(
    node: Node, arms: list[_Arm], rounds: int, seconds: int, aim: float | None = None, other_cpus: float = 0
) -> list[Row]:
    node.fill(other_cpus)
    node.start_agent(rules((arm.name for arm in arms), max_quota=MAX_QUOTA))
    with koordinator.controlling(
        [each for arm in arms if arm.name == "koordinator" for each in arm.borrowers]
    ):
        for number in range(node.plan.rounds or rounds):
            # Always in this order, so that a runaway's savings are full again at its turn.
            for arm in arms:
                # The last arm's runaway would still count as the node's load.
                time.sleep(1 if arm.has_runaway and lends(arm.name) else 0.2)
                arm.take_turn(seconds, seed=number)
    base = arms[0]
    unlimited = next((arm for arm in arms if arm.name == "no_limit"), base)
    return [
        *(arm.spikes_row(unlimited) for arm in arms if arm.has_spikes),
        *(arm.neighbour_row(base) | ({"aim": [0, aim]} if aim and arm.name == "us" else {}) for arm in arms),
        *(each for arm in arms if arm.has_runaway for each in arm.runaway_rows(base)),
    ]
