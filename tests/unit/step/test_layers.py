"""The helper's files import only downwards, and the two steps stay pure."""

import ast
from pathlib import Path

import cpuburst
import pytest

HELPER = Path(cpuburst.__file__).parent
SOURCES = {
    ".".join(path.relative_to(HELPER).with_suffix("").parts): path.read_text()
    for path in sorted(HELPER.glob("**/[a-z]*.py"))
}
BURST_STEP = tuple(
    f"reconcile.{name}"
    for name in [
        "model",
        "observation",
        "events",
        "findings",
        "grants",
        "resize",
        "targets",
        "ownership",
        "step",
    ]
)
PURE = (*BURST_STEP, *(name for name in SOURCES if name.startswith("lending.")))
PURE = tuple(name for name in PURE if name not in ("lending.driver", "lending.ledger"))
LAYERS = [
    ("util",),
    ("policy",),
    BURST_STEP,
    ("node",),
    ("reconcile",),
    ("lending",),
    ("report",),
    ("advise",),
    ("agent",),
    ("commands",),
    ("cli",),
]


def is_in(name, prefixes):
    return any(f"{name}.".startswith(f"{prefix}.") for prefix in prefixes)


def layer(name):
    return next(number for number, prefixes in enumerate(LAYERS) if is_in(name, prefixes))


def imports(name):
    """Pairs of whether it is the helper's own, and the dotted name."""
    for node in ast.walk(ast.parse(SOURCES[name])):
        if isinstance(node, ast.Import):
            yield from ((False, alias.name) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            package = name.split(".")[: -node.level] if node.level else []
            module = [*package, *filter(None, [node.module])]
            yield from ((node.level > 0, ".".join([*module, alias.name])) for alias in node.names)


@pytest.mark.parametrize("name", SOURCES)
def test_a_file_imports_nothing_above_it(name):
    own = [other for is_own, other in imports(name) if is_own and other != "VERSION"]
    assert [other for other in own if layer(other) > layer(name)] == []


@pytest.mark.parametrize("name", PURE)
def test_the_two_steps_have_no_io_clock_thread_or_lock(name):
    allowed = {
        True: (*PURE, "policy", "util.errors", "util.units"),
        False: [
            "__future__",
            "collections",
            "contextlib",
            "dataclasses",
            "enum",
            "functools",
            "itertools",
            "json",
            "math",
            "re",
            "typing",
        ],
    }
    assert [other for is_own, other in imports(name) if not is_in(other, allowed[is_own])] == []
