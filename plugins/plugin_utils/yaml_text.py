"""YAML that reaches the controller as text, and not through Ansible's own loader."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

import yaml

from ..module_utils.cpuburst.util.errors import BadInput
from ..module_utils.cpuburst.util.text import printable, quoted

_MOST_VALUES = 1_000_000


class _CheckingLoader(yaml.SafeLoader):
    """Refuses a repeated key, which would silently replace the first, and aliases that multiply."""

    def construct_document(self, node: yaml.Node) -> Any:
        if _checked_size(node, {}) > _MOST_VALUES:
            raise BadInput("", f"has more than {_MOST_VALUES:,} values once its aliases are filled in")
        return super().construct_document(node)  # type: ignore[no-untyped-call, unused-ignore]


def _checked_size(node: yaml.Node, sizes: dict[int, int]) -> int:
    if isinstance(node, yaml.ScalarNode):
        return 1
    if id(node) not in sizes:
        children = node.value
        if isinstance(node, yaml.MappingNode):
            seen = set()
            for key in (key for key, _value in node.value if isinstance(key, yaml.ScalarNode)):
                if key.value in seen:
                    raise BadInput(
                        _place(key.start_mark), f"duplicate key {quoted(key.value)}; keep one of the two"
                    )
                seen.add(key.value)
            children = [value for _key, value in node.value]
        sizes[id(node)] = 1 + sum(_checked_size(child, sizes) for child in children)
    return sizes[id(node)]


def yaml_document(text: str | bytes) -> object:
    """What a person wrote. An error's place is a line and a column."""
    with yaml_errors():
        documents = [each for each in yaml.load_all(text, Loader=_CheckingLoader) if each is not None]
    if len(documents) != 1:
        raise BadInput(
            "", f"has {len(documents)} YAML documents; join them into one" if documents else "is empty"
        )
    return documents[0]


@contextlib.contextmanager
def yaml_errors() -> Iterator[None]:
    try:
        yield
    except yaml.MarkedYAMLError as error:
        problem = printable(str(error.problem)[:200])
        if "tag" in problem or "alias" in f"{error.context} {problem}":
            problem += "; put a value that starts with ! or * in quotes"
        # It comes with text pasted from a web page, and cannot be seen.
        before, found, _rest = (getattr(error.problem_mark, "buffer", None) or "").partition("\xa0")
        if found:
            line = before.count("\n") + 1
            problem += f"; line {line} has a no-break space, which YAML does not take for a space"
        raise BadInput(_place(error.problem_mark), f"not YAML: {problem}") from None
    except yaml.reader.ReaderError as error:
        raise BadInput(f"byte {error.position}", "not YAML text; save it as UTF-8") from None
    except RecursionError:
        raise BadInput("", "is nested too deeply") from None
    except ValueError as error:
        raise BadInput("", f"holds a date or number that is not valid ({quoted(str(error))})") from None


def _place(mark: Any) -> str:
    return f"line {mark.line + 1}, column {mark.column + 1}"
