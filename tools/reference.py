"""Writes the reference page from the argument specs, the helper's code, the alerts and reference.yml."""

from __future__ import annotations

import argparse
import ast
import fnmatch
import json
import re
import sys
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml

from plugins.module_utils.cpuburst import cli
from plugins.module_utils.cpuburst.lending.accounts import REFUSALS
from plugins.module_utils.cpuburst.policy.decide import REASONS
from plugins.module_utils.cpuburst.reconcile.findings import FAILURES
from plugins.module_utils.cpuburst.reconcile.wording import SENTENCES
from plugins.module_utils.cpuburst.report.causes import CAUSES, IN_GENERAL

CHECKOUT = Path(__file__).resolve().parents[1]
PAGE = CHECKOUT / "docs" / "reference.md"
_DATA = Path(__file__).with_suffix(".yml")
_REPORT = "plugins/module_utils/cpuburst/report"
_TYPES = {"str": "text", "bool": "true or false", "int": "a whole number", "raw": ""}


class Outdated(Exception):
    pass


def page() -> str:
    data = yaml.safe_load(_DATA.read_bytes())
    blocks = [
        "<!-- Do not edit. `make reference` writes this page; see tools/reference.py. -->",
        "# Reference",
        "This page lists every variable, command, code, metric and alert.",
        *_playbook_variables(data["playbook_variables"]),
        *_role_variables(),
        *_commands(),
        *_codes(data),
        *_metrics(data["metric_labels"]),
        *_alerts(),
    ]
    return "\n\n".join(blocks) + "\n"


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(
        "| " + " | ".join(" ".join(cell.split()).replace("|", r"\|") for cell in line) + " |"
        for line in lines
    )


def _code(value: object) -> str:
    return f"`{value if value and isinstance(value, str) else json.dumps(value)}`"


def _require(section: str, described: Collection[str], real: Collection[str]) -> None:
    if missing := sorted({*real} - {*described}):
        raise Outdated(f"{_DATA.name}: describe {', '.join(missing)} under {section}")
    if gone := sorted({*described} - {*real}):
        raise Outdated(f"{_DATA.name}: the code no longer has {', '.join(gone)}; remove that from {section}")


def _texts(pattern: str) -> list[str]:
    return [path.read_text(encoding="utf-8") for path in sorted(CHECKOUT.glob(pattern))]


def _playbook_variables(described: Mapping[str, Mapping[str, str]]) -> Iterator[str]:
    text = "".join(_texts("playbooks/**/*.yml"))
    read = {*re.findall(r"\bcpuburst_\w+", text)} - {*re.findall(r"register: (\w+)", text)}
    _require("playbook_variables", described, read)
    yield "## Variables of the playbooks"
    rows = ((_code(name), each.get("default", ""), each["meaning"]) for name, each in described.items())
    yield _table(("Variable", "Default", "Meaning"), rows)


def _role_variables() -> Iterator[str]:
    yield "## Variables of the roles"
    for path in sorted(CHECKOUT.glob("roles/*/meta/argument_specs.yml")):
        spec = yaml.safe_load(path.read_bytes())["argument_specs"]["main"]
        yield f"### {path.parts[-3]}"
        yield f"{spec['short_description']}."
        rows = (
            (
                _code(name),
                ", ".join(map(_code, each.get("choices", ()))) or _TYPES.get(each["type"], each["type"]),
                _code(each["default"]) if "default" in each else "Required" * each.get("required", False),
                _markdown(each["description"]),
            )
            for name, each in spec["options"].items()
        )
        yield _table(("Variable", "Takes", "Default", "Meaning"), rows)


def _markdown(description: str | list[str]) -> str:
    """From Ansible's markup, such as V(auto)."""
    text = description if isinstance(description, str) else " ".join(description)
    return re.sub(r"\b[CEMOV]\(([^)]*)\)", r"`\1`", text)


def _commands() -> Iterator[str]:
    parser = cli._parser()
    (chooser,) = (each for each in parser._actions if isinstance(each, argparse._SubParsersAction))
    commands: dict[str, argparse.ArgumentParser] = chooser.choices
    takers: dict[tuple[str, str], list[str]] = {}
    for name, command in [("cpuburst", parser), *commands.items()]:
        for action in command._actions:
            if action.option_strings and action.dest != "help" and action.help != argparse.SUPPRESS:
                value = "" if action.nargs == 0 else f" {action.metavar or action.dest.upper()}"
                option = ", ".join(_code(each + value) for each in action.option_strings)
                takers.setdefault((option, _sentence(action.help)), []).append(name)
    yield "## Commands"
    yield f"These run on a node, as `cpuburst COMMAND`. {parser.epilog}"
    yield _table(("Command", "Purpose"), (_command(name, each) for name, each in commands.items()))
    rows = (
        (option, "Every command" if names == [*commands] else ", ".join(map(_code, names)), meaning)
        for (option, meaning), names in takers.items()
    )
    yield _table(("Option", "Of", "Meaning"), rows)


def _command(name: str, command: argparse.ArgumentParser) -> tuple[str, str]:
    words, purpose = [name], _sentence(command.description)
    for action in command._actions:
        if action.required or not action.option_strings:
            word = " ".join([*action.option_strings[:1], str(action.metavar)])
            words.append(word if action.required else f"[{word}]")
        if action.help and not action.option_strings:
            purpose += f" `{action.metavar}` is {action.help}."
    return _code(" ".join(words)), purpose


def _sentence(text: str | None) -> str:
    return f"{text[0].upper()}{text[1:]}." if text else ""


def _codes(data: Mapping[str, Any]) -> Iterator[str]:
    yield "## Codes"
    _require("reasons", data["reasons"], REASONS)
    yield "### Reasons"
    yield "`status` and `explain` say why each container does or does not get anything."
    yield _table(("`reason`", "The container"), ((_code(code), data["reasons"][code]) for code in REASONS))

    yield "### Causes of throttling"
    yield "`why` names one of these for each container, and so does the label `cause` in the metrics."
    yield _table(
        ("`cause`", "Meaning", "What to change"), (_cause(code) for code in CAUSES if code not in REFUSALS)
    )
    yield "### Why a loan is refused"
    yield "`status` shows these under `refused`. Each of them can also be the cause of throttling."
    yield _table(("`refused`", "Meaning", "What to change"), map(_cause, REFUSALS))

    _require("findings", data["findings"], SENTENCES)
    yield "### Findings"
    yield "A finding is about the node. A failure means that something which was asked for has not been done."
    rows = (
        (_code(code), "A failure" if code in FAILURES else "A warning", text)
        for code, text in data["findings"].items()
    )
    yield _table(("`code`", "Is", "Meaning"), rows)

    _require(
        "preflight",
        data["preflight"],
        _found_in(f"{_REPORT}/verdict.py", data["preflight"], r'yield \(?\s*"(\w+)",'),
    )
    yield "### Problems and warnings of preflight"
    yield "A problem makes the node `unsupported`."
    yield _table(
        ("`code`", "Is", "Meaning"),
        ((_code(code), each["is"], each["meaning"]) for code, each in data["preflight"].items()),
    )

    made = r'\b(?:Note|note|placed)\(\s*"(\w+)",'
    _require(
        "validate", data["validate"], _found_in("plugins/plugin_utils/validate/*.py", data["validate"], made)
    )
    yield "### Mistakes and warnings of the playbook validate"
    yield _table(
        ("`code`", "Is", "Meaning"),
        ((_code(code), each["is"], each["meaning"]) for code, each in data["validate"].items()),
    )


def _found_in(pattern: str, described: Collection[str], made: str) -> set[str]:
    """For codes that have no list: those that are seen to be made, and the described ones that are there."""
    text = "".join(_texts(pattern))
    return {*re.findall(made, text), *(code for code in described if f'"{code}"' in text)}


def _cause(code: str) -> tuple[str, str, str]:
    texts = CAUSES[code] or ("Neither it nor its pod was throttled", "Nothing")
    meaning, remedy = (text.format(**IN_GENERAL) for text in texts)
    return _code(code), _with_names_as_code(meaning), _with_names_as_code(remedy)


def _with_names_as_code(text: str) -> str:
    return re.sub(r"`[^`]*`|\b[a-z]+(?:[._]\w+)+", lambda found: f"`{found[0].strip('`')}`", text)


def metric_families() -> dict[str, str]:
    """The exporter writes each as a tuple of its name, its help text and its samples."""
    families = {}
    for text in _texts(f"{_REPORT}/*metrics.py"):
        tuples = (
            node for node in ast.walk(ast.parse(text)) if isinstance(node, ast.Tuple) and len(node.elts) == 3
        )
        for node in tuples:
            name, meaning, samples = (getattr(each, "value", each) for each in node.elts)
            if isinstance(name, str) and isinstance(meaning, str) and not isinstance(samples, str):
                families[name] = meaning
    return dict(sorted(families.items()))


def labels_of(metric: str, labels: Mapping[str, list[str]]) -> list[str]:
    return [
        label for pattern, names in labels.items() if fnmatch.fnmatchcase(metric, pattern) for label in names
    ]


def _metrics(labels: Mapping[str, list[str]]) -> Iterator[str]:
    families = metric_families()
    _require("metric_labels", labels, [pattern for pattern in labels if fnmatch.filter(families, pattern)])
    yield "## Metrics"
    yield "Every name begins with `cpuburst_`. Those that end in `_total` are counters, and the rest gauges."
    rows = (
        (_code(name), ", ".join(map(_code, labels_of(name, labels))), text) for name, text in families.items()
    )
    yield _table(("Metric", "Labels", "Meaning"), rows)


def _alerts() -> Iterator[str]:
    groups = yaml.safe_load((CHECKOUT / "monitoring" / "alerts.yml").read_bytes())["groups"]
    rows = (
        (
            _code(rule["alert"]),
            rule["labels"]["severity"],
            rule.get("for", ""),
            _without_templates("{summary}. {description}".format_map(rule["annotations"])),
        )
        for group in groups
        for rule in group["rules"]
        if "alert" in rule
    )
    yield "## Alerts"
    yield "An alert fires once its condition has held for the time below. Words in italics are filled in."
    yield _table(("Alert", "Severity", "After", "Says"), rows)


def _without_templates(text: str) -> str:
    text = re.sub(r"\{\{-? *(?:range|end|\$\w+ :=).*?\}\}", "", text)
    return re.sub(
        r"\{\{[^}]*?[$.](?:[lL]abels\.(\w+)|[vV]alue)[^}]*\}\}",
        lambda found: f"*{found[1] or 'value'}*",
        text,
    )


if __name__ == "__main__":
    try:
        PAGE.write_text(page(), encoding="utf-8")
    except Outdated as error:
        sys.exit(str(error))
