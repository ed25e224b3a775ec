"""A line for each container whose burst or terms of lending would change, for Ansible's --diff."""

from __future__ import annotations

from ..cpuburst.base.text import printable
from ..cpuburst.policy.decide import decide
from ..cpuburst.status.render import milliseconds
from ..cpuburst.status.report import Report, decision_row
from ..cpuburst.status.terms import lending_words
from .grant_changes import Rollout


def containers_diff(rows: list[Report], rollout: Rollout) -> tuple[str, str]:
    """Before and after. `rows` are the node's report under the new policy."""
    terms = {
        old.container.id: [list(lending_words(decision_row(pod, each))) for each in (old, new)]
        for pod in rollout.pods
        for old, new in zip(decide(rollout.before, pod), decide(rollout.new, pod))
    }
    before, after = [], []
    for row in rows:
        had, has = terms.get(row["container_id"], ([], []))
        planned_us = row["planned_burst_us"]
        if planned_us is not None or had != has:
            before.append(_line(row, row["actual_burst_us"], had) + "\n")
            burst_us = row["actual_burst_us"] if planned_us is None else planned_us
            after.append(f"{_line(row, burst_us, has)} ({printable(_why(row))})\n")
    return "".join(before), "".join(after)


def _line(row: Report, burst_us: int | None, terms: list[str]) -> str:
    gets = ", ".join([f"burst {milliseconds(burst_us) or 'none'}", *terms])
    return printable(f"{row['namespace']}/{row['pod']}/{row['container']}: {gets}")


def _why(row: Report) -> str:
    if row["annotation"]:
        return f"annotation {row['annotation']}"
    return f"rule {row['rule']}" if row["rule"] else str(row["reason"]).replace("_", " ")
