"""`burst_teams`: what each team is granted, and holding its rules to that."""

from __future__ import annotations

import contextlib
import fnmatch
import functools
import itertools
import re
import string
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from ...module_utils.cpuburst.policy import values
from ...module_utils.cpuburst.policy.diagnostics import Diagnostic, Diagnostics, below, placed_items
from ...module_utils.cpuburst.policy.matching import NAMESPACE, Globs, Match, parse_globs
from ...module_utils.cpuburst.policy.schema import AnnotationScope, LendingPolicy, Policy, Rule
from ...module_utils.cpuburst.policy.values import PRIORITIES, THE_LIMIT, UNLIMITED, Quota
from ...module_utils.cpuburst.util.errors import BadInput
from ...module_utils.cpuburst.util.text import quoted
from ..fleet.hosts import some_of

_CAPS: dict[str, Callable[[object, str], Any]] = {
    "max_quota": values.parse_quota,
    "max_startup_quota": values.parse_quota,
    "max_startup_time": values.parse_startup_time,
    "max_priority": values.parse_priority,
}

_ALPHABET = frozenset(string.ascii_lowercase + string.digits + "-")


class Team(NamedTuple):
    namespaces: Globs
    max_quota: Quota = THE_LIMIT
    max_startup_quota: Quota = THE_LIMIT
    # Without a cap, a start that lasts an hour would stand in for a max_quota.
    max_startup_time: float = 120
    max_priority: str = "normal"


def parse_teams(value: object, diagnostics: Diagnostics) -> dict[str, Team | None]:
    """None for a team whose entry has a mistake."""
    if not isinstance(value, dict):
        diagnostics.refuse(
            "burst_teams", f"must be a map from each team's name to its grant, not {quoted(value)}"
        )
        return {}
    teams: dict[str, Team | None] = {}
    for name, entry in value.items():
        place, team, known = below("burst_teams", name), None, len(diagnostics.mistakes)
        # No slash, so that no team can name a rule as if it were another's.
        if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z0-9][-\w.]{0,62}", name, re.ASCII):
            diagnostics.refuse(place, "a team's name is text of up to 63 letters, digits, '-', '_' and '.'")
        with diagnostics.caught():
            team = _team(entry, place, diagnostics)
        teams[str(name)] = team if len(diagnostics.mistakes) == known else None
    valid = [(name, team) for name, team in teams.items() if team]
    for (first, ours), (second, theirs) in itertools.combinations(valid, 2):
        if shared := _shared(ours.namespaces, theirs.namespaces):
            cause = f"the namespace {quoted(shared)} would belong to {first} too; give each to one team"
            diagnostics.refuse(f"burst_teams.{second}.namespaces", cause)
    return teams


def _team(entry: object, place: str, diagnostics: Diagnostics) -> Team:
    fields, caps = diagnostics.fields(entry, place, ("namespaces", *_CAPS)), {}
    for key in (key for key in _CAPS if key in fields):
        with diagnostics.caught():
            caps[key] = _CAPS[key](fields[key], f"{place}.{key}")
    if not fields.get("namespaces"):
        raise BadInput(f"{place}.namespaces", "is missing or empty; name the namespaces that the team owns")
    return Team(parse_globs(fields["namespaces"], f"{place}.namespaces", NAMESPACE, diagnostics), **caps)


def _shared(ours: Globs, theirs: Globs) -> str | None:
    return _shared_by_patterns(ours.patterns, theirs.patterns)


# Every two teams are compared, for every policy of a fleet.
@functools.cache
def _shared_by_patterns(first: tuple[str, ...], second: tuple[str, ...]) -> str | None:
    ours, theirs = Globs(first), Globs(second)
    plain = (
        name
        for one, other in ((ours, theirs), (theirs, ours))
        for name in one.patterns
        if not is_glob(name) and name in other
    )
    pairs = itertools.product(filter(is_glob, ours.patterns), filter(is_glob, theirs.patterns))
    return next(filter(None, itertools.chain(plain, itertools.starmap(common_name, pairs))), None)


def confined(rule: Mapping[str, Any], team: Team) -> dict[str, Any]:
    """The rule, with the grant in place of each default that would exceed it."""
    filled, match, usual = dict(rule), rule.get("match"), LendingPolicy()
    if isinstance(match, str) and match.strip().lower() == "all":
        filled["match"] = {"namespaces": list(team.namespaces.patterns)}
    elif isinstance(match, dict) and match:
        filled["match"] = {"namespaces": list(team.namespaces.patterns)} | match
    boosts = _lends(rule.get("startup_quota"))
    if (boosts or _lends(rule.get("max_quota"))) and _is_over(usual.priority, team.max_priority):
        filled.setdefault("priority", team.max_priority)
    if boosts and usual.startup_s > team.max_startup_time:
        filled.setdefault("startup_time", f"{team.max_startup_time:g}s")
    return filled


def excesses(rule: Mapping[str, Any], team: Team) -> Iterator[Diagnostic]:
    """Where the rule asks for more than the grant. A value that cannot be read is the parser's to report."""
    match = rule.get("match")
    written = match.get("namespaces") if isinstance(match, dict) else None
    for place, pattern in placed_items(written, "match.namespaces"):
        if isinstance(pattern, str) and pattern.strip() and not _is_granted(pattern.strip(), team.namespaces):
            granted = ", ".join(team.namespaces.patterns)
            yield Diagnostic(
                place,
                f"{quoted(pattern)} is neither a namespace of the team nor one of its globs ({granted})",
            )
    for key, cap in (("max_quota", "max_quota"), ("startup_quota", "max_startup_quota")):
        with contextlib.suppress(BadInput):
            asked, most = values.parse_quota(rule.get(key), key), getattr(team, cap)
            if not asked.is_within(most):
                in_other_unit = (asked.millicores is None) != (most.millicores is None)
                if most.lends and in_other_unit and asked != UNLIMITED:
                    fault = f"is over the team's {cap} of {most} for some limits; write it in the same unit"
                else:
                    fault = f"is over the team's {cap} of {most}"
                yield Diagnostic(key, f"{asked} {fault}")
    with contextlib.suppress(BadInput):
        if (seconds := values.parse_startup_time(rule.get("startup_time"), "")) > team.max_startup_time:
            cause = f"{seconds:g}s is over the team's max_startup_time of {team.max_startup_time:g}s"
            yield Diagnostic("startup_time", cause)
    with contextlib.suppress(BadInput):
        if _is_over(priority := values.parse_priority(rule.get("priority"), ""), team.max_priority):
            yield Diagnostic("priority", f"{priority} is over the team's max_priority of {team.max_priority}")


def annotation_grants(teams: Mapping[str, Team], policy: Policy) -> list[dict[str, Any]]:
    """For the node: an annotation takes its priority and start-up time from any rule that matches its pod."""
    scope = policy.annotations
    if not scope or not scope.caps.lends:
        return []
    offered = {LendingPolicy(), *(rule.terms.lending for rule in policy.rules)}
    return [
        {
            "namespaces": list(team.namespaces.patterns),
            "max_priority": team.max_priority,
            "max_startup_time": f"{team.max_startup_time:g}s",
        }
        for team in teams.values()
        if _shared(team.namespaces, scope.namespaces)
        and any(
            _is_over(each.priority, team.max_priority) or each.startup_s > team.max_startup_time
            for each in offered
        )
    ]


def open_to_teams(rule: Rule, teams: Mapping[str, Team]) -> str | None:
    """Why a platform's rule leads around grants: a team chooses its pods' names, labels and class."""
    terms, namespaces = rule.terms, rule.match.namespaces
    is_everywhere = namespaces is None or "*" in namespaces.patterns
    if not terms.lends or not is_everywhere or rule.match._replace(namespaces=None) == Match():
        return None
    names = [
        name
        for name, team in teams.items()
        if not terms.max_quota.is_within(team.max_quota)
        or not terms.startup_quota.is_within(team.max_startup_quota)
        or _is_over(terms.lending.priority, team.max_priority)
        or (terms.startup_quota.lends and terms.lending.startup_s > team.max_startup_time)
    ]
    if not names:
        return None
    return (
        "any team can make its pods match this, and the rule lends more than the grant of "
        f"{some_of(names, 3)}; name the namespaces that it is for"
    )


def ways_around(teams: Mapping[str, Team], scope: AnnotationScope) -> Iterator[Diagnostic]:
    """A team writes its own pods' annotations, and their quotas are held to the policy's caps alone."""
    for key, most in (("max_quota", scope.caps.max_quota), ("max_startup_quota", scope.caps.startup_quota)):
        names = [
            name
            for name, team in teams.items()
            if not most.is_within(getattr(team, key)) and _shared(team.namespaces, scope.namespaces)
        ]
        if names:
            cause = f"lets pods ask for {most}, which is over the {key} in burst_teams of {', '.join(names)}"
            yield Diagnostic(f"burst_policy.annotations.{key}", cause)


def _is_granted(pattern: str, granted: Globs) -> bool:
    # As a name, `pay-*` would pass for a grant of `pay-?`.
    return pattern in (granted.patterns if is_glob(pattern) else granted)


def _is_over(priority: str, cap: str) -> bool:
    return PRIORITIES.index(priority) > PRIORITIES.index(cap)


def _lends(quota: object) -> bool:
    try:
        return values.parse_quota(quota, "").lends
    except BadInput:
        return False


def is_glob(pattern: str) -> bool:
    return any(mark in pattern for mark in "*?[")


def common_name(first: str, second: str) -> str | None:
    """A shortest name that both match, found by walking through the two side by side."""
    left, right = _steps(first), _steps(second)
    # Each entry: how many steps of either glob are done, and the name so far.
    queue, seen = deque([(0, 0, "")]), set()
    while queue:
        i, j, name = queue.popleft()
        # A name neither starts nor ends with a hyphen.
        state = (i, j, name == "", name.endswith("-"))
        if state in seen:
            continue
        seen.add(state)
        if i == len(left) and j == len(right) and name and not name.endswith("-"):
            return name
        (ours, we_repeat), (theirs, they_repeat) = _at(left, i), _at(right, j)
        if we_repeat:
            queue.appendleft((i + 1, j, name))
        if they_repeat:
            queue.appendleft((i, j + 1, name))
        if shared := (ours & theirs) - ({"-"} if name == "" else set()):
            queue.append((i + (not we_repeat), j + (not they_repeat), name + max(shared)))
    return None


def _at(steps: tuple[tuple[frozenset[str], bool], ...], index: int) -> tuple[frozenset[str], bool]:
    return steps[index] if index < len(steps) else (frozenset(), False)


@functools.cache
def _steps(pattern: str) -> tuple[tuple[frozenset[str], bool], ...]:
    """For each part of the glob, the characters that it takes, and whether it takes any number of them."""
    return tuple(
        (frozenset(fnmatch.filter(_ALPHABET, part)), part == "*")
        for part in re.findall(r"\[.*?\]|.", pattern)
    )
