"""The node as `plan`, `apply` and `status` show it. Writes nothing."""

from __future__ import annotations

import contextlib
import hashlib
import json
from typing import Any

from ..base.errors import CpuburstError
from ..base.files import read_bytes
from ..node.cgroup.controller import Bandwidth, Counters
from ..node.policy_store import PolicyInForce
from ..policy.decide import Decision
from ..policy.pods import Pod
from ..reconcile.findings import find_warnings
from ..reconcile.node import Node
from ..reconcile.passes import enter, look
from ..reconcile.record import PodRecord
from ..reconcile.signals import is_disabled
from ..reconcile.targets import Target

Report = dict[str, Any]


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
        "max_quota_us": decision.max_quota_us,
        "clamped": decision.clamped,
        "annotation_error": decision.annotation_error,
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


def node_report(node: Node) -> Report:
    if not is_disabled(node.paths):
        return _node_report(node)
    try:
        return _node_report(node)
    except CpuburstError as error:
        # That the node is switched off is worth knowing even with no runtime or no policy.
        return empty_report(node, "disabled") | {"warnings": [str(error)], "agent": agent_status(node)}


def empty_report(node: Node, state: str) -> Report:
    return {
        "state": state,
        "mode": node.settings.mode,
        "policy": None,
        "agent": None,
        "containers": [],
        "pods": [],
        "warnings": [],
        "failures": [],
    }


def _node_report(node: Node) -> Report:
    node.policies.load()
    record = node.records.peek()
    observation = look(node, record)
    failures = [
        f"{pod['name']}: {cgroup}: {cause}"
        for pod in record["pods"].values()
        for cgroup, cause in pod["failures"].items()
    ]
    result = enter(node, record, observation)
    signals = node.board.read()._replace(disabled=is_disabled(node.paths))
    targets = {
        target.cgroup: target
        for uid, pod in record["pods"].items()
        for target in node.writer.plan(pod, signals.of(uid))
    }
    report = empty_report(node, result.state)
    for pod, decisions in sorted(result.decisions, key=lambda item: (item[0].namespace, item[0].name)):
        entry = record["pods"].get(pod.uid)
        report["containers"] += [
            _container_row(node, pod, d, entry, targets, signals.disabled) for d in decisions
        ]
        if pod.cgroup in targets:
            names = {"namespace": pod.namespace, "pod": pod.name, "pod_uid": pod.uid}
            report["pods"].append(names | _cgroup_columns(node, [pod.cgroup], targets))
    agent = agent_status(node)
    warnings = list(find_warnings(node, result.policy, result.decisions, record, observation).values())
    if result.policy and result.policy.policy.scales and not (agent["running"] or node.only_reports):
        warnings.append("the policy asks for quota scaling, which needs the agent, and that is not running")
    if agent.get("nri") == "pending":
        warnings.append(
            "our NRI registration is pending, and until a container has stopped, none on this node"
            " can start, stop or be resized; see the runbook"
        )
    elif agent.get("nri") == "deferred":
        warnings.append(f"the agent stays off NRI, and the path unit serves: {agent['nri_detail']}")
    return report | {
        "policy": result.policy and policy_summary(result.policy),
        "agent": agent,
        "warnings": warnings,
        "failures": failures,
    }


def _container_row(
    node: Node,
    pod: Pod,
    decision: Decision,
    entry: PodRecord | None,
    targets: dict[str, Target],
    disabled: bool,
) -> Report:
    row = decision_row(pod, decision) | {
        "pod_uid": pod.uid,
        "container_id": decision.container.id,
        "resizing": bool(entry and entry["resizing_until"]),
    }
    row |= _cgroup_columns(node, list(decision.container.cgroups), targets)
    if not decision.granted:
        row["wanted_burst_us"] = decision.burst_us
    elif disabled:
        row |= {"reason": "disabled", "max_quota_us": None}
    elif row["actual_burst_us"] is None and row["quota_us"] and not decision.max_quota_us:
        row["reason"] = "no_kernel_burst"
    elif decision.burst.is_zero:
        row["wanted_burst_us"] = 0
    return row


def _cgroup_columns(node: Node, levels: list[str], targets: dict[str, Target]) -> Report:
    planned = [targets[level] for level in levels if level in targets]
    target = next((target for target in planned if target.differs), planned[0] if planned else None)
    live: Bandwidth | None = target.live if target else None
    counters: Counters | None = None
    if levels:
        with contextlib.suppress(OSError):
            live = live or node.controller.bandwidth(levels[0])
            counters = node.controller.counters(levels[-1])
    is_ours = bool(target and (target.burst_is_ours or target.burst_us != target.live.burst_us))
    return {
        "cgroup": f"{node.controller.mount}/{levels[0]}" if levels else None,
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


def agent_status(node: Node) -> Report:
    if not node.agent_is_running():
        return {"running": False}
    try:
        return {"running": True, **json.loads(read_bytes(node.paths.agent_status) or b"")}
    except (ValueError, TypeError):
        return {"running": True}
