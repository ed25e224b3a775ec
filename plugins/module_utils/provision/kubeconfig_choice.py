"""`burst_kubeconfig` as people write it."""

from __future__ import annotations

from ..cpuburst.util.errors import BadInput
from ..cpuburst.util.text import quoted

AUTO = "auto"


def kubeconfig_choice(value: object) -> str:
    """Empty for off, AUTO, or a path."""
    # YAML reads a bare off as false, and Ansible can then make text of that.
    word = str(value).strip().lower()
    if word in ("", "off", "false", "no", "none"):
        return ""
    if word in ("on", "true", "yes") or not isinstance(value, str):
        raise BadInput("burst_kubeconfig", f"must be auto, off or a path on the node, not {quoted(value)}")
    return AUTO if word == AUTO else value.strip()
