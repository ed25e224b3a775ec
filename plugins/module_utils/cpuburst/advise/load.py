"""What the node lent while we sampled, and whether it was too busy to."""

from __future__ import annotations

import os
from collections import Counter, deque
from collections.abc import Collection

from ..lending.ledger import read_accounts
from ..node.host.cpu import CpuTimes, read_cpu_times
from ..policy.schema import Policy
from ..util.paths import NodePaths
from .verdict import Loans

# The loans that a node can be too busy for, mildest first.
TOO_BUSY_FOR = (None, "sustained", "all")


class LoanWatch:
    """Follows the agent's accounts. They count from long before we began, so only their growth is ours."""

    def __init__(self, paths: NodePaths) -> None:
        self._paths = paths
        self._last = dict(read_accounts(paths))
        self._loans: dict[tuple[str, str], Loans] = {}
        self.borrowed_s = 0.0
        self.node_refusal: str | None = None
        self.lends_only_spikes = False

    def of(self, pod_uid: str, container_name: str) -> Loans:
        loans = self._loans.get((pod_uid, container_name), Loans())
        return loans._replace(node_refusal=self.node_refusal, only_spikes=self.lends_only_spikes)

    def restart(self, pod_uid: str, container_name: str) -> None:
        self._loans.pop((pod_uid, container_name), None)

    def read(self, watched_pods: Collection[str]) -> None:
        accounts = read_accounts(self._paths)
        for key in [key for key in self._last if key not in accounts and key[0] not in watched_pods]:
            del self._last[key]
            self.restart(*key)
        for key, account in accounts.items():
            last, loans = self._last.get(key), self._loans.get(key, Loans())
            refused = Counter(account.refused_s) - Counter(last.refused_s if last else {})
            borrowed = max(account.borrowed_s - (last.borrowed_s if last else 0), 0)
            self._last[key] = account
            self.borrowed_s += borrowed
            self._loans[key] = Loans(
                largest_cpus=max(loans.largest_cpus, account.loan_cpus),
                borrowed_s=loans.borrowed_s + borrowed,
                refused_s=refused + Counter(loans.refused_s),
            )


class LoadWatch:
    """The node's use over the last `window_s`. As the agent does, it leaves out what was borrowed."""

    def __init__(self, paths: NodePaths, window_s: float, now: float) -> None:
        self._paths = paths
        self._window_s = window_s
        self._first = self._last = first = read_cpu_times(paths)
        self._recent: deque[tuple[float, CpuTimes, float]] = deque([(now, first, 0)] if first else [])
        self.cpus = first.cpus if first else os.cpu_count() or 1
        self._own_percent = 0.0
        self.is_whole_window = False

    def read(self, borrowed_s: float, now: float) -> None:
        if not (times := read_cpu_times(self._paths)):
            return
        self._last = times
        self._recent.append((now, times, borrowed_s))
        while len(self._recent) > 2 and now - self._recent[1][0] >= self._window_s:
            self._recent.popleft()
            self.is_whole_window = True
        since, earlier, borrowed_before_s = self._recent[0]
        if now > since:
            borrowed_cpus = (borrowed_s - borrowed_before_s) / (now - since)
            self._own_percent = 100 * (times.busy_cpus_since(earlier) - borrowed_cpus) / self.cpus

    @property
    def ticks(self) -> Counter[str]:
        """Since we began."""
        first, last = self._first, self._last
        return (
            Counter(busy=last.busy - first.busy, total=last.total - first.total)
            if first and last
            else Counter()
        )

    def too_busy_for(self, policy: Policy) -> str | None:
        if self._own_percent > min(policy.node_threshold_percent or 100, policy.node_ceiling_percent):
            return "all"
        return "sustained" if self._own_percent > policy.sustained_ceiling_percent else None
