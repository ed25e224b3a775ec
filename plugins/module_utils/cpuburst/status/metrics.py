"""The node's state in Prometheus's text format, for node_exporter's textfile collector."""

from __future__ import annotations

import os
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping

from ..base.errors import CpuburstError
from ..base.files import write_atomically
from ..engine.reconciler import Reconciler
from ..policy.decide import REASONS
from .report import Report, empty_report, node_report, policy_summary

# Twice kubelet's default limit on pods; each costs three series.
MAX_PODS = 220

_MODES = ("enforce", "report", "disabled")

_Samples = Iterable[tuple[Mapping[str, str], "float | None"]]


def export_metrics(reconciler: Reconciler, succeeded: bool) -> None:
    """After a pass, however that went: it is the failed ones that someone must hear of."""
    paths = reconciler.observer.paths
    if succeeded:
        with open(paths.last_success, "wb"):
            os.utime(paths.last_success)
    try:
        report = node_report(reconciler)
    except CpuburstError:
        report = empty_report(reconciler.observer, "unknown") | {"policy": _policy_alone(reconciler)}
    text = format_metrics(
        report,
        mode="disabled" if paths.is_disabled() else report["mode"],
        now=time.time(),
        last_success=os.path.getmtime(paths.last_success) if os.path.exists(paths.last_success) else 0,
    )
    write_atomically(paths.metrics, text.encode(errors="replace"), 0o644)


def _policy_alone(reconciler: Reconciler) -> Report | None:
    try:
        return policy_summary(reconciler.policies.load())
    except CpuburstError:
        return None


def format_metrics(report: Report, mode: str, now: float, last_success: float) -> str:
    policy, agent, containers = report["policy"], report["agent"], report["containers"]
    reasons = Counter(row["reason"] for row in containers)
    is_known = report["state"] != "unknown"
    # The oldest first, so that a pod's series do not come and go with others.
    pods = sorted(report["pods"], key=lambda pod: -(pod["periods"] or 0))[:MAX_PODS]

    def one(value: float | None) -> _Samples:
        return [({}, value)]

    def per_pod(key: str, unit: float = 1) -> _Samples:
        # A pod that is replaced under the same name must not give two series that look alike.
        found = {(pod["namespace"], pod["pod"]): pod[key] for pod in pods}
        return [
            ({"pod_namespace": namespace, "pod_name": name}, None if value is None else value / unit)
            for (namespace, name), value in sorted(found.items())
        ]

    families: list[tuple[str, str, _Samples]] = [
        ("last_run_timestamp_seconds", "When the last pass ended.", one(round(now))),
        (
            "last_success_timestamp_seconds",
            "When a pass last succeeded; 0 if none has.",
            one(round(last_success)),
        ),
        ("mode", "1 for the mode that the node is in.", [({"mode": m}, m == mode) for m in _MODES]),
        ("policy_valid", "0 if the policy file is broken or missing.", one(bool(policy and policy["valid"]))),
        ("policy_info", "The policy in force.", [({"hash": policy["hash"]}, 1)] if policy else []),
        ("agent_running", "Whether the agent runs.", one(agent["running"])),
        (
            "nri_connected",
            "Whether the agent is synchronised with NRI.",
            one(agent.get("nri") == "connected"),
        ),
        (
            "nri_registration_pending",
            "1 while our registration with NRI holds up the node's containers.",
            one(agent.get("nri") == "pending"),
        ),
        (
            "containers",
            "Running containers by outcome.",
            [({"reason": r}, reasons[r]) for r in REASONS if is_known],
        ),
        (
            "write_failures",
            "Cgroups whose last write failed.",
            one(len(report["failures"]) if is_known else None),
        ),
        ("repairs_total", "Burst values that the agent has put back.", one(agent.get("repairs"))),
        (
            "contested_pods",
            "Pods whose burst something else keeps rewriting.",
            one(len(agent.get("contested", ()))),
        ),
        (
            "raised_quotas",
            "Containers whose quota is raised.",
            one(sum(row["quota_raised"] for row in containers) if is_known else None),
        ),
        (
            "pods_omitted",
            "Managed pods that have no series of their own.",
            one(len(report["pods"]) - len(pods)),
        ),
        ("pod_periods_total", "Periods in which a managed pod's cgroup ran.", per_pod("periods")),
        ("pod_throttled_periods_total", "Periods in which it was throttled.", per_pod("throttled_periods")),
        ("pod_throttled_seconds_total", "Time for which it was throttled.", per_pod("throttled_us", 1e6)),
    ]
    return "".join(line + "\n" for family in families for line in _family(*family))


def _family(short_name: str, description: str, samples: _Samples) -> Iterator[str]:
    name = "cpuburst_" + short_name
    yield f"# HELP {name} {description}"
    yield f"# TYPE {name} {'counter' if name.endswith('_total') else 'gauge'}"
    for labels, value in samples:
        if value is not None:
            pairs = ",".join(f'{key}="{_escaped(text)}"' for key, text in labels.items())
            yield f"{name}{pairs and '{' + pairs + '}'} {float(value):.15g}"


def _escaped(label_value: str) -> str:
    return label_value.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")
