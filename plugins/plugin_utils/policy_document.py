"""`burst_policy` as Ansible hands it over, checked by the helper's own parser."""

from __future__ import annotations

import json

from ..module_utils.cpuburst.base.errors import BadInput
from ..module_utils.cpuburst.policy.parse import load_policy, parse_policy
from ..module_utils.cpuburst.policy.schema import Policy, PolicyInForce
from ..module_utils.cpuburst.status.report import policy_summary


def checked_policy(value: object) -> tuple[Policy, str]:
    """The policy, and the text of the node's file."""
    if value is None:
        raise BadInput(
            "burst_policy",
            "is not defined for this host, or uses a variable that is not; set it in group or host vars "
            "(`rules: []` gives no burst), or set `burst_policy_manage: false`",
        )
    try:
        if isinstance(value, str) and value.lstrip().startswith("{"):
            # From `-e burst_policy=...` or a file lookup.
            load_policy(data := value.encode(errors="replace"))
            value = json.loads(data)
        parse_policy(value)
        text = json.dumps(value, indent=2, sort_keys=True) + "\n"
        return load_policy(text.encode()), text
    except BadInput as error:
        # A place in JSON text is a line and a column, not a key.
        separator = ", " if error.place.startswith("line ") else "." if error.place else ""
        raise BadInput(f"burst_policy{separator}{error.place}", error.cause) from None


def policy_hash(text: str) -> str:
    """As a node with this file shows it."""
    data = text.encode()
    return str(policy_summary(PolicyInForce(load_policy(data), "", data))["hash"])
