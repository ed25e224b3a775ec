"""Keeps a pod's record in step with its cgroups: before a write, and after it."""

from __future__ import annotations

from collections.abc import Mapping

from ..node.cgroup.controller import Bandwidth
from ..policy.pods import holds_limit
from ..policy.values import share
from .record import PodRecord
from .resize import pod_bounds
from .signals import PodSignals
from .targets import Target, is_remnant


def cgroups_of(pod: PodRecord) -> list[str]:
    granted = [cgroup for grant in pod["grants"].values() for cgroup in grant["cgroups"]]
    return list(dict.fromkeys(([pod["cgroup"]] if pod["cgroup"] else []) + granted + list(pod["cgroups"])))


def drop_vanished(pod: PodRecord, vanished: set[str]) -> None:
    pod["cgroups"] = {cgroup: entry for cgroup, entry in pod["cgroups"].items() if cgroup not in vanished}
    pod["grants"] = {
        key: grant for key, grant in pod["grants"].items() if not vanished >= {*grant["cgroups"]}
    }
    pod["lent_us"] = {key: lent for key, lent in pod["lent_us"].items() if key in pod["grants"]}


def adopt_raised_quotas(pod: PodRecord, live: Mapping[str, Bandwidth]) -> None:
    """After the record was lost: an odd quota between the limit and our maximum is one that we raised."""
    extras = {}
    for container_id, grant in pod["grants"].items():
        limit, most = grant["limit_us"], share(grant["limit_us"], grant["max_quota_percent"])
        for cgroup in grant["cgroups"]:
            quota = live[cgroup].quota_us if cgroup in live and cgroup not in pod["cgroups"] else None
            if (
                quota
                and quota % 2
                and limit < quota <= most
                and not holds_limit(quota, limit, grant["period_us"])
            ):
                pod["cgroups"][cgroup] = {"base_quota": limit, "quotas": [quota]}
                extras[container_id] = quota - limit
    cgroup = pod["cgroup"] or ""
    quota = live[cgroup].quota_us if cgroup in live and cgroup not in pod["cgroups"] else None
    if extras and quota and quota % 2:
        largest = max(grant["limit_us"] for grant in pod["grants"].values())
        base = max(quota - sum(extras.values()) & ~1, largest)
        pod["cgroups"][cgroup] = {"base_quota": base, "quotas": [quota]}


def before_writing(pod: PodRecord, targets: list[Target], signals: PodSignals) -> None:
    for target in targets:
        entry, live = pod["cgroups"].setdefault(target.cgroup, {}), target.live
        if target.burst_is_ours and target.burst_us and live.burst_us is not None:
            if "bursts" not in entry:
                entry["original_burst"] = 0 if is_remnant(live.burst_us, [target.burst_us]) else live.burst_us
            kept = [
                ours
                for ours in entry.get("bursts", ())
                if live.burst_us and is_remnant(live.burst_us, [ours])
            ]
            entry["bursts"] = list(dict.fromkeys([*kept, target.burst_us]))
        if target.base_us is None or target.quota_us is None or live.quota_us is None:
            continue
        was_raised = live.quota_us in entry.get("quotas", ())
        if target.raised_by_us:
            entry["base_quota"] = target.base_us
            entry["quotas"] = list(dict.fromkeys([live.quota_us] * was_raised + [target.quota_us]))
        elif was_raised:
            # Our write can land on top of a resize that began since we read the quota.
            entry["doubtful_quota"] = target.base_us
        if target.cgroup == pod["cgroup"] and "bursts" in entry and live.burst_us:
            most = pod_bounds(pod, signals.allocation, live.period_us).most_us
            if most is not None and live.burst_us > most and not was_raised:
                entry["doubtful_quota"] = live.quota_us


def after_writing(pod: PodRecord, done: list[Target], signals: PodSignals) -> None:
    for target in done:
        entry = pod["cgroups"][target.cgroup]
        if target.burst_is_ours and target.burst_us:
            entry["bursts"] = [target.burst_us]
        else:
            entry.pop("bursts", None)
            entry.pop("original_burst", None)
        if target.raised_by_us and target.quota_us:
            entry["quotas"] = [target.quota_us]
        else:
            entry.pop("quotas", None)
            entry.pop("base_quota", None)
        is_stale = entry.get("doubtful_quota") != target.base_us
        if (
            is_stale
            or signals.disabled
            or not (pod["resizing_until"] or _is_pod_in_doubt(pod, target, signals))
        ):
            entry.pop("doubtful_quota", None)
    pod["cgroups"] = {cgroup: entry for cgroup, entry in pod["cgroups"].items() if entry}


def _is_pod_in_doubt(pod: PodRecord, target: Target, signals: PodSignals) -> bool:
    """A container that restarts for its resize can be away for long, and the verdict needs it back."""
    bounds = pod_bounds(pod, signals.allocation, target.live.period_us)
    return target.cgroup == pod["cgroup"] and not bounds.allow(target.base_us or 0, target.live.period_us)
