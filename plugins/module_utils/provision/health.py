"""A node's `cpuburst status`, boiled down to its faults and one row of the fleet's table."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Callable, NamedTuple

from ..cpuburst.policy.decide import GRANTED
from ..cpuburst.policy.pods import EVERY_POD, PodFilter
from ..cpuburst.reconcile.findings import FAILURES
from ..cpuburst.report.render import node_warnings
from ..cpuburst.report.status import Report, filtered, other_release
from ..cpuburst.util.text import printable

# What is at fault, by which two looks show whether it is still the same thing, and the sentence.
Faults = Iterator[tuple[str, str]]

# The findings that are faults. The others are only shown.
_FAULTS = (
    *FAILURES,
    "runtime_lists_no_pods",
    "runtime_slow",
    "scaling_needs_agent",
    "nri_pending",
    "undo_unconfirmed",
)
# NRI ends these, and site switches that on after the role's check. So only its summary fails on them.
_WITHHELD = ("no_resize_signal", "raises_withheld")
# These too, except in the role's check, as the role neither causes nor mends them.
_NOT_OF_A_ROLLOUT = (*_WITHHELD, "wrong_pod_quota", "wrong_container_quota", "node_unreadable")
_MOST_MESSAGES = 20


class Expected(NamedTuple):
    agent: bool = False
    api: bool = False
    only: PodFilter = EVERY_POD
    is_rollout: bool = False


def lasting_health(look: Callable[[], Report], wait: Callable[[], bool]) -> Report:
    """Keeps only the faults that are there at every look. `wait` pauses, or says that time is up."""
    lasting: dict[str, str] = {}
    while True:
        seen = look()
        # A look without an answer shows no fault to be gone, so the count begins anew.
        is_first = not lasting or "error" in lasting or "error" in seen["faults"]
        lasting = {key: fault for key, fault in seen["faults"].items() if is_first or key in lasting}
        # No wait mends a policy or a release.
        if not lasting or lasting.keys() & {"policy", "version"} or not wait():
            return seen | {"faults": list(map(printable, lasting.values()))[:_MOST_MESSAGES]}


def health(report: Report, unit_states: Mapping[str, str], expected: Expected) -> Report:
    """`unit_states` has the ActiveState of each unit that must be active."""
    stopped = {name: f"{name} is {state}" for name, state in unit_states.items() if state != "active"}
    if "error" in report:
        return {"state": "error", "faults": {"error": report["error"]} | stopped}
    row = {key: report.get(key) for key in ("state", "version", "mode", "lending_disabled")}
    if mismatch := other_release(row["version"]):
        return row | {"faults": {"version": mismatch}}

    report = filtered(report, expected.only)
    faults = dict(_findings(report, expected))
    # A node that is switched off needs nothing to run, but must have given everything back.
    if report["state"] != "disabled":
        faults |= stopped | dict(_policy_and_agent(report, expected))
    faults |= _values(report)
    reasons = Counter(each["reason"] for each in report["containers"])
    return row | {
        "policy_hash": report["policy"] and report["policy"]["hash"],
        "nri": report["agent"].get("nri"),
        "containers": len(report["containers"]),
        "granted": sum(reasons[reason] for reason in GRANTED),
        "raised": sum(each["quota_raised"] for each in report["containers"]),
        "repairs": report["agent"].get("repairs"),
        "reasons": dict(reasons),
        "selected": [] if expected.only == EVERY_POD else report["containers"],
        "warnings": node_warnings(report)[:_MOST_MESSAGES],
        "withheld": any(each["code"] in _WITHHELD for each in report["findings"]),
        "faults": faults,
    }


def _findings(report: Report, expected: Expected) -> Faults:
    codes = _FAULTS if expected.is_rollout else _FAULTS + _NOT_OF_A_ROLLOUT
    selected = {None, *(row["pod_uid"] for row in report["containers"])}
    for each in report["findings"]:
        if each["code"] in codes and (each["pod_uid"] in selected or each["code"] in FAILURES):
            # An agent that starts, connects and then holds up the node is one fault throughout.
            key = "agent" if each["code"] == "nri_pending" else f"{each['code']} {each['pod_uid']}"
            yield key, each["message"]


def _policy_and_agent(report: Report, expected: Expected) -> Faults:
    if report["policy"]["error"]:
        yield "policy", report["policy"]["error"]
    agent = report["agent"]
    # A rollout waits only for the agent's first answer. `deferred` is as intended, and a warning.
    off_nri = ["connecting"] if expected.is_rollout else ["connecting", "disconnected", "paused"]
    if report["mode"] == "report":
        return
    if not agent["running"]:
        if expected.agent:
            yield "agent", "the agent is not running"
    elif "nri" not in agent:
        yield "agent", "the agent has not finished starting"
    elif agent.get("errors"):
        yield "agent", f"the agent fails: {'; '.join(agent['errors'])}"
    elif expected.api and agent["api"] != "watching":
        yield "agent", f"the agent cannot watch the API server: {agent['api_error'] or 'no answer yet'}"
    elif report["state"] == "active" and agent["nri"] in off_nri:
        yield "agent", f"the agent should be on NRI, and is {agent['nri']}"


def _values(report: Report) -> Faults:
    is_off = report["state"] == "disabled"
    for row in report["containers"] + report["pods"]:
        name = "/".join(row[key] for key in ("namespace", "pod", "container") if key in row)
        key = row.get("container_id") or row["pod_uid"]
        if row.get("reason") in ("cgroup_not_found", "no_kernel_burst") and not is_off:
            yield key, f"{name}: {row['reason'].replace('_', ' ')}"
        elif row["planned_burst_us"] is not None and (is_off or report["mode"] == "enforce"):
            # A pod's burst moves as its containers come and go; only the same gap twice is a fault.
            gap = f"burst is {row['actual_burst_us']} us, not {row['planned_burst_us']} us"
            yield key if "container" in row else f"{key} {gap}", f"{name}: {gap}"
        elif (is_off or report["lending_disabled"]) and (row["quota_raised"] or not row["in_sync"]):
            yield key, f"{name}: its quota is still raised, in spite of the brake"
