"""`burst_policy` as Ansible hands it over, checked by the helper's own parser."""

from __future__ import annotations

import json
import re

from ..module_utils.cpuburst.base.errors import BadInput
from ..module_utils.cpuburst.policy.parse import decode_policy, load_policy, parse_policy, refuse_oversize
from ..module_utils.cpuburst.policy.schema import Policy, PolicyInForce
from ..module_utils.cpuburst.status.report import policy_summary
from .yaml_text import yaml_document


def checked_policy(value: object) -> tuple[Policy, str]:
    """The policy, and the text of the node's file."""
    if value is None:
        raise BadInput(
            "burst_policy",
            "is not defined for this host, or uses a variable that is not; set it in group or host vars "
            "(`rules: []` gives no burst), or set `burst_policy_manage: false`",
        )
    try:
        document = policy_from_text(value) if isinstance(value, str) else value
        policy = parse_policy(document)
        text = json.dumps(document, indent=2, sort_keys=True) + "\n"
        refuse_oversize(text.encode())
        return policy, text
    except BadInput as error:
        # A place in text is a position, not a key.
        separator = ", " if error.place.startswith(("line ", "byte ")) else "." if error.place else ""
        raise BadInput(f"burst_policy{separator}{error.place}", error.cause) from None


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
    return yaml_document(data)


def policy_hash(text: str) -> str:
    """As a node with this file shows it."""
    data = text.encode()
    return str(policy_summary(PolicyInForce(load_policy(data), "", data))["hash"])
