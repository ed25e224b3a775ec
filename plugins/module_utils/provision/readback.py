"""Where a node's report differs from what its policy says."""

from __future__ import annotations

from ..cpuburst.base.text import printable
from ..cpuburst.status.report import Report

# Warnings that mean that containers go without their burst.
_FAULTS = ("runtime_lists_no_pods", "runtime_slow")


def find_faults(report: Report, *, wants_agent: bool, wants_api: bool) -> dict[str, str]:
    """Keyed by what is at fault, so that two reports show whether it is still the same thing."""
    faults = {}
    if report["policy"] and report["policy"]["error"]:
        faults["policy"] = report["policy"]["error"]
    agent = report["agent"]
    if wants_agent and not agent["running"]:
        faults["agent"] = "the agent is not running"
    elif wants_api and agent.get("api") != "watching":
        faults["agent"] = (
            f"the agent cannot watch the API server: {agent.get('api_error') or 'no answer yet'}"
        )
    # A helper from before findings had codes reports none.
    faults |= {
        each["code"]: each["message"] for each in report.get("findings", ()) if each["code"] in _FAULTS
    }

    for row in report["containers"] + report["pods"]:
        name = "/".join(row[key] for key in ("namespace", "pod", "container") if key in row)
        key = row.get("container_id") or row["pod_uid"]
        if row.get("reason") in ("cgroup_not_found", "no_kernel_burst"):
            faults[key] = f"{name}: {row['reason'].replace('_', ' ')}"
        elif row["planned_burst_us"] is not None and report["mode"] == "enforce":
            # A pod's burst moves as its containers come and go; only the same gap twice is a fault.
            gap = f"burst is {row['actual_burst_us']} us, not {row['planned_burst_us']} us"
            faults[key if "container" in row else f"{key} {gap}"] = f"{name}: {gap}"
    return {key: printable(fault) for key, fault in faults.items()}
