"""The node as `plan`, `apply` and `status` show it. Writes nothing."""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
from typing import Any

from .. import VERSION
from ..lending.accounts import Account, boost_ends_at
from ..lending.borrowers import most_cpus
from ..lending.ledger import read_accounts
from ..lending.model import Terms
from ..node.cgroup.controller import Counters, CpuController
from ..node.host.cpu import read_cpu_times
from ..node.observer import Observer
from ..policy.decide import Decision
from ..policy.pods import Pod, PodFilter
from ..policy.schema import PolicyInForce
from ..policy.values import MAX_CPUS
from ..reconcile import wording
from ..reconcile.findings import Finding
from ..reconcile.inputs import ask_runtime
from ..reconcile.model import Phase, PodState
from ..reconcile.observation import Bandwidth
from ..reconcile.reconciler import Reconciler
from ..reconcile.targets import Target
from ..util.errors import CpuburstError
from ..util.files import read_bytes
from ..util.units import DEFAULT_PERIOD_US

Report = dict[str, Any]


def other_release(version: str | None) -> str | None:
    """What to say of a node whose helper is not this one, and whose answers we therefore do not read."""
    if version == VERSION:
        return None
    return f"the node has release {version or '0.2.0 or older'}, and the collection is {VERSION}; run site"


def decision_row(pod: Pod, decision: Decision) -> Report:
    container = decision.container
    return {
        "namespace": pod.namespace,
        "pod": pod.name,
        "container": container.name,
        "qos": pod.qos,
        "rule": decision.rule,
        "annotation": decision.annotation,
        "reason": decision.reason,
        "limit_us": container.limit_us,
        "period_us": container.period_us,
        "wanted_burst_us": decision.burst_us,
        **_lending_terms(decision),
        "clamped": decision.clamped,
        "annotation_error": decision.annotation_error,
    }


def _lending_terms(decision: Decision) -> Report:
    """A key that has no effect on this container is None."""
    scales, boosts = decision.max_quota_us, decision.startup_quota_us
    return {
        "max_quota_us": scales,
        "lend_by": decision.lending.lend_by if scales else None,
        "quota_budget_seconds": decision.lending.budget_s if scales else None,
        "startup_quota_us": boosts,
        "startup_time_seconds": decision.lending.startup_s if boosts else None,
        "priority": decision.lending.priority if scales or boosts else None,
    }


def policy_summary(in_force: PolicyInForce) -> Report:
    canonical = json.dumps(json.loads(in_force.data), sort_keys=True).encode()
    return {
        "path": in_force.path,
        "valid": in_force.error is None,
        "error": in_force.error,
        "hash": hashlib.sha256(canonical).hexdigest()[:12],
        "warnings": list(in_force.policy.warnings),
    }


def finding_row(finding: Finding) -> Report:
    return {"code": finding.code, "message": wording.sentence(finding), "pod_uid": finding.pod_uid or None}


def node_report(reconciler: Reconciler, failures: list[Finding] | None = None) -> Report:
    """`failures` are those of a pass that has just run; by default, those in the record."""
    return report_and_pods(reconciler, failures)[0]


def report_and_pods(
    reconciler: Reconciler, failures: list[Finding] | None = None
) -> tuple[Report, list[Pod]]:
    observer, pods = reconciler.observer, list[Pod]()
    try:
        report, findings, pods = _survey(reconciler)
    except CpuburstError as error:
        if not observer.paths.is_disabled():
            raise
        # That the node is switched off is worth knowing even with no runtime or no policy.
        report, findings = empty_report(observer, "disabled"), [Finding("node_unreadable", (str(error),))]
    if failures is not None:
        findings = [finding for finding in findings if not finding.is_failure] + failures
    # Whoever failed to save there could not leave word of that either.
    if _is_full(observer.paths.run_dir):
        cause = f"{observer.paths.run_dir} is full, so no container gains burst or a loan"
        findings.append(Finding("record_unsaved", (cause,)))
    if report["agent"].get("nri") == "pending":
        findings.append(Finding("nri_pending"))
    elif report["agent"].get("nri") == "deferred":
        findings.append(Finding("nri_deferred", (report["agent"]["nri_detail"],)))
    report |= {
        "warnings": wording.warnings(findings),
        "failures": wording.failures(findings),
        "findings": list(map(finding_row, findings)),
    }
    return report, pods


def filtered(report: Report, only: PodFilter) -> Report:
    """Warnings and failures stay whole, as what is wrong with the node can affect any pod."""
    return report | {
        key: [row for row in report[key] if only.admits(row["namespace"], row["pod"])]
        for key in ("containers", "pods")
    }


def _is_full(folder: str) -> bool:
    if not os.path.isdir(folder):
        return False
    disk = os.statvfs(folder)
    # A total of 0 stands for no limit.
    return bool((disk.f_blocks and not disk.f_bfree) or (disk.f_files and not disk.f_ffree))


def empty_report(observer: Observer, state: str) -> Report:
    return {
        "state": state,
        "version": VERSION,
        "mode": observer.settings.mode,
        "lending_disabled": observer.paths.is_lending_disabled(),
        "policy": None,
        "agent": agent_status(observer),
        "containers": [],
        "pods": [],
        "warnings": [],
        "failures": [],
        "findings": [],
    }


def _survey(reconciler: Reconciler) -> tuple[Report, list[Finding], list[Pod]]:
    observer, state = reconciler.observer, reconciler.record.load()
    listed = ask_runtime(reconciler, state)
    plan = reconciler.preview(state, listed)
    targets = {target.cgroup: target for target in plan.targets}
    disabled = observer.paths.is_disabled()
    report = empty_report(
        observer, "disabled" if disabled else "waiting" if listed.pod_uids is None else "active"
    )
    report["policy"] = policy_summary(listed.policy)
    findings, accounts = listed.findings + plan.findings, read_accounts(observer.paths)
    cpus = times.cpus if (times := read_cpu_times(observer.paths)) else MAX_CPUS
    for pod, decisions in sorted(listed.decisions, key=lambda item: (item[0].namespace, item[0].name)):
        known = plan.state.pods.get(pod.uid)
        for each in decisions:
            account = accounts.get((pod.uid, each.container.name))
            row = _container_row(observer.controller, pod, each, known, targets, disabled)
            report["containers"].append(row | {"lending": lending_row(each, account, cpus, observer.clock())})
            if account and account.top_ups_fail:
                findings.append(Finding("top_ups_fail", (pod.full_name, each.container.name), pod.uid))
        if pod.cgroup in targets:
            names = {"namespace": pod.namespace, "pod": pod.name, "pod_uid": pod.uid}
            report["pods"].append(names | _cgroup_columns(observer.controller, [pod.cgroup], targets))
    may_lend = not (disabled or report["lending_disabled"] or observer.settings.only_reports)
    if listed.policy.policy.scales and may_lend and not report["agent"]["running"]:
        findings.append(Finding("scaling_needs_agent"))
    if disabled and state.lost:
        findings.append(Finding("undo_unconfirmed"))
    return report, findings, [pod for pod, _decisions in listed.decisions]


def _container_row(
    controller: CpuController,
    pod: Pod,
    decision: Decision,
    known: PodState | None,
    targets: dict[str, Target],
    disabled: bool,
) -> Report:
    row = decision_row(pod, decision) | {
        "pod_uid": pod.uid,
        "container_id": decision.container.id,
        "resizing": bool(known and known.phase is not Phase.STEADY),
    }
    row |= _cgroup_columns(controller, list(decision.container.cgroups), targets)
    if not decision.granted:
        row["wanted_burst_us"] = decision.burst_us
    elif disabled:
        row |= {"reason": "disabled", **dict.fromkeys(_lending_terms(decision))}
    elif row["actual_burst_us"] is None and row["quota_us"] and not decision.max_quota_us:
        row["reason"] = "no_kernel_burst"
    elif decision.burst.is_zero:
        row["wanted_burst_us"] = 0
    return row


def _cgroup_columns(controller: CpuController, levels: list[str], targets: dict[str, Target]) -> Report:
    planned = [targets[level] for level in levels if level in targets]
    target = next((target for target in planned if target.differs), planned[0] if planned else None)
    live: Bandwidth | None = target.live if target else None
    counters: Counters | None = None
    if levels:
        with contextlib.suppress(OSError):
            live = live or controller.bandwidth(levels[0])
            counters = controller.counters(levels[-1])
    is_ours = bool(target and (target.burst_is_ours or target.burst_us != target.live.burst_us))
    return {
        "cgroup": f"{controller.mount}/{levels[0]}" if levels else None,
        "quota_us": live and live.quota_us,
        "wanted_burst_us": target.burst_us if target and target.burst_is_ours else None,
        "actual_burst_us": live and live.burst_us,
        "planned_burst_us": target.burst_us if target and target.burst_us != target.live.burst_us else None,
        "in_sync": not (target and target.differs),
        "quota_raised": bool(target and target.raised_by_us),
        "foreign_burst": bool(live and live.burst_us and not is_ours),
        "periods": counters and counters.periods,
        "throttled_periods": counters and counters.throttled_periods,
        "throttled_us": counters and counters.throttled_us,
        "bursts": counters and counters.bursts,
    }


def agent_status(observer: Observer) -> Report:
    if not observer.agent_is_running():
        return {"running": False}
    try:
        return {"running": True, **json.loads(read_bytes(observer.paths.agent_status) or b"")}
    except (ValueError, TypeError):
        return {"running": True}


def lending_row(decision: Decision, account: Account | None, cpus: int, now: float) -> dict[str, Any] | None:
    """None for a container that the policy lends nothing."""
    if not (decision.max_quota_us or decision.startup_quota_us):
        return None
    account, container, lending = account or Account(""), decision.container, decision.lending
    limit = (container.limit_us or 0) / (container.period_us or DEFAULT_PERIOD_US)
    terms = Terms(limit, most_cpus(limit, lending.max_quota_percent, cpus), lending.budget_s)
    budget = terms.budget
    starting = now < boost_ends_at(account, lending.startup_quota_percent, lending.startup_s)
    return {
        "lend_by": "top-up" if starting else account.lend_by or lending.lend_by,
        "priority": lending.priority,
        "starting": starting,
        "loan_cpus": round(account.loan_cpus, 3),
        "borrowing_cpus": round(account.borrowing_cpus, 3),
        "sustained": account.sustained and not starting,
        "savings_cpu_seconds": round(max(terms.savings - account.drawn_s, 0), 3),
        "borrowed_cpu_seconds": round(account.borrowed_s, 3),
        "budget_cpu_seconds": round(budget, 3) if lending.budget_s else None,
        "budget_left_cpu_seconds": round(max(budget - account.spent_s, 0), 3) if lending.budget_s else None,
        "refused": account.refused,
        "refused_seconds": round(sum(account.refused_s.values()), 3),
    }
