"""`burst_nri` and `burst_nri_max_delay` as people write them, turned into the node's settings."""

from __future__ import annotations

import re

from ..module_utils.cpuburst.node.settings import NRI_CHOICES
from ..module_utils.cpuburst.util.errors import BadInput
from ..module_utils.cpuburst.util.text import quoted


def nri_settings(choice: object, max_delay: object) -> dict[str, str]:
    # YAML reads a bare off as false.
    word = "off" if choice is False else choice
    if word not in NRI_CHOICES:
        raise BadInput("burst_nri", f"must be auto, always or off, not {quoted(choice)}")
    if not re.fullmatch("[0-9]{1,6}", str(max_delay)):
        raise BadInput("burst_nri_max_delay", f"must be a whole number of seconds, not {quoted(max_delay)}")
    return {"nri": str(word), "nri_max_delay": str(max_delay)}
