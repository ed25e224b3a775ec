"""An earlier run's advice.json, and what has changed since."""

from __future__ import annotations

from typing import Any, Callable, NamedTuple

from ...module_utils.cpuburst.advice.rows import TIMELINE_POINTS
from ...module_utils.cpuburst.advice.verdict import VERDICTS
from ...module_utils.cpuburst.base.errors import BadInput
from ...module_utils.cpuburst.base.files import MIB, decode_json, read_input
from ...module_utils.cpuburst.base.text import quoted
from ...module_utils.cpuburst.policy.pod_filter import PodFilter
from .run import FORMAT, FORMAT_VERSION, Run
from .workloads import key_of

_MOST_BYTES = 256 * MIB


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
