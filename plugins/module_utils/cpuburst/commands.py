"""What each command does. Imports are late, so that the frequent `apply` loads only what it needs."""

# The helper is a program of its own.
# pylint: disable=ansible-bad-function
from __future__ import annotations

import contextlib
import json
import logging
import sys
from argparse import Namespace
from collections.abc import Iterable
from typing import Any, Callable

from .node.observer import Observer
from .node.policy_store import PolicyStore
from .node.settings import Settings, load_settings, settings_or_defaults
from .policy.parse import MAX_POLICY_BYTES, check_policy_file
from .policy.schema import PolicyInForce
from .reconcile import undo, wording
from .reconcile.findings import Finding
from .reconcile.passes import apply_until_quiet
from .reconcile.reconciler import Reconciler
from .util.errors import BadInput, CpuburstError
from .util.files import read_input
from .util.paths import NodePaths
from .util.text import printable

log = logging.getLogger("cpuburst")


def _reconciler(
    options: Namespace, read_settings: Callable[[NodePaths], Settings] = load_settings
) -> Reconciler:
    paths = NodePaths(options.root)
    return Reconciler(Observer(paths, read_settings(paths), options.runtime_endpoint), options.policy)


def _show(options: Namespace, report: dict[str, Any], as_text: Callable[[], str]) -> None:
    print(json.dumps(report, indent=2) if options.json else as_text())


def _tell(lines: Iterable[str]) -> None:
    """Not through the log, whose check for repeats is too slow for thousands of lines."""
    sys.stderr.writelines(f"cpuburst: {printable(line)}\n" for line in lines)


def preflight(options: Namespace) -> int:
    from .report.preflight import gather_facts
    from .report.render import preflight_text
    from .report.verdict import judge

    reconciler, policy = _reconciler(options), None
    with contextlib.suppress(*([] if options.policy is not None else [BadInput])):
        policy = reconciler.policies.load().policy
    report = gather_facts(reconciler.observer)
    report |= judge(report, policy)
    _show(options, report, lambda: preflight_text(report))
    return 1 if report["verdict"] == "unsupported" else 0


def validate(options: Namespace) -> int:
    from .report.status import policy_summary

    paths = NodePaths(options.root)
    path = next(name for name in (options.file, options.policy, paths.policy) if name is not None)
    file = "/dev/stdin" if path == "-" else path
    data = read_input(file, MAX_POLICY_BYTES)
    checked = check_policy_file(data)
    if checked.policy is None:
        mistakes = [f"{file}: {each}" for each in checked.mistakes]
        _tell(mistakes)
        if options.json:
            print(json.dumps({"error": mistakes[0], "mistakes": mistakes}, indent=2))
        return BadInput.exit_code
    _tell(f"warning: {each}" for each in checked.policy.warnings)
    count = len(checked.policy.rules)
    report = policy_summary(PolicyInForce(checked.policy, file, data)) | {"rules": count}
    _show(options, report, lambda: printable(f"{path}: valid, {count} rule{'s' * (count != 1)}"))
    return 0


def explain(options: Namespace) -> int:
    from .report.explain import explain as explain_pods
    from .report.render import containers_table
    from .report.status import policy_summary

    in_force = PolicyStore(NodePaths(options.root), options.policy).load()
    if in_force.error:
        log.warning("%s; explaining with the last good policy", in_force.error)
    report: dict[str, Any] = {"policy": policy_summary(in_force)}
    report |= explain_pods(in_force.policy, options.pods)
    _tell(f"warning: {each}" for each in (*in_force.policy.warnings, *report["unreadable"]))
    _show(options, report, lambda: containers_table(report["containers"], on_node=False))
    return 0


def status(options: Namespace) -> int:
    from .policy.pods import parse_pod_filter
    from .report.render import node_text
    from .report.status import filtered, node_report

    only = parse_pod_filter(options.namespace, options.pod)
    report = filtered(node_report(_reconciler(options)), only)
    if only.namespace and not report["containers"]:
        log.warning("no container of %s runs on this node", only)
    _show(options, report, lambda: node_text(report))
    return 0


plan = status


def why(options: Namespace) -> int:
    from .advise.duration import parse_duration
    from .report.why import parse_pod, why_text
    from .report.why import why as watch_pod

    only, seconds = parse_pod(options.pod, "why"), parse_duration(options.duration, "--duration")
    answer = watch_pod(_reconciler(options), only, seconds)
    if answer is None:
        raise CpuburstError(f"no container of {only} runs on this node; the playbook why asks every node")
    _show(options, answer, lambda: why_text(answer))
    return 0


def advise(options: Namespace) -> int:
    from .advise.duration import LONGEST_S, parse_duration
    from .advise.sampler import sample_node
    from .advise.saved import saving_to
    from .advise.terminal import Progress, advice_text
    from .policy.pods import parse_pod_filter

    seconds = parse_duration(options.duration, "--duration", LONGEST_S)
    only = parse_pod_filter(options.namespace, options.pod)
    saving = saving_to(options.save, seconds, only) if options.save else None
    observer, progress = _reconciler(options).observer, Progress(seconds, sys.stderr)
    report = sample_node(observer, seconds, progress, only=only, saving=saving)
    _show(options, report, lambda: advice_text(report))
    return 0


def apply(options: Namespace) -> int:
    reconciler = _reconciler(options)
    result = None
    try:
        result = apply_until_quiet(reconciler, options.linger)
    finally:
        if reconciler.observer.settings.metrics_dir and options.policy is None:
            from .report.metrics import export_metrics

            export_metrics(reconciler, succeeded=result is not None and not result.is_unfinished)
    if not options.quiet:
        from .report.render import node_text
        from .report.status import node_report

        report = node_report(reconciler, [finding for finding in result.findings if finding.is_failure])
        _show(options, report, lambda: node_text(report))
    elif result.has("pass_unfinished"):
        log.error("%s", wording.sentence(Finding("pass_unfinished")))
    return result.exit_code


def _undone(options: Namespace, state: str, findings: list[Finding], text: str) -> int:
    from .report.status import finding_row

    failures = wording.failures(findings)
    lines = [f"Failed: {printable(failure)}" for failure in failures] or [text]
    report = {"state": state, "failures": failures, "findings": list(map(finding_row, findings))}
    _show(options, report, lambda: "\n".join(lines))
    return 1 if failures else 0


def disable(options: Namespace) -> int:
    reconciler = _reconciler(options, settings_or_defaults)
    if options.lending:
        text = "Nothing is lent until `cpuburst enable`. Burst stays as it is."
        return _undone(options, "lending_disabled", undo.disable_lending(reconciler), text)
    findings = undo.disable(reconciler)
    return _undone(
        options, "disabled", findings, "Everything is undone, and stays off until `cpuburst enable`."
    )


def enable(options: Namespace) -> int:
    undo.enable(_reconciler(options).observer.paths)
    return apply(options)


def release(options: Namespace) -> int:
    findings = undo.release(_reconciler(options, settings_or_defaults))
    return _undone(options, "released", findings, "No quota is raised.")


def agent(options: Namespace) -> int:
    from .agent.service import run_agent

    return run_agent(_reconciler(options))
