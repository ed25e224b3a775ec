"""Reports as tables and lines for people."""

from __future__ import annotations

from collections.abc import Iterator

from ..policy.values import MAX_CPUS
from ..util.text import printable, table
from .status import Report


def milliseconds(microseconds: int | None) -> str | None:
    return None if microseconds is None else f"{microseconds / 1000:.3f}".rstrip("0").rstrip(".") + "ms"


def _limit(row: Report) -> str | None:
    return row["limit_us"] and f"{round(row['limit_us'] * 1000 / row['period_us'])}m"


def _throttled(row: Report) -> str | None:
    return None if row["periods"] is None else f"{row['throttled_periods']}/{row['periods']}"


def lending_words(row: Report) -> Iterator[str]:
    """The terms on which a container may borrow, in the policy's own words."""

    def quota(key: str) -> str:
        percent, millicores = 100 * row[key] / row["limit_us"], 1000 * row[key] / row["period_us"]
        return "unlimited" if millicores >= 1000 * MAX_CPUS else f"{round(percent)}% ({round(millicores)}m)"

    if row["max_quota_us"]:
        yield f"max_quota {quota('max_quota_us')}"
    if row["lend_by"]:
        yield f"lend_by {row['lend_by']}"
    if row["quota_budget_seconds"]:
        yield f"quota_budget {row['quota_budget_seconds']:.12g}s"
    if row["startup_quota_us"]:
        yield f"startup_quota {quota('startup_quota_us')}"
        yield f"startup_time {row['startup_time_seconds']:g}s"
    if row["priority"] not in (None, "normal"):
        yield f"priority {row['priority']}"


def _notes(row: Report) -> Iterator[str]:
    yield row["reason"].replace("_", " ")
    if row["annotation"]:
        yield row["annotation"]
    if row["clamped"]:
        yield "clamped"
    yield from lending_words(row)
    if row.get("quota_raised"):
        yield f"quota raised to {milliseconds(row['quota_us'])}"
    if row.get("resizing"):
        yield "resizing"
    if row.get("foreign_burst"):
        yield "burst set by someone else"
    if row.get("planned_burst_us") is not None:
        yield f"to be set to {milliseconds(row['planned_burst_us'])}"
    if row["annotation_error"]:
        yield f"annotation ignored: {row['annotation_error']}"


def containers_table(rows: list[Report], *, on_node: bool) -> str:
    if not rows:
        return "No containers."
    header = [
        "NAMESPACE",
        "POD",
        "CONTAINER",
        "RULE",
        "LIMIT",
        "WANTED",
        *["ACTUAL", "THROTTLED"] * on_node,
        "REASON",
    ]
    lines = []
    for row in rows:
        names = [row["namespace"], row["pod"], row["container"], row["rule"]]
        live = [milliseconds(row["actual_burst_us"]), _throttled(row)] if on_node else []
        lines.append(
            [*names, _limit(row), milliseconds(row["wanted_burst_us"]), *live, ", ".join(_notes(row))]
        )
    return table(header, lines)


def _loans_table(rows: list[Report]) -> str:
    lines = []
    for row in rows:
        each = row["lending"]
        budget = each["budget_cpu_seconds"]
        lines.append(
            [
                *(row[key] for key in ("namespace", "pod", "container")),
                each["lend_by"]
                + " (starting)" * each["starting"]
                + " (sustained)" * each.get("sustained", False),
                each["priority"],
                f"{round(each['loan_cpus'] * 1000)}m",
                f"{each['borrowed_cpu_seconds']:.1f}s",
                "unlimited" if budget is None else f"{each['budget_left_cpu_seconds']:.1f}s of {budget:.1f}s",
                each["refused"] and each["refused"].replace("_", " "),
            ]
        )
    header = [
        "NAMESPACE",
        "POD",
        "CONTAINER",
        "LENT BY",
        "PRIORITY",
        "ON LOAN",
        "BORROWED",
        "BUDGET",
        "REFUSED",
    ]
    return table(header, lines)


def _agent(agent: Report) -> Iterator[str]:
    if not agent["running"] or "nri" not in agent:
        yield "Agent: " + ("starting" if agent["running"] else "not running")
        return
    yield f"Agent: NRI {agent['nri']}; API {agent['api']}; {agent['repairs']} repairs"
    yield from (f"Failed: {error}" for error in agent.get("errors", ()))


def node_warnings(report: Report) -> list[str]:
    agent = report["agent"]
    warnings = [f"something keeps rewriting the burst of {name}" for name in agent.get("contested", ())]
    if error := agent.get("events_error"):
        warnings.append(f"Events are not posted: {error}")
    return [*warnings, *report["warnings"]]


def node_text(report: Report) -> str:
    lines = [
        f"State: {report['state']}" + ", in report mode: nothing is written" * (report["mode"] == "report")
    ]
    if report["lending_disabled"]:
        lines.append("Lending: switched off until `cpuburst enable`")
    if policy := report["policy"]:
        lines.append(f"Policy: {policy['path']} ({policy['hash']})")
        lines += [f"Warning: {warning}" for warning in policy["warnings"]]
    lines += _agent(report["agent"])
    lines += [f"Warning: {warning}" for warning in node_warnings(report)]
    lines += [f"Failed: {failure}" for failure in report["failures"]]
    sections = ["\n".join(map(printable, lines)), containers_table(report["containers"], on_node=True)]
    if borrowers := [row for row in report["containers"] if row["lending"]]:
        sections.append(_loans_table(borrowers))
    if report["pods"]:
        bandwidth = ("quota_us", "wanted_burst_us", "actual_burst_us")
        rows = [
            [pod["namespace"], pod["pod"], *(milliseconds(pod[key]) for key in bandwidth), _throttled(pod)]
            for pod in report["pods"]
        ]
        sections.append(table(["NAMESPACE", "POD", "POD QUOTA", "WANTED", "ACTUAL", "THROTTLED"], rows))
    return "\n\n".join(sections)


def preflight_text(report: Report) -> str:
    kernel, runtime, kubelet = report["kernel"], report["runtime"], report["kubelet"]
    word = {True: "yes", False: "no", None: "unknown"}
    rows = [
        ("Platform", report["platform"]),
        ("Kernel", f"{kernel['release']} (upstream {kernel['upstream'] or 'unknown'})"),
        ("Burst", f"{word[kernel['burst']]} (by {kernel['burst_found_by']})"),
        ("Burst reset bug", kernel["burst_reset_bug"]),
        ("Cgroup mode", report["cgroup_mode"]),
        ("Cpu controller", word[report["cpu_controller"]]),
        ("Kubelet", "running" if kubelet["running"] else "not seen"),
        ("Kubelet's driver", kubelet["cgroup_driver"]),
        ("Runtime", runtime["error"] or f"{runtime['name']} {runtime['version']} at {runtime['socket']}"),
        ("Runtime's driver", runtime["cgroup_driver"]),
        ("NRI", runtime["nri"]),
        (
            "Resize signals",
            ", ".join(name for name, found in report["resize_signals"].items() if found) or "none",
        ),
        ("systemd", report["systemd"]["version"]),
        ("Python", report["python"]["version"]),
        *(("Warning", f"{warning['cause']}. {warning['remedy']}.") for warning in report["warnings"]),
        ("Verdict", f"{report['verdict']}: {report['summary']}"),
    ]
    return table(["CHECK", "RESULT"], rows)
