"""The summary at the end of the playbook site."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

from ...module_utils.cpuburst.util.text import printable
from .hosts import Findings, FleetReport, count, some_of, warning_lines

# Losses first, so that they are never among the lines that are left out.
_CHANGES = {"lost": "Lost", "less": "Less", "gained": "Gained", "more": "More"}
_MOST_CHANGE_LINES = 20
_BRAKES = {"disabled": "The brake is on", "lending_disabled": "The brake on lending is on"}


def rollout(hostvars: Findings) -> FleetReport:
    findings = {host: _findings(variables) for host, variables in hostvars.items()}
    grants = {host: found["grants"] for host, found in findings.items() if found["grants"]}
    lines = [*_verdicts(findings), *_brakes(findings), *_changes(grants), *_idle_rules(grants)]
    lines += warning_lines({host: found["warnings"] for host, found in findings.items()})
    return FleetReport({"summary": lines}, "\n".join(map(printable, lines)), _failure(findings))


def _failure(findings: Findings) -> str | None:
    if all(found["preflight"].get("verdict") == "unsupported" for found in findings.values()):
        return "Nothing was done, as every host was skipped as unsupported"
    if hosts := [host for host, found in findings.items() if found["withheld"]]:
        return f"Containers get less than the policy says on {some_of(hosts)}; see the warnings above"
    return None


def _findings(variables: Mapping[str, Any]) -> dict[str, Any]:
    """What the roles registered on a host. Each is empty where its task did not run."""
    configured, removed = variables.get("_burst_configured", {}), variables.get("_burst_removed", {})
    # Facts may be cached from an earlier run, and a removal gathers none.
    facts = {} if variables.get("burst_state") == "absent" else variables.get("ansible_facts", {})
    node, nri = variables.get("burst_result", {}).get("node", {}), variables.get("containerd_nri_status", {})
    got_nri = nri.get("state") == "enabled" and variables.get("_containerd_nri_result", {}).get("changed")
    return {
        "preflight": facts.get("burst_preflight", {}),
        "warnings": node.get("warnings", ()),
        "withheld": node.get("withheld") and not got_nri,
        "nri": nri,
        "brake": configured.get("brake", ""),
        "grants": configured.get("grants") or removed.get("grants", {}),
    }


def _verdicts(findings: Findings) -> list[str]:
    verdicts: Counter[str] = Counter()
    lines = []
    for host, found in findings.items():
        if not (preflight := found["preflight"]):
            continue
        verdict = "skipped" if preflight["verdict"] == "unsupported" else preflight["verdict"]
        verdicts[verdict] += 1
        if verdict != "ready":
            lines.append(f"{host}: {verdict}: {preflight['summary']}")
        if found["nri"].get("state") == "restart-pending":
            lines.append(f"{host}: containerd restart pending")
    counts = ", ".join(f"{number} {verdict}" for verdict, number in verdicts.items())
    return [counts or "no node provisioned", *lines]


def _brakes(findings: Findings) -> Iterator[str]:
    for state, words in _BRAKES.items():
        if hosts := [host for host, found in findings.items() if found["brake"] == state]:
            yield (
                f"{words} for {count(len(hosts), 'host')} ({some_of(hosts)}), and stays on."
                " The policy takes full effect there after cpuburst.node.enable."
            )


def _changes(grants: Findings) -> Iterator[str]:
    groups: dict[tuple[str, str, str], list[tuple[str, str]]] = {}
    for host, found in grants.items():
        for each in found.get("changes", ()):
            groups.setdefault((each["change"], each["what"], each["source"]), []).append(
                (host, each["container"])
            )

    def containers(*changes: str) -> int:
        return len({each for key, members in groups.items() if key[0] in changes for each in members})

    unknown = [host for host, found in grants.items() if "error" in found]
    if len(unknown) < len(grants):
        yield f"{count(containers('gained', 'more'), 'container')} gained, {containers('lost', 'less')} lost"
    order = sorted(groups, key=lambda key: (list(_CHANGES).index(key[0]), -len(groups[key]), key))
    for change, what, source in order[:_MOST_CHANGE_LINES]:
        hosts, names = zip(*groups[change, what, source])
        yield (
            f"{_CHANGES[change]} {what} of {source}: {count(len(names), 'container')}"
            f" on {count(len(set(hosts)), 'host')} ({some_of(sorted(names), 3)})"
        )
    if len(order) > _MOST_CHANGE_LINES:
        yield f"and {len(order) - _MOST_CHANGE_LINES} more such lines; --diff shows each container's burst"
    if unknown:
        yield f"Not counted, as their pods could not be listed: {some_of(unknown)}"


def _idle_rules(grants: Mapping[str, Mapping[str, Any]]) -> Iterator[str]:
    outcomes: dict[str, set[str]] = {}
    for found in grants.values():
        for rule, outcome in found.get("rules", {}).items():
            outcomes.setdefault(rule, set()).add(outcome)
    idle = {rule: seen for rule, seen in outcomes.items() if "decides" not in seen}
    if unmatched := [rule for rule, seen in idle.items() if seen == {"matches_nothing"}]:
        yield f"Rules that matched nothing on any host of this run: {', '.join(unmatched)}"
    if beaten := [rule for rule in idle if rule not in unmatched]:
        yield f"Rules that matched only what is excluded or an earlier rule takes: {', '.join(beaten)}"
