"""What the fleet reports share: a host's registered task results in, text and JSON out."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from ...module_utils.cpuburst.util.text import printable

# What each host's tasks registered, by host name.
Findings = Mapping[str, Mapping[str, Any]]

_NO_PYTHON = (
    r"interpreter.* (was )?not found|need to set the interpreter|python[0-9.]*: (not found|No such file)"
)
_NO_SUDO = (
    r"(sudo|su|become) password|privilege escalation|sudoers|may not run sudo"
    r"|sudo: .*(not found|password)|not allowed to execute"
)
_LONGEST_REASON = 300
_MOST_WARNINGS = 30


class FleetReport(NamedTuple):
    document: dict[str, Any]
    text: str
    # Why the playbook must fail, if it must.
    failure: str | None = None


def why_no_answer(result: Mapping[str, Any]) -> tuple[str, str]:
    """A word and a reason for a host whose module gave no result."""
    message, output = _one_line(result.get("msg")), _one_line(result.get("module_stderr"))
    everything = f"{message} {output} {_one_line(result.get('module_stdout'))}"
    if re.search(_NO_SUDO, everything, re.IGNORECASE):
        return "no_sudo", "cannot become root; allow sudo, or pass --ask-become-pass"
    if result.get("unreachable"):
        return "unreachable", message.removeprefix("Task failed: ")[:_LONGEST_REASON]
    if re.search(_NO_PYTHON, everything):
        return "no_python", "no Python was found; install 3.9 or later, or set ansible_python_interpreter"
    return "error", f"{message} {output}".strip()[:_LONGEST_REASON]


def lines_by_reason(rows: Iterable[Mapping[str, Any]]) -> list[str]:
    """For the rows that have a `reason`. Hosts with the same one share a line."""
    hosts: dict[str, list[str]] = {}
    for row in rows:
        if row["reason"]:
            hosts.setdefault(f"{row['state']}: {row['reason']}", []).append(row["host"])
    return [printable(f"{some_of(names)}: {reason}") for reason, names in hosts.items()]


def warning_lines(warnings: Mapping[str, Iterable[str]]) -> list[str]:
    """Hosts with the same warning share a line, and the most widespread comes first."""
    hosts: dict[str, list[str]] = {}
    for host, of_host in warnings.items():
        for warning in of_host:
            hosts.setdefault(warning, []).append(host)
    order = sorted(hosts, key=lambda warning: -len(hosts[warning]))
    lines = [printable(f"Warning on {some_of(hosts[each])}: {each}") for each in order[:_MOST_WARNINGS]]
    hidden = len(order) - _MOST_WARNINGS
    return lines + [f"and {hidden} more warnings, which are in the JSON of status"] * (hidden > 0)


def _one_line(text: object) -> str:
    return " ".join(str(text or "").split())


def count(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"


def tally(words: Iterable[str]) -> str:
    counts = Counter(words)
    parts = ", ".join(f"{number} {word}" for word, number in counts.most_common())
    return f"{count(sum(counts.values()), 'host')}: {parts}"


def some_of(hosts: list[str], most: int = 5) -> str:
    return ", ".join(hosts[:most]) + (f" and {len(hosts) - most} more" if len(hosts) > most else "")
