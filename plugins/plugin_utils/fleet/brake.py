"""Which hosts took the brake, or its lifting, and which did not."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ...module_utils.cpuburst.util.text import printable
from .hosts import FleetReport, count, lines_by_reason, tally, why_no_answer

_NOT_REACHED = ("unreachable", "no_sudo", "no_python", "error")


def brake(results: Mapping[str, Mapping[str, Any]], *, check_mode: bool = False) -> FleetReport:
    """`results` are those of the module burst_brake, by host."""
    rows = [_row(host, result) for host, result in results.items()]
    failed = [row["host"] for row in rows if row["state"] == "failed"]
    not_reached = [row["host"] for row in rows if row["state"] in _NOT_REACHED]
    lines = [*lines_by_reason(rows), tally(row["state"] for row in rows)]
    lines += ["That is only what would happen: with --check, no host was changed."] * check_mode
    # Whole and without spaces, so that they can be pasted after --limit.
    lines += [f"Failed: {','.join(failed)}"] * bool(failed)
    lines += [f"Not reached: {','.join(not_reached)}"] * bool(not_reached)
    failure = None
    if failed or not_reached:
        failure = f"Not done on {count(len(failed + not_reached), 'host')}: {','.join(failed + not_reached)}"
    elif all(row["state"] == "not_installed" for row in rows):
        failure = "Nothing was done, as cpuburst is installed on none of these hosts"
    document = {"hosts": rows, "failed": failed, "not_reached": not_reached}
    return FleetReport(document, "\n".join(map(printable, lines)), failure)


def _row(host: str, result: Mapping[str, Any]) -> dict[str, Any]:
    if "brake" in result:
        state, reason = result["brake"]["state"], result["brake"]["reason"]
    else:
        state, reason = why_no_answer(result)
    return {"host": host, "state": state, "changed": bool(result.get("changed")), "reason": reason}
