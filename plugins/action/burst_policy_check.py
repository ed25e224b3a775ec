from __future__ import annotations

from typing import Any

from ansible.plugins.action import ActionBase

from ..module_utils.cpuburst.base.errors import BadInput
from ..module_utils.cpuburst.node.runtime.discovery import socket_of
from ..plugin_utils.nri_settings import nri_settings
from ..plugin_utils.policy_document import checked_policy

_ARGUMENTS = {
    "policy": {"type": "raw"},
    "managed": {"type": "bool", "default": True},
    "mode": {"type": "str", "default": "enforce", "choices": ["enforce", "report"]},
    "agent_enabled": {"type": "bool", "default": True},
    "kubeconfig": {"type": "str", "default": ""},
    "nri": {"type": "raw", "default": "auto"},
    "nri_max_delay": {"type": "raw", "default": 30},
    "runtime_endpoint": {"type": "str", "default": ""},
}


class ActionModule(ActionBase):
    _requires_connection = False

    def run(self, tmp: str | None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        result: dict[str, Any] = super().run(tmp, task_vars)
        arguments = self.validate_argument_spec(_ARGUMENTS)[1]  # type: ignore[no-untyped-call, unused-ignore]
        try:
            return result | {"changed": False} | _check(arguments)
        except BadInput as error:
            return result | {"failed": True, "msg": str(error), "place": error.place}


def _check(arguments: dict[str, Any]) -> dict[str, Any]:
    nri_settings(arguments["nri"], arguments["nri_max_delay"])
    if arguments["runtime_endpoint"]:
        socket_of(arguments["runtime_endpoint"])
    if arguments["kubeconfig"] and not arguments["agent_enabled"]:
        raise BadInput("burst_kubeconfig", "only the agent can watch pods, and burst_agent_enabled is false")
    if not arguments["managed"]:
        return {"policy": None}
    policy, text = checked_policy(arguments["policy"])
    if policy.scales and not arguments["agent_enabled"]:
        raise BadInput(
            "burst_policy", "a max_quota over 100% needs the agent, and burst_agent_enabled is false"
        )
    return {"policy": text, "warnings": [f"burst_policy.{warning}" for warning in policy.warnings]}
