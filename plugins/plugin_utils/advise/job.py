"""The controller's part of the advise playbook: checking its settings, and writing its three files."""

from __future__ import annotations

import contextlib
import datetime
import json
import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ...module_utils.cpuburst.advise import wording
from ...module_utils.cpuburst.advise.duration import parse_duration
from ...module_utils.cpuburst.policy.pods import PodFilter, parse_pod_filter
from ...module_utils.cpuburst.util.errors import BadInput
from ...module_utils.cpuburst.util.files import write_atomically
from ...module_utils.cpuburst.util.text import printable
from .page import HEADLINES, render_page
from .proposal import check_exclusions, title
from .run import Run, build_run, compare, load_baseline

RUN_FILE, POLICY_FILE, PAGE_FILE = "advice.json", "burst_policy.yml", "report.html"
_MOST_LINES = 20


def check_settings(
    duration: object, output: str, baseline: str, excluded: object, namespace: str = "", pod: str = ""
) -> dict[str, Any]:
    """Finds every mistake before minutes go into sampling. Writes nothing."""
    seconds = parse_duration(duration, "cpuburst_advise_duration")
    namespaces = check_exclusions(excluded, "cpuburst_advise_exclude_namespaces")
    only = parse_pod_filter(namespace, pod, ("cpuburst_namespace", "cpuburst_pod"))
    now = datetime.datetime.now(datetime.timezone.utc)
    output = os.path.abspath(output or now.strftime("cpuburst-advice-%Y%m%d-%H%M%S"))
    nearest = output
    while not os.path.lexists(nearest):
        nearest = os.path.dirname(nearest)
    if not os.path.isdir(nearest) or not os.access(nearest, os.W_OK | os.X_OK):
        raise BadInput(
            "cpuburst_advise_output", f"{printable(nearest)} is not a folder that you can write to"
        )
    if baseline:
        baseline = os.path.abspath(os.path.join(baseline, RUN_FILE) if os.path.isdir(baseline) else baseline)
        with _blaming("cpuburst_advise_baseline"):
            load_baseline(baseline)
        if os.path.realpath(baseline) == os.path.realpath(os.path.join(output, RUN_FILE)):
            raise BadInput("cpuburst_advise_output", "would overwrite the baseline; name another folder")
    return {
        "seconds": seconds,
        "output": output,
        "baseline": baseline,
        "exclude_namespaces": namespaces,
        "namespace": only.namespace,
        "pod": only.name,
    }


def write_report(
    settings: Mapping[str, Any], steps_by_host: Mapping[str, Sequence[Mapping[str, Any]]]
) -> Run:
    only = PodFilter(settings.get("namespace", ""), settings.get("pod", ""))
    run = build_run(steps_by_host, settings["exclude_namespaces"], only)
    if all("error" in node for node in run["nodes"]):
        # An empty policy would take a fleet's burst away.
        raise BadInput("no node could be sampled", "; ".join(_problems(run)[:_MOST_LINES]))
    if only.namespace and not run["workloads"]:
        cause = "; ".join([f"no container of {only} ran on the sampled nodes", *_problems(run)[:_MOST_LINES]])
        raise BadInput("cpuburst_pod" if only.name else "cpuburst_namespace", cause)
    if settings["baseline"]:
        with _blaming("cpuburst_advise_baseline"):
            compare(run, load_baseline(settings["baseline"]), only)
    files = {RUN_FILE: json.dumps(run) + "\n", POLICY_FILE: run["policy_yaml"], PAGE_FILE: render_page(run)}
    with _blaming("cpuburst_advise_output"):
        for name, text in files.items():
            write_atomically(os.path.join(settings["output"], name), text.encode(), 0o666)
    return run


def summary(run: Run, output: str) -> list[str]:
    counts = Counter(workload["verdict"] for workload in run["workloads"])
    needy = [workload for workload in run["workloads"] if workload["verdict"] != "fine"]
    lines = [
        "; ".join(f"{headline}: {counts[verdict]}" for verdict, headline in HEADLINES.items()),
        *(f"{title(workload)}: {wording.action(workload)}" for workload in needy[:_MOST_LINES]),
        *_problems(run),
        f"Report: {os.path.join(output, PAGE_FILE)}",
        f"Policy: {os.path.join(output, POLICY_FILE)}",
    ]
    return [printable(line) for line in lines]


def _problems(run: Run) -> list[str]:
    return [f"{node['host']}: {node['state']}: {node['error']}" for node in run["nodes"] if "error" in node]


@contextlib.contextmanager
def _blaming(variable: str) -> Iterator[None]:
    try:
        yield
    except BadInput as error:
        raise BadInput(variable, str(error)) from None
    except OSError as error:
        raise BadInput(variable, f"{error.filename or 'writing'}: {error.strerror}") from None
