"""`burst_policy` as Ansible hands it over, checked by the helper's own parser."""

from __future__ import annotations

import contextlib
import json
import re
from collections.abc import Iterator
from typing import Any

from ..module_utils.cpuburst.policy.parse import decode_policy, load_policy, parse_policy, refuse_oversize
from ..module_utils.cpuburst.policy.schema import Policy, PolicyInForce
from ..module_utils.cpuburst.report.status import policy_summary
from ..module_utils.cpuburst.util.errors import BadInput
from .yaml_text import yaml_document


def checked_policy(value: object) -> tuple[Policy, str]:
    """A policy that stands alone, and the text of the node's file."""
    document = policy_document(value)
    with _below_variable():
        policy = parse_policy(document)
    return policy, policy_text(document)


def policy_document(value: object) -> Any:
    if value is None:
        raise BadInput(
            "burst_policy",
            "is not defined for this host; set it in group or host vars (`rules: []` gives no burst), "
            "or set `burst_policy_manage: false`",
        )
    with _below_variable():
        return policy_from_text(value) if isinstance(value, str) else value


def policy_text(document: object) -> str:
    text = json.dumps(document, indent=2, sort_keys=True) + "\n"
    with _below_variable():
        refuse_oversize(text.encode())
    return text


def below_variable(place: str) -> str:
    # A place in text is a position, not a key.
    separator = ", " if place.startswith(("line ", "byte ")) else "." if place else ""
    return f"burst_policy{separator}{place}"


@contextlib.contextmanager
def _below_variable() -> Iterator[None]:
    try:
        yield
    except BadInput as error:
        raise BadInput(below_variable(error.place), error.cause) from None


def policy_from_text(text: str) -> object:
    """JSON or YAML, from `-e burst_policy=...` or a file lookup."""
    data = text.encode(errors="replace")
    refuse_oversize(data)
    try:
        return decode_policy(data)
    except BadInput:
        # YAML's own maps in braces rarely start with a quoted key, and JSON's errors are the clearer ones.
        if re.match(r'\ufeff?\s*\{\s*"', text):
            raise
    if (document := yaml_document(data)) is None:
        raise BadInput("", "is empty")
    return document.value


def policy_hash(text: str) -> str:
    """As a node with this file shows it."""
    data = text.encode()
    return str(policy_summary(PolicyInForce(load_policy(data), "", data))["hash"])
