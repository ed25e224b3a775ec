"""One ordinary policy, from `burst_policy`, `burst_extra_rules` and the teams' files."""

from __future__ import annotations

import copy
import itertools
import json
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Optional

from ...module_utils.cpuburst.policy.diagnostics import (
    MOST_DIAGNOSTICS,
    Diagnostic,
    Diagnostics,
    placed_items,
)
from ...module_utils.cpuburst.policy.parse import MAX_RULES, check_policy
from ...module_utils.cpuburst.policy.schema import Policy
from ...module_utils.cpuburst.util.errors import BadInput
from ...module_utils.cpuburst.util.text import printable, quoted
from ..policy_document import below_variable, policy_document, policy_text
from .notes import Locate, Note, Source, placed
from .team_files import read_team_file, team_paths
from .teams import Team, annotation_grants, confined, excesses, open_to_teams, parse_teams, ways_around

# The variables that make up a policy.
PARTS = ("burst_policy", "burst_extra_rules", "burst_teams", "burst_teams_dir")


class RuleOrigin(NamedTuple):
    source: Source = Source()
    team: str | None = None


class Joined(NamedTuple):
    mistakes: list[Note]
    warnings: list[Note]
    # These three are there only without mistakes. The text is that of the node's file.
    text: str | None = None
    origins: Mapping[str, RuleOrigin] = {}
    lends: bool = False


class _Entry(NamedTuple):
    """A rule, and where it was written."""

    rule: Any
    place: str
    locate: Locate
    team: str | None = None

    @property
    def name(self) -> str | None:
        name = self.rule.get("name") if isinstance(self.rule, dict) else None
        return printable(name.strip()) or None if isinstance(name, str) else None

    def note(self, code: str, rest_of_place: str, cause: str) -> Note:
        place = self.place + rest_of_place
        return Note(code, place, cause, self.locate(place), self.name and self.name[:253])


def join(parts: Mapping[str, Any], locate: Locate, inventories: Sequence[str] = ()) -> Joined:
    """`parts` has the values of PARTS, and `inventories` the files and folders given with -i."""
    diagnostics, in_files = Diagnostics(strict=True, raises=False), list[Note]()
    teams = {} if parts.get("burst_teams") is None else parse_teams(parts["burst_teams"], diagnostics)
    of_teams = list[_Entry]()
    document: Any = {"rules": []}
    with diagnostics.caught():
        of_teams += _team_entries(teams, parts.get("burst_teams_dir"), inventories, in_files)
    entries = _extra_entries(parts.get("burst_extra_rules"), locate, diagnostics)
    known = len(diagnostics.mistakes)
    with diagnostics.caught():
        document = policy_document(parts.get("burst_policy"))
    own = document.get("rules", []) if isinstance(document, dict) else None
    if isinstance(own, list) and len(diagnostics.mistakes) == known:
        entries += _with_teams(own, of_teams, bool(teams), locate, diagnostics)
    else:
        entries += of_teams
    if isinstance(own, list) and (own or entries):
        document = copy.copy(document)
        document["rules"] = [_keeping_its_name(entry, index) for index, entry in enumerate(entries)]

    checked = check_policy(document)
    mistakes = placed("invalid", diagnostics.mistakes, locate) + in_files
    for each in checked.mistakes:
        note = _traced("invalid", each, entries, locate)
        is_count = each.place == "rules" and len(entries) > MAX_RULES
        mistakes.append(_of_largest_part(note, entries, lambda _rule: 1) if is_count else note)
    if mistakes or not checked.policy:
        return Joined(sorted(mistakes, key=lambda note: (note.source.file or "", note.source.line or 0)), [])
    granted = {name: team for name, team in teams.items() if team}
    if grants := annotation_grants(granted, checked.policy):
        scope = document["annotations"]
        document = {**document, "annotations": {**scope, "grants": [*scope.get("grants", ()), *grants]}}
    try:
        text = policy_text(document)
    except BadInput as error:
        note = Note("invalid", error.place, error.cause, locate(error.place))
        return Joined([_of_largest_part(note, entries, lambda rule: len(json.dumps(rule, indent=8)))], [])
    warnings = placed("no_effect", diagnostics.warnings, locate)
    warnings += [_traced("no_effect", each, entries, locate) for each in checked.warnings]
    warnings += _ways_around_grants(granted, checked.policy, entries, locate)
    origins = {
        rule.name: RuleOrigin(entry.locate(entry.place), entry.team)
        for rule, entry in zip(checked.policy.rules, entries)
    }
    return Joined([], warnings, text, origins, checked.policy.scales)


def _of_largest_part(note: Note, entries: Sequence[_Entry], size: Callable[[Any], int]) -> Note:
    """A policy that is too large is the mistake of whoever wrote the most of it."""
    sizes = Counter[Optional[str]]()
    for entry in entries:
        sizes[entry.team] += size(entry.rule)
    team, most = max(sizes.items(), key=lambda each: each[1], default=(None, 0))
    if team is None:
        return note
    source = next(entry for entry in entries if entry.team == team).locate("rules")
    cause = f"are the largest part ({most / sum(sizes.values()):.0%}) of a policy that {note.cause}"
    return Note("team_file", "rules", cause, source)


def _ways_around_grants(
    teams: Mapping[str, Team], policy: Policy, entries: Sequence[_Entry], locate: Locate
) -> Iterator[Note]:
    if policy.annotations:
        yield from placed("over_grant", ways_around(teams, policy.annotations), locate)
    for rule, entry in zip(policy.rules, entries):
        if entry.team is None and (cause := open_to_teams(rule, teams)):
            yield entry.note("over_grant", ".match", cause)


def _extra_entries(rules: object, locate: Locate, diagnostics: Diagnostics) -> list[_Entry]:
    if not isinstance(rules, list):
        if rules is not None:
            diagnostics.refuse("burst_extra_rules", f"must be a list of rules, not {quoted(rules)}")
        return []
    return [_Entry(rule, place, locate) for place, rule in placed_items(rules, "burst_extra_rules")]


def _team_entries(
    teams: Mapping[str, Team | None], folder: object, inventories: Sequence[str], mistakes: list[Note]
) -> Iterator[_Entry]:
    if not folder:
        if teams:
            raise BadInput("burst_teams", "needs burst_teams_dir, the folder of the teams' files")
        return
    for name, path in team_paths(str(folder), teams, inventories, mistakes).items():
        file, team, over = read_team_file(path), teams[name], list[Note]()
        for place, rule in placed_items(file.rules, "rules"):
            entry = _Entry(rule, place, file.locate, name)
            if isinstance(rule, dict):
                # A name that is no text stays, for the parser to refuse.
                own = rule["name"].strip() if entry.name else place
                named = {"name": f"{name}/{own}"} if entry.name or "name" not in rule else {}
                entry = entry._replace(rule=(confined(rule, team) if team else rule) | named)
                found = itertools.islice(excesses(rule, team) if team else (), MOST_DIAGNOSTICS - len(over))
                over += [entry.note("over_grant", f".{each.place}", each.cause) for each in found]
            yield entry
        mistakes += file.mistakes + over


def _with_teams(
    rules: list[Any], of_teams: list[_Entry], has_teams: bool, locate: Locate, diagnostics: Diagnostics
) -> list[_Entry]:
    entries, included = [], False
    for place, rule in placed_items(rules, "burst_policy.rules"):
        if not isinstance(rule, dict) or "include" not in rule:
            entries.append(_Entry(rule, place, locate))
            continue
        if rule != {"include": "teams"}:
            diagnostics.refuse(f"{place}.include", "write `include: teams`, with no other key beside it")
        elif included:
            diagnostics.refuse(f"{place}.include", "the teams' rules are already included above")
        elif not has_teams:
            diagnostics.warn(f"{place}.include", "includes nothing, as burst_teams names no team")
        entries += [] if included else of_teams
        included = True
    if has_teams and not included:
        diagnostics.refuse(
            "burst_policy.rules", "lacks `- include: teams`, which says where the teams' rules go"
        )
    return entries if included else entries + of_teams


def _keeping_its_name(entry: _Entry, index: int) -> Any:
    """A rule without a name is called by its place, which must not move whenever a team adds a rule."""
    name = entry.place.removeprefix("burst_policy.")
    if not isinstance(entry.rule, dict) or "name" in entry.rule or name == f"rules[{index}]":
        return entry.rule
    named = copy.copy(entry.rule)
    named["name"] = name
    return named


def _traced(code: str, diagnostic: Diagnostic, entries: Sequence[_Entry], locate: Locate) -> Note:
    """From its place in the joined policy to the one where it was written."""
    found = re.match(r"rules\[(\d+)\]", diagnostic.place)
    if not found or int(found[1]) >= len(entries):
        place = below_variable(diagnostic.place)
        return Note(code, place, diagnostic.cause, locate(place))
    index, rest, cause = int(found[1]), diagnostic.place[found.end() :], diagnostic.cause
    entry = entries[index]
    namesakes = [other for other in entries[:index] if other.name == entry.name]
    if rest == ".name" and entry.name and namesakes:
        first = namesakes[0]
        at = f" at {source}" if (source := str(first.locate(first.place))) else ""
        cause = f"{quoted(entry.name)} is already the name of {first.place}{at}"
    return entry.note(code, rest, cause)
