"""The work of the role containerd_nri. Documented in the module of the same name."""

from __future__ import annotations

from typing import Any

from ..plugin_utils.containerd.action import NodeAction
from ..plugin_utils.containerd.converging import Wishes, converge
from ..plugin_utils.containerd.node import Node
from ..plugin_utils.containerd.planning import diff_of

ARGUMENTS = {
    "state": {"type": "str", "choices": ["present", "absent"], "default": "present"},
    "restart": {"type": "bool", "default": False},
    "restart_timeout": {"type": "int", "default": 120},
    "required": {"type": "bool", "default": False},
    "runtime_endpoint": {"type": "str"},
}
# A start that is given less time fails, and so would the rollback.
MIN_RESTART_TIMEOUT = 10


class ActionModule(NodeAction):
    def act(self, node: Node) -> dict[str, Any]:
        arguments = self.validate_argument_spec(ARGUMENTS)[1]  # type: ignore[no-untyped-call, unused-ignore]
        if arguments["restart_timeout"] < MIN_RESTART_TIMEOUT:
            return {"failed": True, "msg": f"The restart timeout must be at least {MIN_RESTART_TIMEOUT} s."}
        status = converge(
            node,
            Wishes(
                want_nri=arguments["state"] == "present",
                restart=arguments["restart"],
                restart_timeout=arguments["restart_timeout"],
                endpoint=arguments["runtime_endpoint"] or None,
                check_mode=self._task.check_mode,
            ),
        )
        result: dict[str, Any] = {
            "changed": status.changed,
            "failed": status.state == "failed" or (status.state == "unavailable" and arguments["required"]),
            "msg": f"{status.cause}: {status.message}",
            "status": {"state": status.state, "cause": status.cause, "message": status.message},
        }
        if status.noteworthy and not result["failed"]:
            self._display.warning(
                f"{self.host_name}: NRI {status.state} ({status.cause}): {status.message}",
                formatted="\n" in status.message,  # or ansible-core 2.18 would rewrap the NodeConfig
            )
        if status.change and self._task.diff:
            result["diff"] = diff_of(status.change)
        return result
