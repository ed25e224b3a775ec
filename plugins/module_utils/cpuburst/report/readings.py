"""Readings of the kernel's counters and the ledger, and what happened between two of them."""

from __future__ import annotations

import contextlib
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from ..lending.accounts import Account
from ..lending.ledger import read_accounts
from ..node.cgroup.controller import Counters
from ..node.observer import Observer
from ..policy.pods import Container, Pod
from .status import Report


class Reading(NamedTuple):
    at: float
    counters: Mapping[str, Counters] = {}  # By cgroup.
    pressure_us: Mapping[str, int] = {}  # By container id.
    accounts: Mapping[str, Account] = {}  # By POD_UID/CONTAINER, of all that have borrowed or were refused.


def read_counters(observer: Observer, pods: Iterable[Pod]) -> Reading:
    controller, layout, counters, pressure_us = observer.controller, observer.layout(), {}, {}
    for pod in pods:
        for cgroup in (pod.cgroup, *(level for each in pod.containers for level in each.cgroups)):
            with contextlib.suppress(OSError):
                if cgroup and (found := controller.counters(cgroup)):
                    counters[cgroup] = found
        for each in pod.containers:
            # A container lists only the cgroups that hold its quota, and one without a limit can wait too.
            own = each.cgroups[0] if each.cgroups else None
            if not (own or each.obstacle) and (home := layout.pod(pod.uid)):
                own = layout.children(home).get(each.id or "")
            if own and each.id and (total := controller.pressure_us(own)) is not None:
                pressure_us[each.id] = total
    accounts = {
        "/".join(key): each
        for key, each in read_accounts(observer.paths).items()
        if each.borrowed_s or each.refused_s
    }
    return Reading(observer.clock(), counters, pressure_us, accounts)


def _growth(levels: Sequence[str], name: str, before: Reading, after: Reading) -> list[int] | None:
    if not all(level in before.counters and level in after.counters for level in levels):
        return None
    return [
        (getattr(after.counters[level], name) or 0) - (getattr(before.counters[level], name) or 0)
        for level in levels
    ]


def sample(levels: Sequence[str], before: Reading, after: Reading) -> Report | None:
    """Under crun a container has two levels. They throttle the same work, so the larger count stands."""
    counts = {}
    for name in ("periods", "throttled_periods", "throttled_us", "usage_us"):
        if not (growth := _growth(levels, name, before, after)):
            return None
        counts[name] = max(growth)
    used_us = counts.pop("usage_us")
    return counts | {"used_millicores": round(used_us / (after.at - before.at) / 1000)}


def waited_us(pod: Pod, container: Container, before: Reading, after: Reading) -> int | None:
    """The least that a container can have waited for CPUs that others were using.

    Pressure counts throttling too, but as a mean over the CPUs that the container ran on, while throttled
    time is their sum. Nothing tells how many those were, so we take off the whole sum, of every level that
    can stop it. Throttling then never shows as waiting, though much of it can hide some.
    """
    levels = [*filter(None, [pod.cgroup]), *container.cgroups]
    throttled_us = _growth(levels, "throttled_us", before, after)
    old, new = (reading.pressure_us.get(container.id or "") for reading in (before, after))
    if old is None or new is None or throttled_us is None:
        return None
    return max(new - old - sum(throttled_us), 0)


def refused_s(pod: Pod, name: str, before: Reading, after: Reading) -> Counter[str]:
    """For how long a container was refused a loan, by reason."""
    old, new = (reading.accounts.get(f"{pod.uid}/{name}", Account("")) for reading in (before, after))
    return Counter(new.refused_s) - Counter(old.refused_s)


def borrowers(before: Reading, after: Reading) -> list[Report]:
    """The pods that used CPU on loan, those that used most first."""
    millicores: dict[tuple[str, str], float] = {}
    for key, account in after.accounts.items():
        borrowed_s = account.borrowed_s - before.accounts.get(key, Account("")).borrowed_s
        pod = account.namespace, account.pod
        millicores[pod] = millicores.get(pod, 0) + 1000 * borrowed_s / (after.at - before.at)
    return [
        {"namespace": namespace, "pod": name, "borrowed_millicores": round(borrowed)}
        for (namespace, name), borrowed in sorted(millicores.items(), key=lambda each: -each[1])
        if round(borrowed) > 0
    ]
