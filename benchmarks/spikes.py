"""A service with a limit of 300m gets spikes. Arms take turns, so each rests while the others work."""

from __future__ import annotations

import random
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from benchmarks import koordinator, load, traffic
from benchmarks.cgroups import CPUS
from benchmarks.estimates import Row, percentile, row
from benchmarks.node import Node
from benchmarks.plan import RUNTIMES, lends, rules
from benchmarks.services import LIMIT_M, Service, add_container, serve

APART_S = 12
# The lender counts the last second as the node's load, which must not hold another arm's spike.
REST_S = 1.1
_ALL = ("no_limit", "no_limit_again", "limit", "burst", "us", "us_first", "raise", "top_up", "koordinator")
_WITHOUT_BURST = tuple(arm for arm in _ALL if arm != "burst")
_AUTO_ONLY = tuple(arm for arm in _WITHOUT_BURST if arm not in ("raise", "top_up"))


class Case(NamedTuple):
    name: str
    runtime: str
    arms: Sequence[str]
    requests: int
    work_ms: int
    seconds: float


@dataclass
class _Series:
    case: Case
    arm: str
    # For the arm us_first, a pod for each round.
    services: list[Service]
    latencies: list[list[float]] = field(default_factory=list)
    cpu_s: float = 0
    throttled: int = 0

    def take_turn(self) -> None:
        service = self.services[len(self.latencies) % len(self.services)]
        container, case = service.container, self.case
        used, throttled = container.cgroup.used_s(), container.throttled_periods()
        answers = traffic.replay(traffic.spike(service.port, case.requests, case.work_ms, case.seconds))
        self.latencies.append(list(answers.values()))
        self.cpu_s += container.cgroup.used_s() - used
        self.throttled += container.throttled_periods() - throttled


def short(node: Node) -> list[Row]:
    arms = [arm for arm in _ALL if arm != "us_first"]
    return _measure(node, [Case("Go 1.25", "go", arms, 1, 45, 0)], rounds=20, apart_s=1)


def long(node: Node, busy: float, aim: float) -> list[Row]:
    """`busy` is the node's use with the service at its limit, which is what the lender counts."""
    few = ("no_limit", "us", "us_first")
    arms = {"go": _WITHOUT_BURST if busy > 0.7 else _AUTO_ONLY, "go_old": few[:2], "jvm": few}
    if not busy:
        arms = {"go": _ALL, "go_old": (*few, "limit"), "jvm": (*few, "limit")}
    cases = [Case(RUNTIMES[each], each, arms[each], 20, 30, 1) for each in node.plan.runtimes or RUNTIMES]
    # An idle node has room for two of these spikes, so its arms need no rest.
    rest_s, other_cpus = REST_S if busy else 0, busy * CPUS - LIMIT_M / 1000
    return _measure(node, cases, rounds=5, aim=aim, rest_s=rest_s, other_cpus=other_cpus)


def steep(node: Node) -> list[Row]:
    arms = {3: _AUTO_ONLY, 5: _WITHOUT_BURST}
    cases = [Case(f"{times} times the limit", "go", arms[times], 10 * times, 9, 0.3) for times in arms]
    return _measure(node, cases, rounds=6, aim=1.25, rest_s=REST_S, max_quota="700%")


def _measure(
    node: Node,
    cases: list[Case],
    rounds: int,
    aim: float | None = None,
    apart_s: float = APART_S,
    rest_s: float = 0,
    other_cpus: float = 0,
    max_quota: str = "300%",
) -> list[Row]:
    rounds = node.plan.rounds or rounds
    everything = []
    for case in cases:
        for arm in node.plan.choose(case.arms):
            pods = range(rounds if arm == "us_first" else 1)
            everything.append(
                _Series(case, arm, [serve(node, add_container(node, arm), case.runtime) for _ in pods])
            )
    node.fill(other_cpus)
    node.start_agent(rules((each.arm for each in everything), max_quota=max_quota))
    chance, busy = random.Random(0), load.meter(load.busy_s)
    began = due = time.monotonic()
    with koordinator.controlling(
        [each.services[0].container for each in everything if each.arm == "koordinator"]
    ):
        for _round in range(rounds):
            time.sleep(max(due - time.monotonic(), 0))
            began, due = time.monotonic(), time.monotonic() + apart_s
            for each in everything:
                # At any moment of the kernel's period, and of the agent's.
                time.sleep(rest_s * lends(each.arm) + chance.uniform(0, 0.1))
                each.take_turn()
    shared = {
        "seconds apart": round(max(time.monotonic() - began, apart_s)),
        "node % busy": round(100 * busy() / CPUS),
    }
    rows = []
    for each in everything:
        base = next(other for other in everything if other.case == each.case)
        made = row(each.case.name, each.arm, "p99", "ms", each.latencies, base.latencies)
        made["notes"] = {
            "median ms": round(percentile([ms for group in each.latencies for ms in group], 50), 1),
            "CPU ms a spike": round(1000 * each.cpu_s / rounds),
            "throttled periods": each.throttled,
        } | (shared if each is base else {})
        rows.append(made | ({"aim": [0, aim]} if aim and each.arm in ("us", "us_first") else {}))
    return rows
