"""What can be installed on the node that plays the schedule."""

from __future__ import annotations

from soak.schedule import FAULTS, FAULTS_OF_ANY_NODE

PRODUCT, CONTROL, NO_RESIZE_HANDLING = ARMS = ("product", "control", "no-resize-handling")


def faults_of(arm: str) -> tuple[str, ...]:
    if arm not in ARMS:
        raise ValueError(f"the soak has no arm {arm!r}; choose from {', '.join(ARMS)}")
    return FAULTS_OF_ANY_NODE if arm == CONTROL else FAULTS
