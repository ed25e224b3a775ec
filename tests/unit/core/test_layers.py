"""The helper's packages import only downwards, and the lower ones stay pure."""

import ast
import re
from pathlib import Path

import cpuburst
import pytest
from cpuburst.core import lifecycle
from cpuburst.core.state import Phase
from cpuburst.engine.wording import SENTENCES

HELPER = Path(cpuburst.__file__).parent
LAYERS = {
    "base": 0,
    "policy": 1,
    "core": 2,
    "node": 3,
    "engine": 4,
    "status": 5,
    "advice": 5,
    "agent": 6,
    "cli": 7,
}
SOURCES = {path.relative_to(HELPER): path.read_text() for path in sorted(HELPER.glob("*/**/*.py"))}


def imports(path):
    """Each as a list of names; the helper's own start with "cpuburst"."""
    for node in ast.walk(ast.parse(SOURCES[path])):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            package = ["cpuburst", *path.parts][: -node.level] if node.level else []
            module = package + (node.module.split(".") if node.module else [])
            yield from ([*module, alias.name] for alias in node.names)


def test_every_module_is_in_a_layer():
    assert {path.name for path in HELPER.glob("*.py")} == {"__init__.py", "__main__.py"}
    assert {path.parts[0] for path in SOURCES} == LAYERS.keys()


@pytest.mark.parametrize("package", LAYERS)
def test_a_package_imports_only_those_below_it(package):
    upwards = [
        f"{path}: {'.'.join(names)}"
        for path in SOURCES
        if path.parts[0] == package
        for names in imports(path)
        if names[0] == "cpuburst" and names[1] != package and LAYERS[names[1]] >= LAYERS[package]
    ]
    assert upwards == []


def test_the_core_has_no_io_clock_thread_or_lock():
    pure = {
        "__future__",
        "collections",
        "contextlib",
        "dataclasses",
        "enum",
        "functools",
        "json",
        "math",
        "re",
    }
    found = {
        ".".join(names[:3]) if names[0] == "cpuburst" else names[0]
        for path in SOURCES
        if path.parts[0] == "core"
        for names in imports(path)
        if names[:2] not in (["cpuburst", "core"], ["cpuburst", "policy"])
    }
    assert found - pure == {"typing", "cpuburst.base.errors", "cpuburst.base.units"}


def test_one_place_takes_the_lock():
    assert [str(path) for path, text in SOURCES.items() for _use in re.findall(r"paths\.lock\b", text)] == [
        "engine/reconciler.py"
    ]


def test_the_table_of_phases_is_whole():
    assert {sign: len(row) for sign, row in lifecycle.NEXT_PHASE.items()} == dict.fromkeys(
        lifecycle.Sign, len(Phase)
    )


def test_every_finding_has_its_sentence_and_every_sentence_its_finding():
    codes = {code for text in SOURCES.values() for code in re.findall(r'Finding\(\s*"(\w+)"', text)}
    assert codes == SENTENCES.keys()
