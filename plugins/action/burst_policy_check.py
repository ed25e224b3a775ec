from __future__ import annotations

from typing import Any

from ansible.plugins.action import ActionBase

from ..plugin_utils.inventory.check import Checker
from ..plugin_utils.inventory.notes import Source
from ..plugin_utils.inventory.variables import Variables

_ARGUMENTS = {
    "policy": {"type": "raw"},
    "managed": {"type": "bool", "default": True},
    "mode": {"type": "str", "default": "enforce", "choices": ["enforce", "report"]},
    "agent_enabled": {"type": "bool", "default": True},
    "kubeconfig": {"type": "str", "default": ""},
    "nri": {"type": "raw", "default": "auto"},
    "nri_max_delay": {"type": "raw", "default": 30},
    "runtime_endpoint": {"type": "str", "default": ""},
    "skip_unresolved": {"type": "bool", "default": False},
}


class ActionModule(ActionBase):
    _requires_connection = False

    def run(self, tmp: str | None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        result: dict[str, Any] = super().run(tmp, task_vars)
        checker, variables = Checker(self._loader, in_role=True), task_vars or {}
        given = self.validate_argument_spec(_ARGUMENTS)[1]  # type: ignore[no-untyped-call, unused-ignore]
        if set(self._task.args) - {"skip_unresolved"}:
            values = {f"burst_{key}": given[key] for key in given} | {"burst_policy_manage": given["managed"]}
            check = checker.check_values(values, lambda _place: Source())
        else:
            host, own = variables["inventory_hostname"], Variables(variables, self._templar)
            check = checker.check_host(host, own, skip_unresolved=given["skip_unresolved"])
        result |= {"changed": False, "warnings": list(map(str, check.warnings))}
        if check.mistakes:
            message = "\n".join(map(str, check.mistakes))
            return result | {"failed": True, "msg": message, "place": check.mistakes[0].place}
        return result | {"policy": check.policy}
