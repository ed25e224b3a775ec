"""The controller's part of the advise playbook: checking its settings, and writing its three files."""

from __future__ import annotations

import contextlib
import datetime
import json
import os
import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ...module_utils.cpuburst.advise import wording
from ...module_utils.cpuburst.advise.duration import LONGEST_S, SHORT_S, duration_text, parse_duration
from ...module_utils.cpuburst.policy.pods import PodFilter, parse_pod_filter
from ...module_utils.cpuburst.util.errors import BadInput
from ...module_utils.cpuburst.util.files import write_atomically
from ...module_utils.cpuburst.util.text import printable, quoted
from .headlines import VERDICT_NAMES, headlines, utc, what_was_seen
from .page import render_page
from .proposal import HOW_TO_USE, check_exclusions, title
from .run import Run, build_run, compare, load_baseline

RUN_FILE, POLICY_FILE, PAGE_FILE = "advice.json", "burst_policy.yml", "report.html"
_MOST_LINES = 20
_ACTIONS = ("sample", "start", "collect", "cancel")


def check_settings(
    duration: object,
    output: str,
    baseline: str,
    excluded: object,
    namespace: str = "",
    pod: str = "",
    action: str = "",
) -> dict[str, Any]:
    """Finds every mistake before minutes go into sampling. Writes nothing."""
    seconds = parse_duration(duration, "cpuburst_advise_duration", LONGEST_S)
    action = action.strip().lower() or ("start" if seconds > SHORT_S else "sample")
    if action not in _ACTIONS:
        raise BadInput("cpuburst_advise_action", f"{quoted(action)} is not one of {', '.join(_ACTIONS)}")
    if action == "sample" and seconds > SHORT_S:
        raise BadInput("cpuburst_advise_action", "sample waits for at most 30m; use start, and collect later")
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
        "action": action,
        "seconds": seconds,
        "next_steps": [
            f"The nodes sample by themselves for {duration_text(seconds)} from their start, "
            f"so until {utc(time.time() + seconds)} if that is now.",
            "Then run advise with -e cpuburst_advise_action=collect, and with your output and baseline.",
            "To stop and remove the sample, run it with -e cpuburst_advise_action=cancel.",
        ],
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
    if settings["action"] == "collect":
        # The filter is the one that they were started with.
        filters = (
            step["advice"]["only"] for steps in steps_by_host.values() for step in steps if "advice" in step
        )
        only = PodFilter(*max(filters, default=()))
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


def is_complete(run: Run) -> bool:
    """Whether collecting again could add nothing, so that the nodes' samples can go."""
    return all(node["state"] == "not started" or node.get("is_finished") for node in run["nodes"])


def summary(run: Run, settings: Mapping[str, Any]) -> list[str]:
    counts = Counter(workload["verdict"] for workload in run["workloads"])
    needy = [workload for workload in run["workloads"] if workload["verdict"] != "fine"]
    lower = [workload for workload in run["workloads"] if workload["can_lower_limit"]]
    lower.sort(key=lambda workload: -(workload["freed_millicores"] or 0))
    warnings = [
        f"Warning: {node['host']}: {each}" for node in run["nodes"] for each in node.get("warnings", ())
    ]
    lines = [
        *(headline.text for headline in headlines(run)),
        what_was_seen(run),
        "; ".join(f"{name}: {counts[verdict]}" for verdict, name in VERDICT_NAMES.items()),
        *_first([_to_do(workload) for workload in needy]),
        *_first([_to_do(workload) for workload in lower]),
        *(f"Warning: {note}" for note in run["notes"]),
        *_first(warnings),
        *_problems(run),
        f"Report: {os.path.join(settings['output'], PAGE_FILE)}",
        f"Policy: {os.path.join(settings['output'], POLICY_FILE)}",
        HOW_TO_USE,
    ]
    if settings["action"] == "collect" and not is_complete(run):
        ends = [
            node["started_at"] + node["seconds"] for node in run["nodes"] if node.get("is_finished") is False
        ]
        lines.append(
            "The samples stay on the nodes, as not all are in. Collect again "
            f"{f'after {utc(max(ends) + 60)}' if ends else 'when every host answers'}, "
            "or remove them with -e cpuburst_advise_action=cancel."
        )
    return [printable(line) for line in lines]


def _to_do(workload: Mapping[str, Any]) -> str:
    parts = [wording.action(workload), *wording.caveats(workload)]
    if workload["freed_millicores"]:
        parts.append(f"that frees {wording.cpus(workload['freed_millicores'])}")
    if workload["no_rule"]:
        parts.append(f"it gets no rule, as {workload['no_rule']}")
    return f"{title(dict(workload))}: {'; '.join(parts)}"


def _first(lines: list[str]) -> list[str]:
    more = len(lines) - _MOST_LINES
    return lines[:_MOST_LINES] + [f"and {more} more, in the report"] * (more > 0)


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
