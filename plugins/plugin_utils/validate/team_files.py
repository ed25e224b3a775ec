"""The files in `burst_teams_dir`. They are read as plain YAML, as Ansible would template them."""

from __future__ import annotations

import functools
import re
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from ...module_utils.cpuburst.policy.diagnostics import Diagnostics
from ...module_utils.cpuburst.policy.parse import MAX_POLICY_BYTES, MAX_RULES
from ...module_utils.cpuburst.policy.values import suggestion
from ...module_utils.cpuburst.util.errors import BadInput
from ...module_utils.cpuburst.util.files import read_input
from ...module_utils.cpuburst.util.text import quoted
from ..yaml_text import yaml_document
from .notes import Children, Locate, Note, Source, placed, short_path, source_within

_ENDINGS = (".yml", ".yaml")


class TeamFile(NamedTuple):
    rules: list[Any]
    locate: Locate
    mistakes: list[Note]


def team_paths(
    folder: str, teams: Collection[str], inventories: Iterable[str], mistakes: list[Note]
) -> dict[str, Path]:
    paths: dict[str, Path] = {}
    for path in _entries(folder, inventories):
        team, is_yaml = path.stem, path.suffix in _ENDINGS
        meant = [
            name
            for name in teams
            if path.name.lower().startswith(f"{name.lower()}.") or path.name.lower() == name.lower()
        ]
        if is_yaml and team in paths:
            cause = f"the team has {paths[team].name} too; keep one of the two"
        elif is_yaml and team in teams:
            paths[team] = path
            continue
        elif meant:
            cause = f"is not read; a team's rules belong in {meant[0]}.yml"
        elif is_yaml:
            hint = suggestion(team, list(teams)) if teams else "there are none"
            cause = f"{quoted(team)} has no entry in burst_teams; {hint}"
        else:
            continue
        mistakes.append(Note("team_file", "", cause, Source(short_path(str(path)))))
    return paths


def _entries(folder: str, inventories: Iterable[str]) -> list[Path]:
    if not Path(folder).is_absolute():
        example = '"{{ inventory_dir }}/../teams"'
        raise BadInput(
            "burst_teams_dir", f"{quoted(folder)} is not an absolute path; write one like {example}"
        )
    real = Path(folder).resolve()
    if {"group_vars", "host_vars"} & {*real.parts} or any(
        real.is_relative_to(Path(each).resolve()) for each in inventories
    ):
        cause = "is inside the inventory, where a team's file could set any variable; move it out"
        raise BadInput("burst_teams_dir", f"{short_path(str(real))} {cause}")
    try:
        return sorted(path for path in real.iterdir() if not path.name.startswith("."))
    except OSError as error:
        raise BadInput(
            "burst_teams_dir", f"{short_path(str(real))} cannot be read: {error.strerror}"
        ) from None


def read_team_file(path: Path) -> TeamFile:
    name = short_path(str(path))
    try:
        # A link could bring any of the controller's files into the messages.
        if path.is_symlink() or not path.is_file():
            raise BadInput("", "must be a plain file, and not a link or a folder")
        data = read_input(str(path), MAX_POLICY_BYTES)
    except BadInput as error:
        return _unreadable(name, BadInput("", error.cause))
    return _parsed(name, data)


# Where each host has a policy of its own, all of them include the same files. Do not change the result.
@functools.cache
def _parsed(name: str, data: bytes) -> TeamFile:
    try:
        document, root = yaml_document(data) or ({}, None)
    except BadInput as error:
        return _unreadable(name, error)

    @functools.cache
    def locate(place: str) -> Source:
        return source_within(root, place, lambda node: _source(name, node), _children)

    rules: object = []
    diagnostics = Diagnostics(strict=True, raises=False)
    with diagnostics.caught():
        # What is left when the last rule is put into a comment.
        if (rules := diagnostics.fields(document, "", ("rules",)).get("rules")) is None:
            rules = []
        if not isinstance(rules, list):
            raise BadInput("rules", f"must be a list, not {quoted(rules)}")
        if (count := len(rules)) > MAX_RULES:
            rules = []
            raise BadInput("rules", f"has {count:,} rules; the limit for the whole policy is {MAX_RULES:,}")
    mistakes = placed("team_file", diagnostics.mistakes, locate)
    return TeamFile(rules if isinstance(rules, list) else [], locate, mistakes)


def _unreadable(name: str, error: BadInput) -> TeamFile:
    line = re.match(r"line (\d+)", error.place)
    source = Source(name, int(line[1]) if line else None)
    return TeamFile(
        [], lambda _place: source, [Note("team_file", "" if line else error.place, error.cause, source)]
    )


def _source(name: str, node: Any) -> Source:
    return Source(name, node.start_mark.line + 1 if node else None)


@functools.lru_cache(maxsize=64)
def _children(node: object) -> Children:
    if isinstance(node, yaml.MappingNode):
        return {str(key.value): (key, value) for key, value in node.value}
    return node.value if isinstance(node, yaml.SequenceNode) else None
