"""What each command does. Imports are late, so that the frequent `apply` loads only what it needs."""

from __future__ import annotations

import contextlib
import json
import logging
import sys
from argparse import Namespace
from typing import Any, Callable

from ..base.errors import BadInput
from ..base.paths import NodePaths
from ..base.text import printable
from ..node.policy_store import PolicyStore
from ..node.settings import settings_or_defaults
from ..reconcile import passes, switch
from ..reconcile.node import Node
from ..reconcile.oneshot import apply_until_quiet

log = logging.getLogger("cpuburst")


def _node(options: Namespace) -> Node:
    return Node(NodePaths(options.root), options.policy, options.runtime_endpoint)


def _node_for_undoing(options: Namespace) -> Node:
    paths = NodePaths(options.root)
    return Node(paths, options.policy, options.runtime_endpoint, settings_or_defaults(paths))


def _show(options: Namespace, report: dict[str, Any], as_text: Callable[[], str]) -> None:
    print(json.dumps(report, indent=2) if options.json else as_text())


def preflight(options: Namespace) -> int:
    from ..status.preflight import gather_facts
    from ..status.render import preflight_text
    from ..status.verdict import judge

    node, policy = _node(options), None
    with contextlib.suppress(*([] if options.policy is not None else [BadInput])):
        policy = node.policies.load().policy
    report = gather_facts(node)
    report |= judge(report, policy)
    _show(options, report, lambda: preflight_text(report))
    return 1 if report["verdict"] == "unsupported" else 0


def validate(options: Namespace) -> int:
    from ..status.report import policy_summary

    paths = NodePaths(options.root)
    path = next(name for name in (options.file, options.policy, paths.policy) if name is not None)
    in_force = PolicyStore(paths, "/dev/stdin" if path == "-" else path).load()
    for warning in in_force.policy.warnings:
        log.warning("warning: %s", warning)
    count = len(in_force.policy.rules)
    report = policy_summary(in_force) | {"rules": count}
    _show(options, report, lambda: printable(f"{path}: valid, {count} rule{'s' * (count != 1)}"))
    return 0


def explain(options: Namespace) -> int:
    from ..status.explain import explain as explain_pods
    from ..status.render import containers_table
    from ..status.report import policy_summary

    in_force = PolicyStore(NodePaths(options.root), options.policy).load()
    if in_force.error:
        log.warning("%s; explaining with the last good policy", in_force.error)
    rows = explain_pods(in_force.policy, options.pods)
    report = {"policy": policy_summary(in_force), "containers": rows}
    _show(options, report, lambda: containers_table(rows, on_node=False))
    return 0


def status(options: Namespace) -> int:
    from ..status.render import node_text
    from ..status.report import node_report

    report = node_report(_node(options))
    _show(options, report, lambda: node_text(report))
    return 0


def advise(options: Namespace) -> int:
    from ..advice.duration import parse_duration
    from ..advice.sampler import sample_node
    from ..advice.terminal import Progress, advice_text

    seconds = parse_duration(options.duration, "--duration")
    report = sample_node(_node(options), seconds, Progress(seconds, sys.stderr))
    _show(options, report, lambda: advice_text(report))
    return 0


def apply(options: Namespace) -> int:
    node = _node(options)
    result = None
    try:
        result = apply_until_quiet(node, options.linger)
    finally:
        if node.settings.metrics_dir and options.policy is None:
            from ..status.metrics import export_metrics

            export_metrics(node, succeeded=result is not None)
    if not options.quiet:
        from ..status.render import node_text
        from ..status.report import node_report

        report = node_report(node) | {"failures": result.failures}
        _show(options, report, lambda: node_text(report))
    if result.failures:
        return 1
    return BadInput.exit_code if result.policy and result.policy.error else 0


def _undone(options: Namespace, state: str, failures: list[str], text: str) -> int:
    lines = [f"Failed: {printable(failure)}" for failure in failures] or [text]
    _show(options, {"state": state, "failures": failures}, lambda: "\n".join(lines))
    return 1 if failures else 0


def disable(options: Namespace) -> int:
    failures = switch.disable(_node_for_undoing(options))
    return _undone(
        options, "disabled", failures, "Everything is undone, and stays off until `cpuburst enable`."
    )


def enable(options: Namespace) -> int:
    switch.enable(_node(options))
    return apply(options)


def release(options: Namespace) -> int:
    failures = passes.release_quotas(_node_for_undoing(options))
    return _undone(options, "released", failures, "No quota is raised.")


def agent(options: Namespace) -> int:
    from ..agent.service import run_agent

    return run_agent(_node(options))
