"""What every host can do, from its preflight facts."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ...module_utils.cpuburst.util.text import table
from .hosts import Findings, FleetReport, tally, why_no_answer

_HEADINGS = {
    "host": "HOST",
    "platform": "PLATFORM",
    "kernel": "KERNEL",
    "burst": "BURST",
    "reset_bug": "RESET BUG",
    "cgroup_mode": "CGROUP",
    "driver": "DRIVER",
    "runtime": "RUNTIME",
    "nri": "NRI",
    "rivals": "RIVALS",
    "verdict": "VERDICT",
    "reason": "REASON",
}


def survey(findings: Findings) -> FleetReport:
    rows = [_row(host, found["facts"], found["check"].get("msg")) for host, found in findings.items()]
    lines = [[_cell(row[key]) for key in _HEADINGS] for row in rows]
    text = f"{table(list(_HEADINGS.values()), lines)}\n\n{tally(row['verdict'] for row in rows)}"
    return FleetReport({"hosts": rows}, text)


def _cell(value: object) -> object:
    return (",".join(value) or None) if isinstance(value, list) else value


def _row(host: str, result: Mapping[str, Any], policy_error: str | None) -> dict[str, Any]:
    facts = result.get("ansible_facts", {}).get("burst_preflight")
    row: dict[str, Any] = dict.fromkeys(_HEADINGS) | {"host": host, "facts": facts}
    if not facts:
        row["verdict"], row["reason"] = why_no_answer(result)
        return row
    reasons = [] if facts["verdict"] == "ready" else [facts["summary"]]
    reasons += [warning["cause"] for warning in facts["warnings"]]
    if policy_error:
        reasons.append(f"judged without the inventory's policy: {policy_error}")
    row |= {"verdict": facts["verdict"], "reason": "; ".join(reasons) or None}
    # A node whose Python is too old for the helper tells nothing else.
    return row | _abilities(facts) if "kernel" in facts else row


def _abilities(facts: Mapping[str, Any]) -> dict[str, Any]:
    kernel, runtime = facts["kernel"], facts["runtime"]
    burst = {True: "yes", False: "no", None: "unknown"}[kernel["burst"]]
    driver = facts["kubelet"]["cgroup_driver"] or runtime["cgroup_driver"]
    return {
        "platform": facts["platform"],
        "kernel": kernel["release"],
        "burst": "off" if kernel["burst_switched_off"] else burst,
        "reset_bug": kernel["burst_reset_bug"],
        "cgroup_mode": facts["cgroup_mode"],
        "driver": f"{driver}/{runtime['cgroup_driver']}" if facts["driver_mismatch"] else driver,
        "runtime": runtime["name"] and f"{runtime['name']} {runtime['version']}",
        "nri": runtime["nri"],
        "rivals": list(facts["rivals"]),
    }
