from __future__ import annotations

from typing import Any

from ansible.plugins.action import ActionBase

from ..plugin_utils.validate.check import Checker
from ..plugin_utils.validate.definitions import Definitions
from ..plugin_utils.validate.variables import Variables

_ARGUMENTS = {"skip_unresolved": {"type": "bool", "default": False}}


class ActionModule(ActionBase):
    _requires_connection = False

    def run(self, tmp: str | None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        result: dict[str, Any] = super().run(tmp, task_vars)
        variables, inventory = task_vars or {}, self._task.get_variable_manager()._inventory
        checker = Checker(Definitions(self._loader, inventory, variables), in_role=True)
        given = self.validate_argument_spec(_ARGUMENTS)[1]  # type: ignore[no-untyped-call, unused-ignore]
        host, own = variables["inventory_hostname"], Variables(variables, self._templar)
        check = checker.check_host(host, own, skip_unresolved=given["skip_unresolved"])
        result |= {"changed": False, "warnings": list(map(str, check.warnings))}
        if check.mistakes:
            message = "\n".join(map(str, check.mistakes))
            return result | {"failed": True, "msg": message, "place": check.mistakes[0].place}
        return result | {"policy": check.policy}
