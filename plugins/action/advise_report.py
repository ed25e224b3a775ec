from __future__ import annotations

from typing import Any

from ansible.plugins.action import ActionBase

from ..module_utils.cpuburst.util.errors import BadInput
from ..plugin_utils.advise.job import is_complete, summary, write_report

_ARGUMENTS = {
    "settings": {"type": "dict", "required": True},
    "hosts": {"type": "list", "elements": "str", "required": True},
    "registered": {"type": "list", "elements": "str", "required": True},
}


class ActionModule(ActionBase):
    _requires_connection = False

    def run(self, tmp: str | None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        result: dict[str, Any] = super().run(tmp, task_vars)
        given = self.validate_argument_spec(_ARGUMENTS)[1]  # type: ignore[no-untyped-call, unused-ignore]
        # Untemplated: that is far quicker for a fleet, and what pods say must never be evaluated.
        raw_variables = (task_vars or {})["hostvars"].raw_get
        steps = {}
        for host in given["hosts"]:
            variables = raw_variables(host)
            steps[host] = [variables[name] for name in given["registered"] if name in variables]
        try:
            run = write_report(given["settings"], steps)
        except BadInput as error:
            return result | {"failed": True, "msg": str(error)}
        return result | {
            "changed": False,
            "summary": summary(run, given["settings"]),
            "is_complete": is_complete(run),
        }
