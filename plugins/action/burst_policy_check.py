from __future__ import annotations

from typing import Any

from ansible.plugins.action import ActionBase

from ..plugin_utils.validate.check import Checker
from ..plugin_utils.validate.variables import Variables

_ARGUMENTS = {"skip_unresolved": {"type": "bool", "default": False}}


class ActionModule(ActionBase):
    _requires_connection = False

    def run(self, tmp: str | None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        result: dict[str, Any] = super().run(tmp, task_vars)
        checker, variables = Checker(self._loader, in_role=True), task_vars or {}
        given = self.validate_argument_spec(_ARGUMENTS)[1]  # type: ignore[no-untyped-call, unused-ignore]
        host, own = variables["inventory_hostname"], Variables(variables, self._templar)
        check = checker.check_host(host, own, skip_unresolved=given["skip_unresolved"])
        result |= {"changed": False, "warnings": list(map(str, check.warnings))}
        if check.mistakes:
            message = "\n".join(map(str, check.mistakes))
            return result | {"failed": True, "msg": message, "place": check.mistakes[0].place}
        return result | {"policy": check.policy}
