"""What happens when. A pure function of the seed and the duration."""

from __future__ import annotations

import itertools
import random
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from soak import policies
from soak.shapes import SHAPES

POD_WORK = ("create", "delete", "resize-up", "resize-down", "resize-crosswise")
ENDS_THE_AGENT = ("kill-agent", "freeze-agent")
RESTARTS = ("restart-containerd", "restart-kubelet")
FAULTS = (*ENDS_THE_AGENT, "policy", *RESTARTS, "reload", "shrink", "fill-run")
FAULTS_OF_ANY_NODE = (*RESTARTS, "reload", "fill-run")

# These stay to the end, under the names of their shapes. Visitors come and go.
RESIDENTS = ("pair", "busy", "excluded", "unlimited", "legacy")
MOST_VISITORS = 3
LONGEST_ROUND_S = 120
EACH_FAULT_EVERY_S = 60
POD_WORK_EVERY_S = 3


class Step(NamedTuple):
    at: float  # Seconds into its round.
    kind: str
    subject: str = ""  # A pod or a policy.
    millicores: Mapping[str, int] = {}
    seconds: int = 0  # How long a fault lasts.

    def __str__(self) -> str:
        limits = [f"{name}={milli}m" for name, milli in self.millicores.items()]
        return " ".join(
            filter(None, [self.kind, self.subject, *limits, f"{self.seconds} s" if self.seconds else ""])
        )


class Round(NamedTuple):
    """A checkpoint follows each."""

    steps: list[Step]
    spares_the_agent: bool


class Schedule(NamedTuple):
    residents: list[Step]
    rounds: list[Round]


def shape_of(pod: str) -> str:
    return pod.partition("-")[0]


def make_schedule(seed: int, seconds: int) -> Schedule:
    """The last third of the rounds spares the agent, so that one process shows what its memory does."""
    chance = random.Random(seed)
    pods = _Pods(chance)
    residents = [pods.create(0, name) for name in RESIDENTS]
    count = -(-seconds // LONGEST_ROUND_S)
    length = seconds / count
    policy, rounds = policies.FIRST, []
    for number in range(count):
        spares = number >= count - count // 3
        steps = [pods.work(at) for at in _times(chance, length, int(length // POD_WORK_EVERY_S))]
        for kind in (kind for kind in FAULTS if not (spares and kind in ENDS_THE_AGENT)):
            # Early enough for pod work to follow.
            for at in _times(chance, length * 0.75, max(1, int(length // EACH_FAULT_EVERY_S))):
                if kind == "policy":
                    choices = policies.LAST if number == count - 1 else policies.POLICIES
                    policy = chance.choice([name for name in choices if name != policy])
                steps.append(Step(at, kind, policy * (kind == "policy"), seconds=_duration(chance, kind)))
        rounds.append(Round(sorted(steps, key=lambda step: step.at), spares))
    return Schedule(residents, rounds)


def _times(chance: random.Random, length: float, count: int) -> list[float]:
    return [round((slot + chance.random()) * length / count, 1) for slot in range(count)]


def _duration(chance: random.Random, kind: str) -> int:
    # A freeze always outlasts NRI's 2 s, and sometimes the watchdog's 15 s.
    return chance.choice({"freeze-agent": (4, 8, 18), "fill-run": (5, 8, 12)}.get(kind, (0,)))


class _Pods:
    """Tracks limits, so that each step is possible when its turn comes."""

    def __init__(self, chance: random.Random) -> None:
        self._chance = chance
        self._limits: dict[str, dict[str, int]] = {}
        self._numbers = itertools.count(1)
        self._kinds = self._shuffled_forever()

    def create(self, at: float, name: str) -> Step:
        shape = SHAPES[shape_of(name)]
        limits = self._chance.sample(shape.millicores, len(shape.containers)) if shape.millicores else []
        self._limits[name] = dict(zip(shape.containers, limits))
        return Step(at, "create", name, self._limits[name])

    def work(self, at: float) -> Step:
        return next(step for kind in self._kinds if (step := self._if_possible(at, kind)))

    def _shuffled_forever(self) -> Iterator[str]:
        yield "create"
        while True:
            yield from self._chance.sample(POD_WORK, len(POD_WORK))

    def _if_possible(self, at: float, kind: str) -> Step | None:
        visitors = [name for name in self._limits if name not in RESIDENTS]
        if kind == "create":
            shape = self._chance.choice([name for name in SHAPES if name != "legacy"])
            return (
                self.create(at, f"{shape}-{next(self._numbers)}") if len(visitors) < MOST_VISITORS else None
            )
        if kind == "delete":
            if len(visitors) < 2:
                return None
            del self._limits[visitors[0]]
            return Step(at, kind, visitors[0])
        options = {name: found for name in self._limits if (found := self._resizes(name, kind))}
        if not options:
            return None
        name = self._chance.choice(list(options))
        self._limits[name] = self._chance.choice(options[name])
        return Step(at, kind, name, self._limits[name])

    def _resizes(self, name: str, kind: str) -> list[dict[str, int]]:
        """A pair's limits always differ, so that it can always be resized crosswise."""
        now = self._limits[name]
        wanted = {"resize-up": {True}, "resize-down": {False}, "resize-crosswise": {True, False}}[kind]
        return [
            dict(zip(now, limits))
            for limits in itertools.permutations(SHAPES[shape_of(name)].millicores, len(now))
            if name != "legacy"
            and {new > old for new, old in zip(limits, now.values()) if new != old} == wanted
        ]
