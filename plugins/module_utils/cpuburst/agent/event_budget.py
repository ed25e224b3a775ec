"""Which Event may be posted next. Pure, and also the format of the file that outlasts an agent.

The node and each pod have an allowance, which refills by one Event at a time. It is kept as the moment at
which it was empty, on the monotonic clock. An attempt spends it, whatever the API server answers.
"""

# No postponed annotations here, as the format reads the fields' types, also on Python 3.9.
import math
import zlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Optional

from ..report.pod_events import REASONS, WITHDRAWN, Notice


class Allowance(NamedTuple):
    most: int
    refill_s: float

    def spent(self, empty_at: float, now: float) -> float:
        return max(empty_at, now - self.most * self.refill_s) + self.refill_s

    def has_one(self, empty_at: float, now: float) -> bool:
        return now - empty_at >= self.refill_s


NODE, POD = Allowance(15, 60), Allowance(5, 600)
EVENTS_AT_ONCE = 3
# By default, the API server keeps an Event for an hour.
REPEAT_AFTER_S = 3000


@dataclass(frozen=True)
class Said:
    gist: int
    at: float


@dataclass(frozen=True)
class PodBudget:
    empty_at: float = -math.inf
    said: Mapping[str, Said] = field(default_factory=dict)  # By topic.


@dataclass(frozen=True)
class Budget:
    empty_at: float
    pods: Mapping[str, PodBudget] = field(default_factory=dict)  # By UID.
    turns: Mapping[str, float] = field(default_factory=dict)  # When each namespace last had one.
    # The API server has refused so many times in a row, and is left alone until then.
    refusals: int = 0
    quiet_until: float = 0

    def is_open(self, now: float) -> bool:
        return now >= self.quiet_until and NODE.has_one(self.empty_at, now)


def first_budget(now: float) -> Budget:
    """Nearly empty, as every node of a rollout begins with this one."""
    return Budget(now - EVENTS_AT_ONCE * NODE.refill_s)


def next_notice(budget: Budget, notices: Iterable[Notice], now: float) -> Optional[Notice]:
    """Namespaces take turns, so that none can crowd out another. News comes before what was said once."""

    def said(notice: Notice) -> Optional[Said]:
        return budget.pods.get(notice.uid, PodBudget()).said.get(notice.topic)

    def is_due(notice: Notice) -> bool:
        if not POD.has_one(budget.pods.get(notice.uid, PodBudget()).empty_at, now):
            return False
        if (last := said(notice)) is None:
            return notice.reason != WITHDRAWN
        return last.gist != _gist(notice) or (notice.is_lasting and now - last.at >= REPEAT_AFTER_S)

    def order(notice: Notice) -> tuple[float, float, int]:
        last = said(notice)
        turn = budget.turns.get(notice.namespace, -math.inf)
        return turn, last.at if last else -math.inf, REASONS.index(notice.reason)

    return min(filter(is_due, notices), key=order, default=None) if budget.is_open(now) else None


def after_attempt(budget: Budget, notice: Notice, now: float) -> Budget:
    pod = budget.pods.get(notice.uid, PodBudget())
    return replace(
        budget,
        empty_at=NODE.spent(budget.empty_at, now),
        pods={**budget.pods, notice.uid: replace(pod, empty_at=POD.spent(pod.empty_at, now))},
        turns={**budget.turns, notice.namespace: now},
    )


def after_success(budget: Budget, notice: Notice, now: float) -> Budget:
    pod = budget.pods[notice.uid]
    pod = replace(pod, said={**pod.said, notice.topic: Said(_gist(notice), now)})
    return replace(budget, pods={**budget.pods, notice.uid: pod}, refusals=0)


def after_refusal(budget: Budget, retry_after_s: float, chance: float, now: float) -> Budget:
    """`chance` is from 0 to 1, and keeps the nodes from coming back together."""
    least_s = max(retry_after_s, NODE.refill_s * 2 ** min(budget.refusals, 3))
    return replace(budget, refusals=budget.refusals + 1, quiet_until=now + least_s * (1 + chance))


def only_of(budget: Budget, namespaces: Mapping[str, str], now: float) -> Budget:
    """`namespaces` has the running pods. Others may come back, and stay until their allowance is full."""
    full_s = POD.most * POD.refill_s
    return replace(
        budget,
        pods={
            uid: pod for uid, pod in budget.pods.items() if uid in namespaces or now - pod.empty_at < full_s
        },
        turns={
            name: at for name, at in budget.turns.items() if name in namespaces.values() or now - at < full_s
        },
    )


def _gist(notice: Notice) -> int:
    return zlib.crc32(notice.gist.encode(errors="replace"))
