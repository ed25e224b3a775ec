"""A node's `cpuburst status`, boiled down to one row of the fleet's table."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from typing import Callable

from ..cpuburst.policy.decide import GRANTED
from ..cpuburst.policy.pod_filter import EVERY_POD, PodFilter
from ..cpuburst.status.narrow import narrowed
from ..cpuburst.status.report import Report
from .readback import find_faults

_MOST_MESSAGES = 20


def lasting_health(look: Callable[[], Report], wait: Callable[[], bool]) -> Report:
    """Keeps only the faults that are there at every look. `wait` pauses, or says that time is up."""
    lasting: dict[str, str] | None = None
    while True:
        seen = look()
        lasting = {key: fault for key, fault in seen["faults"].items() if lasting is None or key in lasting}
        if not lasting or not wait():
            return seen | {"faults": list(lasting.values())[:_MOST_MESSAGES]}


def health(
    report: Report,
    unit_states: Mapping[str, str],
    *,
    wants_agent: bool,
    wants_api: bool,
    only: PodFilter = EVERY_POD,
) -> Report:
    """`unit_states` has the ActiveState of each unit that must be active."""
    faults = {name: f"{name} is {state}" for name, state in unit_states.items() if state != "active"}
    if "error" in report:
        return {"state": "error", "faults": {"error": report["error"]} | faults}
    report = narrowed(report, only)
    mode, agent = report["mode"], report["agent"] or {"running": False}
    if mode == "report":
        wants_agent = wants_api = False
    faults |= find_faults(report | {"agent": agent}, wants_agent=wants_agent, wants_api=wants_api)
    faults |= {failure: failure for failure in report["failures"]}
    reasons = Counter(row["reason"] for row in report["containers"])
    return {
        "state": report["state"],
        "lending_disabled": report.get("lending_disabled", False),
        "mode": mode,
        "policy_hash": report["policy"] and report["policy"]["hash"],
        "nri": agent.get("nri"),
        "containers": len(report["containers"]),
        "granted": sum(reasons[reason] for reason in GRANTED),
        "raised": sum(row["quota_raised"] for row in report["containers"]),
        "repairs": agent.get("repairs"),
        "reasons": dict(reasons),
        "selected": [] if only == EVERY_POD else report["containers"],
        "warnings": report["warnings"][:_MOST_MESSAGES],
        "faults": {} if report["state"] == "disabled" else faults,
    }
