"""YAML that reaches the controller as text, and not through Ansible's own loader."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import yaml

from ..module_utils.cpuburst.policy.parse import MAX_POLICY_BYTES
from ..module_utils.cpuburst.util.errors import BadInput
from ..module_utils.cpuburst.util.files import MIB
from ..module_utils.cpuburst.util.text import printable, quoted

# What a key or a value takes at least in a node's policy file, besides its text.
_BYTES_AROUND = 5
_LONGEST_NUMBER = 100
# What comes with text from a web page or an editor, and is easy to overlook.
_PASTED = {
    "\xa0": "has a no-break space, which YAML does not take for a space",
    "^\t": "is indented with a tab, and YAML needs spaces",
    "^```": "is a Markdown fence",
}


class Document(NamedTuple):
    value: object
    # Only the nodes know their lines.
    root: yaml.Node


class _CheckingLoader(yaml.SafeLoader):
    """Refuses a repeated key, which would silently replace the first, and more than a policy can hold."""

    def __init__(self, text: str | bytes) -> None:
        super().__init__(text)
        self._size = 0
        self._sizes: dict[yaml.Node, int] = {}

    def compose_node(self, parent: Any, index: Any) -> Any:
        before, event = self._size, self.peek_event()  # type: ignore[no-untyped-call, unused-ignore]
        node: Any = super().compose_node(parent, index)
        if not isinstance(event, yaml.AliasEvent):
            self._size += _BYTES_AROUND + len(getattr(event, "value", ""))
            self._sizes[node] = self._size - before
            _check_keys(node)
        elif node in self._sizes:
            self._size += self._sizes[node]
        else:
            raise BadInput(_place(event.start_mark), "has an alias inside what that alias stands for")
        if self._size > MAX_POLICY_BYTES:
            cause = f"by here, with any aliases filled in, is over the limit of {MAX_POLICY_BYTES // MIB} MiB"
            raise BadInput(_place(event.start_mark), cause)
        return node

    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        kind = node.tag.rpartition(":")[2]
        # Python takes quadratic time over a long number, and then refuses to print it.
        if kind not in ("int", "float") or len(node.value) <= _LONGEST_NUMBER:
            # What PyYAML lets through from a value that does not fit its tag, such as `!!bool x`.
            with contextlib.suppress(ArithmeticError, AttributeError, LookupError, TypeError, ValueError):
                return super().construct_object(node, deep)  # type: ignore[no-untyped-call, unused-ignore]
        cause = f"{quoted(node.value)} is not a valid {printable(kind)}; for text, use quotes and no tag"
        raise BadInput(_place(node.start_mark), cause)


def _check_keys(node: yaml.Node) -> None:
    seen = set()
    for key, _value in node.value if isinstance(node, yaml.MappingNode) else ():
        if not isinstance(key, yaml.ScalarNode):
            raise BadInput(_place(key.start_mark), "has a list or a map as a key; put {{ ... }} in quotes")
        if key.value in seen:
            raise BadInput(_place(key.start_mark), f"duplicate key {quoted(key.value)}; keep one of the two")
        seen.add(key.value)


def yaml_document(text: str | bytes) -> Document | None:
    """What a person wrote, or None if that is nothing. An error's place is a line and a column."""
    documents = []
    with yaml_errors():
        loader: Any = _CheckingLoader(text)
        while loader.check_node():
            root = loader.get_node()
            if (value := loader.construct_document(root)) is not None:
                documents.append(Document(value, root))
    if len(documents) > 1:
        raise BadInput("", f"has {len(documents)} YAML documents; join them into one")
    return documents[0] if documents else None


@contextlib.contextmanager
def yaml_errors(text: str = "") -> Iterator[None]:
    """`text` is for the parser in C, whose errors do not hold it."""
    try:
        yield
    except yaml.MarkedYAMLError as error:
        problem = printable(str(error.problem)[:200])
        if "tag" in problem or "alias" in f"{error.context} {problem}":
            problem += "; put a value that starts with ! or * in quotes"
        text = text or getattr(error.problem_mark, "buffer", None) or ""
        for pattern, cause in _PASTED.items():
            if found := re.search(pattern, text, re.MULTILINE):
                line = text.count("\n", 0, found.start()) + 1
                problem += f"; line {line} {cause}"
        raise BadInput(_place(error.problem_mark), f"not YAML: {problem}") from None
    except yaml.reader.ReaderError as error:
        raise BadInput(f"byte {error.position}", "not YAML text; save it as UTF-8") from None
    except RecursionError:
        raise BadInput("", "is nested too deeply") from None
    except ValueError as error:
        raise BadInput("", f"holds a date or number that is not valid ({quoted(str(error))})") from None


def _place(mark: Any) -> str:
    return f"line {mark.line + 1}, column {mark.column + 1}"
