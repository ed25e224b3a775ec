"""The helper's packages import only downwards, and the lower ones stay pure."""

import ast
from pathlib import Path

import cpuburst
import pytest

HELPER = Path(cpuburst.__file__).parent
LAYERS = {
    "base": 0,
    "policy": 1,
    "core": 2,
    "node": 3,
    "engine": 4,
    "lending": 5,
    "status": 6,
    "advice": 6,
    "agent": 7,
    "cli": 8,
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
        if names[0] == "cpuburst"
        and names[1] not in (package, "VERSION")
        and LAYERS[names[1]] >= LAYERS[package]
    ]
    assert upwards == []


def test_the_two_steps_have_no_io_clock_thread_or_lock():
    files = {path for path in SOURCES if path.parts[0] in ("core", "lending")}
    files -= {Path("lending/driver.py"), Path("lending/ledger.py")}
    inside = [["cpuburst", "policy"], *(["cpuburst", *path.with_suffix("").parts] for path in files)]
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
        for path in files
        for names in imports(path)
        if names[:2] not in inside and names[:3] not in inside
    }
    assert found - pure == {"typing", "cpuburst.base.errors", "cpuburst.base.units"}
