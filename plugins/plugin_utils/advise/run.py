"""advice.json: one run over the fleet, and what has changed since an earlier one."""

from __future__ import annotations

import datetime
import json
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, Callable, NamedTuple

from ...module_utils.cpuburst.advise import wording
from ...module_utils.cpuburst.advise.duration import DAY_S, seconds_in
from ...module_utils.cpuburst.advise.verdict import VERDICTS
from ...module_utils.cpuburst.advise.watch import TIMELINE_POINTS
from ...module_utils.cpuburst.advise.workloads import workload_key
from ...module_utils.cpuburst.policy.pods import EVERY_POD, PodFilter
from ...module_utils.cpuburst.util.errors import BadInput
from ...module_utils.cpuburst.util.files import MIB, decode_json, read_input
from ...module_utils.cpuburst.util.text import quoted
from .proposal import propose
from .workloads import group, key_of

FORMAT, FORMAT_VERSION = "cpuburst-advice", 1

_NODE_KEYS = (
    *("started_at", "seconds", "cpus", "busy_percent", "kernel_has_burst", "warnings"),
    *("node_threshold_percent", "over_node_threshold", "too_busy_for", "lending_keys", "is_finished"),
)
_REPLICA_KEYS = (
    *("namespace", "pod", "container", "verdict", "reason", "limit_millicores", "mean_millicores"),
    *("periods", "throttled_periods", "pod_throttled_periods"),
)

Run = dict[str, Any]

_MOST_BYTES = 256 * MIB


def build_run(
    steps_by_host: Mapping[str, Sequence[Mapping[str, Any]]],
    excluded: list[str],
    only: PodFilter = EVERY_POD,
    least_seen_s: float = DAY_S,
) -> Run:
    """Takes the results of each host's tasks, in order. The one with `advice` is its sample.

    Only the benchmark changes `least_seen_s`, as its load is the same all day.
    """
    samples, nodes = {}, []
    for host, steps in steps_by_host.items():
        if sample := next((step["advice"] for step in steps if "advice" in step), None):
            samples[host] = sample
            nodes.append(_sampled(host, sample))
        else:
            nodes.append(_not_sampled(host, steps))
    workloads = group(samples, only, least_seen_s)
    lending_keys = _commonest([node["lending_keys"] for node in nodes if "error" not in node])
    notes = [f"Only {only} was sampled, so this policy leaves out all other pods."] if only.namespace else []
    notes += _notes(nodes, _too_busy(samples, workloads), lending_keys)
    proposal = propose(workloads, excluded, lending_keys, notes)
    return {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        "created": datetime.datetime.now(datetime.timezone.utc).strftime("%Y-%m-%d %H:%M:%SZ"),
        "seconds": max((sample["seconds"] for sample in samples.values()), default=0),
        "filter": str(only) or None,
        "notes": notes,
        "nodes": nodes,
        "workloads": workloads,
        "freed_millicores": sum(workload["freed_millicores"] or 0 for workload in workloads),
        "rules": proposal.rules,
        "policy_yaml": proposal.text,
    }


def _sampled(host: str, sample: Mapping[str, Any]) -> dict[str, Any]:
    return {
        "host": host,
        "state": "sampled",
        **{key: sample[key] for key in _NODE_KEYS},
        "seen_s": seconds_in(sample["seen"]),
        "containers": [{key: row[key] for key in _REPLICA_KEYS} for row in sample["containers"]],
    }


def _not_sampled(host: str, steps: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    if step := next((step for step in steps if step.get("has_sample") is False), None):
        return {"host": host, "state": "not started", "error": step["msg"]}
    step = next((step for step in steps if step.get("unreachable") or step.get("failed")), {})
    cause = " ".join(str(step.get("msg") or "the sample did not finish in time").split())
    return {
        "host": host,
        "state": "unreachable" if step.get("unreachable") else "failed",
        "error": cause[:500],
    }


def _commonest(lending_keys: list[dict[str, Any] | None]) -> dict[str, Any]:
    counts = Counter(json.dumps(keys) for keys in lending_keys if keys is not None)
    return dict(json.loads(counts.most_common(1)[0][0])) if counts else {}


def _too_busy(samples: Mapping[str, Mapping[str, Any]], workloads: list[dict[str, Any]]) -> set[str]:
    """The hosts on which a replica would not get the loans that its rule allows."""
    missed = {key_of(workload): wording.missed_loans(workload) for workload in workloads}
    return {
        host
        for host, sample in samples.items()
        if sample["too_busy_for"]
        for namespace, owner, container in (
            workload_key(row, (sample["hostname"], host)) for row in sample["containers"]
        )
        if sample["too_busy_for"] in missed[namespace, owner.kind, owner.name, container]
    }


def _notes(nodes: list[dict[str, Any]], too_busy: set[str], lending_keys: dict[str, Any]) -> list[str]:
    sampled = [node for node in nodes if node["state"] == "sampled"]
    concerns = {
        "Not sampled, so their workloads may be missing": [node for node in nodes if "error" in node],
        "No burst in the kernel, so site refuses these unless every rule has a max_quota": [
            node for node in sampled if node["kernel_has_burst"] is False
        ],
        **{
            f"Advised loans may be refused, as these nodes were {text}": [
                node for node in sampled if node["host"] in too_busy and node["too_busy_for"] == kind
            ]
            for kind, text in wording.TOO_BUSY.items()
        },
        "Still sampling, so this is only what they have seen so far": [
            node for node in sampled if not node["is_finished"]
        ],
        "Their ceilings, node_threshold or namespace_caps differ from this policy's": [
            node for node in sampled if node["lending_keys"] not in (None, lending_keys)
        ],
    }
    return [f"{concern}: {_some(found)}." for concern, found in concerns.items() if found]


def _some(nodes: list[dict[str, Any]]) -> str:
    more = f" and {len(nodes) - 10} more" if len(nodes) > 10 else ""
    return ", ".join(node["host"] for node in nodes[:10]) + more


class Baseline(NamedTuple):
    created: str
    workloads: list[dict[str, Any]]


def _is_number(value: object, most: float = 1e9) -> bool:
    return isinstance(value, (int, float)) and not isinstance(value, bool) and 0 <= value <= most


def _is_timeline(value: object) -> bool:
    if not isinstance(value, dict):
        return value is None
    peaks, throttled = value.get("peak_millicores"), value.get("throttled_percent")
    return (
        isinstance(peaks, list)
        and isinstance(throttled, list)
        and 0 < len(peaks) == len(throttled) <= TIMELINE_POINTS
        and _is_number(value.get("seconds", 0))
        and all(map(_is_number, peaks))
        and all(_is_number(percent, 100) for percent in throttled)
    )


_TEXT = ("text", lambda value: isinstance(value, str))
_FIELDS: dict[str, tuple[str, Callable[[Any], bool]]] = {
    **dict.fromkeys(("namespace", "kind", "name", "container"), _TEXT),
    "verdict": ("one of " + ", ".join(VERDICTS), lambda value: value in VERDICTS),
    "throttled_share": ("a number from 0 to 1", lambda value: _is_number(value, 1)),
    "limit_millicores": ("a number or null", lambda value: value is None or _is_number(value)),
    "seconds": ("a number", _is_number),
    "timeline": ("two lists of numbers of one length, or null", _is_timeline),
}


def load_baseline(path: str) -> Baseline:
    data = read_input(path, _MOST_BYTES)
    try:
        return _checked(decode_json(data))
    except BadInput as error:
        raise BadInput(path, f"{error}; give the advice.json that an earlier run wrote") from None


def _checked(document: object) -> Baseline:
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise BadInput("", "is not from cpuburst.node.advise")
    if (version := document.get("format_version")) != FORMAT_VERSION:
        raise BadInput(
            "format_version", f"is {quoted(version)}, and this release reads the number {FORMAT_VERSION}"
        )
    if not isinstance(document.get("created"), str):
        raise BadInput("created", "must be text")
    if not isinstance(document.get("workloads"), list):
        raise BadInput("workloads", "must be a list")
    workloads = {}
    for index, item in enumerate(document["workloads"]):
        if not isinstance(item, dict):
            raise BadInput(f"workloads[{index}]", f"must be a map, not {quoted(item)}")
        for field, (expected, holds) in _FIELDS.items():
            if not holds(item.get(field)):
                raise BadInput(
                    f"workloads[{index}].{field}", f"must be {expected}, not {quoted(item.get(field))}"
                )
        if key_of(item) in workloads:
            raise BadInput(f"workloads[{index}]", "repeats an earlier workload")
        workloads[key_of(item)] = {field: item.get(field) for field in _FIELDS}
    return Baseline(document["created"], list(workloads.values()))


def compare(run: Run, baseline: Baseline, only: PodFilter) -> None:
    """Gives each workload its `before`, and lists the throttled ones that were not seen again."""
    earlier = {key_of(workload): workload for workload in baseline.workloads}
    for workload in run["workloads"]:
        workload["before"] = earlier.pop(key_of(workload), None)
    # What the filter left out has not gone. A workload's name is no pod's, so a filter by pod lists none.
    missing = [
        each for each in earlier.values() if each["verdict"] != "fine" and only.admits(each["namespace"], "")
    ]
    run["baseline"] = {"created": baseline.created, "not_seen_again": missing}
