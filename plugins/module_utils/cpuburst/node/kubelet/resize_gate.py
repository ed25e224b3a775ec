"""Which pods kubelet can resize in place, though its allocation file will not tell us when it does.

    Before 1.27   Kubelet cannot resize.
    1.27 to 1.32  Only with the feature gate InPlacePodVerticalScaling. It then enters each pod that it
                  admits in `pod_status_manager_state`, which up to 1.31 holds no limits.
    From 1.33     Unless that gate is off. It enters each pod in the allocation file.

Kubelet never removes either file, so what counts is whether a pod is in it.
"""

from __future__ import annotations

import json
import os
from typing import Any

from .allocation import AllocationFile
from .checkpoint import Checkpoint


def _parse(document: Any) -> frozenset[str]:
    # From 1.32 the state is in `data`, as JSON text.
    state = json.loads(document["data"]) if "data" in document else document
    return frozenset(state.get("allocationEntries") or ())


class ResizeGate:
    def __init__(self, kubelet_root: str, allocation_file: AllocationFile) -> None:
        self._allocation_file = allocation_file
        self._older_file = Checkpoint(kubelet_root + "/pod_status_manager_state", _parse)

    def unannounced_pods(self) -> frozenset[str] | None:
        """Their UIDs. None stands for every pod, as a file that we cannot read may list any."""
        allocations, admitted = self._allocation_file.read(), self._older_file.read()
        if allocations is None and _may_exist(self._allocation_file.path):
            return None
        if allocations is None and admitted is None and _may_exist(self._older_file.path):
            return None
        return (admitted or frozenset()).difference(allocations or ())


def _may_exist(path: str) -> bool:
    try:
        os.stat(path)
    except OSError as error:
        # Our units' sandbox hides a root under /home.
        return isinstance(error, PermissionError)
    return True
