"""The node's state in Prometheus's text format, for node_exporter's textfile collector."""

from __future__ import annotations

import os
import time
from collections import Counter

from .. import VERSION
from ..lending.ledger import read_ledger
from ..node.runtime.nri import NRI_MISSING
from ..policy.decide import REASONS
from ..reconcile.reconciler import Reconciler
from ..util.errors import CpuburstError
from ..util.files import write_atomically
from .exposition import Family, exposition, one
from .loan_metrics import loan_families
from .pod_metrics import pod_families
from .status import Report, empty_report, policy_summary, report_and_pods

# Twice kubelet's default limit on pods. It bounds the series of namespaces and containers too.
MAX_PODS = 220

# The role installs it only where the agent is to run.
_AGENT_UNIT = "/etc/systemd/system/cpuburst-agent.service"
_MODES = ("enforce", "report", "disabled")


def export_metrics(reconciler: Reconciler, succeeded: bool) -> None:
    """After a pass, however that went: it is the failed ones that someone must hear of."""
    observer, paths = reconciler.observer, reconciler.observer.paths
    if succeeded:
        with open(paths.last_success, "wb"):
            os.utime(paths.last_success)
    try:
        report, pods = report_and_pods(reconciler)
    except CpuburstError:
        report, pods = empty_report(observer, "unknown") | {"policy": _policy_alone(reconciler)}, []
    families = [
        *_node_families(
            report,
            mode="disabled" if paths.is_disabled() else report["mode"],
            has_agent=os.path.exists(paths.at(_AGENT_UNIT)),
            now=time.time(),
            last_success=os.path.getmtime(paths.last_success) if os.path.exists(paths.last_success) else 0,
        ),
        *pod_families(observer, report, pods, MAX_PODS),
        *loan_families(read_ledger(paths), observer.clock(), MAX_PODS),
    ]
    write_atomically(paths.metrics, exposition(families).encode(errors="replace"), 0o644)


def _policy_alone(reconciler: Reconciler) -> Report | None:
    try:
        return policy_summary(reconciler.policies.load())
    except CpuburstError:
        return None


def _node_families(
    report: Report, mode: str, has_agent: bool, now: float, last_success: float
) -> list[Family]:
    policy, agent, containers = report["policy"], report["agent"], report["containers"]
    reasons = Counter(row["reason"] for row in containers)
    is_known = report["state"] != "unknown"
    return [
        ("build_info", "The release of the helper.", [({"version": VERSION}, 1)]),
        ("last_run_timestamp_seconds", "When the last pass ended.", one(round(now))),
        (
            "last_success_timestamp_seconds",
            "When a pass last succeeded; 0 if none has.",
            one(round(last_success)),
        ),
        ("mode", "1 for the mode that the node is in.", [({"mode": m}, m == mode) for m in _MODES]),
        ("policy_valid", "0 if the policy file is broken or missing.", one(bool(policy and policy["valid"]))),
        ("policy_info", "The policy in force.", [({"hash": policy["hash"]}, 1)] if policy else []),
        ("agent_expected", "Whether the agent is installed, and so should run.", one(has_agent)),
        ("agent_running", "Whether the agent runs.", one(agent["running"])),
        (
            "nri_expected",
            "Whether the agent runs and the runtime has NRI for it to use.",
            one(agent.get("nri") in ("connected", *NRI_MISSING)),
        ),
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
        (
            "findings",
            "Warnings and failures by code.",
            [({"code": code}, n) for code, n in Counter(each["code"] for each in report["findings"]).items()],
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
        ("lending_disabled", "1 while the brake on lending is on.", one(report["lending_disabled"])),
    ]
