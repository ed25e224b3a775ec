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
from ...module_utils.cpuburst.policy.diagnostics import Diagnostics
from ...module_utils.cpuburst.policy.parse import load_policy
from ...module_utils.cpuburst.policy.values import suggestion
from ...module_utils.provision.kubeconfig_choice import kubeconfig_choice
from ...module_utils.provision.units import PLAIN_PATH
from ..nri_settings import nri_settings
from .variables import role_options

# Every variable that is a number is a time.
_KINDS = {"int": "a whole number of seconds", "bool": "true or false"}
_ENDPOINTS = ("burst_runtime_endpoint", "burst_preflight_runtime_endpoint", "containerd_nri_runtime_endpoint")


def as_the_role_takes_it(name: str, value: object) -> Any:
    """By the validator that Ansible runs when the role starts. The role converts only true and false."""
    option = role_options()[name]
    result = ArgumentSpecValidator({name: option}).validate({name: value})
    if not result.error_messages:
        is_converted = option["type"] == "bool" or not isinstance(value, (int, float, list, dict))
        return result.validated_parameters[name] if is_converted else value
    if "choices" in option:
        raise BadInput(name, f"{quoted(value)} is not a choice; {suggestion(str(value), option['choices'])}")
    raise BadInput(name, f"must be {_KINDS.get(option['type'], 'text')}, not {quoted(value)}")


def check_settings(values: Mapping[str, Any], diagnostics: Diagnostics) -> None:
    """What the argument specs cannot say, and the modules would refuse later. Any variable can be missing."""
    for name, value in values.items():
        try:
            _check(name, value)
        except BadInput as error:
            diagnostics.refuse(name, str(error) if name == "burst_preflight_policy" else error.cause)
    with diagnostics.caught():
        if kubeconfig_choice(values.get("burst_kubeconfig")) and not values.get("burst_agent_enabled", True):
            raise BadInput(
                "burst_kubeconfig", "only the agent can watch pods, and burst_agent_enabled is false"
            )


def _check(name: str, value: Any) -> None:
    if name == "burst_nri" or (name == "burst_preflight_nri" and value != ""):
        nri_settings(value, 0)
    elif name == "burst_nri_max_delay":
        nri_settings("auto", value)
    elif name == "burst_preflight_policy" and value:
        load_policy((value if isinstance(value, str) else json.dumps(value, default=str)).encode())
    elif name in _ENDPOINTS and value not in (None, ""):
        socket_of(str(value))
    elif name == "burst_bin_dir" or (name in ("burst_metrics_dir", "burst_kubelet_root") and value):
        if not re.fullmatch(PLAIN_PATH, str(value)):
            raise BadInput(name, f"{quoted(value)} goes into unit files, so it must be a plain absolute path")
    elif name in ("burst_node_name", "burst_nri_socket") and value and not isinstance(value, str):
        raise BadInput(name, f"must be text, not {quoted(value)}; put it in quotes")
    elif name == "containerd_nri_restart_timeout" and float(value) < MIN_RESTART_TIMEOUT:
        raise BadInput(name, f"must be at least {MIN_RESTART_TIMEOUT}")
