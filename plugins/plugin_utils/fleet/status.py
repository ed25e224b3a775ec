"""Whether every host is as the inventory says."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from ...module_utils.cpuburst.policy.pods import EVERY_POD, PodFilter
from ...module_utils.cpuburst.report.render import containers_table
from ...module_utils.cpuburst.util.text import table
from ..policy_document import policy_hash
from .hosts import Findings, FleetReport, count, some_of, tally, warning_lines, why_no_answer

_HEADINGS = {
    "host": "HOST",
    "state": "STATE",
    "version": "VERSION",
    "mode": "MODE",
    "policy_hash": "POLICY",
    "nri": "NRI",
    "containers": "CONTAINERS",
    "granted": "GRANTED",
    "raised": "RAISED",
    "repairs": "REPAIRS",
}
_MOST_FAULTS_IN_TABLE = 3


def status(findings: Findings, only: PodFilter = EVERY_POD) -> FleetReport:
    rows = [_row(host, found) for host, found in findings.items()]
    shown = [row for row in rows if only == EVERY_POD or row["containers"] or row["drift"]]
    lines = [[*(row[key] for key in _HEADINGS), _drift_cell(row["drift"])] for row in shown]
    sections = [table([*_HEADINGS.values(), "DRIFT"], lines)] * bool(lines)
    if only != EVERY_POD:
        sections.append(_containers(rows, only))
    if warnings := warning_lines({row["host"]: row["warnings"] for row in rows}):
        sections.append("\n".join(warnings))
    sections.append(tally(row["state"] for row in rows))
    if braked := [row["host"] for row in rows if row.get("lending_disabled") and row["state"] != "disabled"]:
        sections.append(f"Lending is switched off on {count(len(braked), 'host')}: {some_of(braked)}")
    drifted = [row["host"] for row in rows if row["drift"]]
    return FleetReport(
        {"hosts": rows, "drifted": drifted},
        "\n\n".join(sections),
        f"Drift on {count(len(drifted), 'host')}: {some_of(drifted)}" if drifted else None,
    )


def _containers(rows: list[dict[str, Any]], only: PodFilter) -> str:
    found = [(row["host"], container) for row in rows for container in row.get("selected", ())]
    if not found:
        return f"No container of {only} runs on the hosts that answered."
    hosts, containers = zip(*found)
    left = table(["HOST"], [[host] for host in hosts]).splitlines()
    right = containers_table(list(containers), on_node=True).splitlines()
    width = max(map(len, left))
    return "\n".join(f"{host:{width}}  {line}" for host, line in zip(left, right))


def _drift_cell(drift: list[str]) -> str | None:
    hidden = len(drift) - _MOST_FAULTS_IN_TABLE
    return "; ".join(drift[:_MOST_FAULTS_IN_TABLE] + [f"and {hidden} more"] * (hidden > 0)) or None


def _row(host: str, found: Mapping[str, Any]) -> dict[str, Any]:
    check, node = found["check"], found["status"].get("node")
    wanted_hash = policy_hash(check["policy"]) if check.get("policy") else None
    row: dict[str, Any] = dict.fromkeys(_HEADINGS)
    row |= {"host": host, "inventory_policy_hash": wanted_hash, "reasons": {}, "warnings": [], "drift": []}
    if not node or node["state"] == "not_installed":
        row["state"], row["drift"] = _without_helper(found)
        return row
    row |= {key: value for key, value in node.items() if key != "faults"}
    # Under the brake, the inventory is expected to be ahead of the node or behind it.
    differences = [] if node["state"] == "disabled" else _differences(found, node, wanted_hash)
    return row | {"drift": [*differences, *node["faults"]]}


def _without_helper(found: Mapping[str, Any]) -> tuple[str, list[str]]:
    preflight = found["facts"].get("ansible_facts", {}).get("burst_preflight", {})
    is_unsupported = preflight.get("verdict") == "unsupported"
    if is_unsupported and found["unsupported"] == "skip":
        return "skipped", []
    if "node" not in found["status"]:
        state, reason = why_no_answer(found["status"])
        return state, [reason]
    if found["state"] == "absent":
        return "absent", []
    return "not_installed", [preflight["summary"] if is_unsupported else "cpuburst is not installed"]


def _differences(found: Mapping[str, Any], node: Mapping[str, Any], wanted_hash: str | None) -> Iterator[str]:
    if found["state"] == "absent":
        yield "cpuburst is installed, but burst_state is absent"
        return
    if found["check"].get("msg"):
        yield f"the inventory is wrong: {found['check']['msg']}"
    elif wanted_hash and node.get("policy_hash") not in (None, wanted_hash):
        yield f"the inventory's policy is {wanted_hash}"
    if node.get("mode") not in (None, found["mode"]):
        yield f"the inventory's mode is {found['mode']}"
