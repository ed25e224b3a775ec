"""The roles' variables other than the policy: their types and values."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from typing import Any

from ansible.module_utils.common.arg_spec import ArgumentSpecValidator

from ...action.containerd_nri import MIN_RESTART_TIMEOUT
from ...module_utils.cpuburst.base.errors import BadInput
from ...module_utils.cpuburst.base.text import quoted
from ...module_utils.cpuburst.node.runtime.discovery import socket_of
from ...module_utils.cpuburst.policy.parse import load_policy
from ...module_utils.cpuburst.policy.remarks import Remarks
from ...module_utils.cpuburst.policy.values import suggestion
from ...module_utils.provision.units import PLAIN_PATH
from ..nri_settings import nri_settings
from .variables import role_options

# Every variable that is a number is a time.
_KINDS = {
    "int": "a whole number of seconds",
    "bool": "true or false",
    "str": "text",
    "dict": "a map",
    "list": "a list",
}


def as_the_role_takes_it(name: str, value: object) -> Any:
    """By the same validator that Ansible runs when the role starts."""
    option = role_options()[name]
    result = ArgumentSpecValidator({name: option}).validate({name: value})
    if not result.error_messages:
        return result.validated_parameters[name]
    if "choices" in option:
        hint = suggestion(str(value), option["choices"])
        raise BadInput(name, f"{quoted(value)} is not a choice; {hint}")
    raise BadInput(name, f"must be {_KINDS.get(option['type'], option['type'])}, not {quoted(value)}")


def check_settings(values: Mapping[str, Any], remarks: Remarks) -> None:
    """What the argument specs cannot say, and the modules would refuse later. Any variable can be missing."""
    with remarks.caught():
        nri_settings(values.get("burst_nri", "auto"), 0)
    with remarks.caught():
        nri_settings("auto", values.get("burst_nri_max_delay", 0))
    if policy := values.get("burst_preflight_policy"):
        try:
            load_policy((policy if isinstance(policy, str) else json.dumps(policy, default=str)).encode())
        except BadInput as error:
            remarks.refuse("burst_preflight_policy", str(error))
    if values.get("burst_preflight_nri") not in (None, "", False, "auto", "always", "off"):
        remarks.refuse(
            "burst_preflight_nri", f"must be auto, always or off, not {quoted(values['burst_preflight_nri'])}"
        )
    for name in (
        "burst_runtime_endpoint",
        "burst_preflight_runtime_endpoint",
        "containerd_nri_runtime_endpoint",
    ):
        try:
            socket_of(values.get(name) or "/")
        except BadInput as error:
            remarks.refuse(name, error.cause)
    for name in ("burst_bin_dir", "burst_metrics_dir", "burst_kubelet_root"):
        path = values.get(name, "/")
        if (path or name == "burst_bin_dir") and not re.fullmatch(PLAIN_PATH, path or ""):
            remarks.refuse(name, f"{quoted(path)} goes into unit files, so it must be a plain absolute path")
    if values.get("containerd_nri_restart_timeout", MIN_RESTART_TIMEOUT) < MIN_RESTART_TIMEOUT:
        remarks.refuse("containerd_nri_restart_timeout", f"must be at least {MIN_RESTART_TIMEOUT}")
    if values.get("burst_kubeconfig") not in (None, "", False, "off") and not values.get(
        "burst_agent_enabled", True
    ):
        remarks.refuse("burst_kubeconfig", "only the agent can watch pods, and burst_agent_enabled is false")
