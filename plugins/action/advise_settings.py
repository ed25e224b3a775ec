from __future__ import annotations

from typing import Any

from ansible.plugins.action import ActionBase

from ..module_utils.cpuburst.util.errors import BadInput
from ..plugin_utils.advise.job import check_settings

_ARGUMENTS = {
    "action": {"type": "str", "default": ""},
    "duration": {"type": "str", "default": "60s"},
    "output": {"type": "path", "default": ""},
    "baseline": {"type": "path", "default": ""},
    "exclude_namespaces": {"type": "list", "elements": "str", "default": ["kube-system"]},
    "namespace": {"type": "str", "default": ""},
    "pod": {"type": "str", "default": ""},
}


class ActionModule(ActionBase):
    _requires_connection = False

    def run(self, tmp: str | None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        result: dict[str, Any] = super().run(tmp, task_vars)
        given = self.validate_argument_spec(_ARGUMENTS)[1]  # type: ignore[no-untyped-call, unused-ignore]
        try:
            settings = check_settings(
                given["duration"],
                given["output"],
                given["baseline"],
                given["exclude_namespaces"],
                given["namespace"],
                given["pod"],
                given["action"],
            )
        except BadInput as error:
            return result | {"failed": True, "msg": str(error)}
        return result | {"changed": False, "settings": settings}
