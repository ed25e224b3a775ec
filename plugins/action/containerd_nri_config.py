"""Edits one containerd config file. Documented in the module of the same name."""

from __future__ import annotations

from typing import Any

from ..module_utils.containerd.messages import NriRefusal
from ..plugin_utils.containerd.action import NodeAction
from ..plugin_utils.containerd.node import Node
from ..plugin_utils.containerd.planning import diff_of, plan_absent, plan_present, usable_release

ARGUMENTS = {
    "path": {"type": "str", "required": True},
    "containerd_version": {"type": "str"},
    "state": {"type": "str", "choices": ["present", "absent"], "default": "present"},
}


class ActionModule(NodeAction):
    def act(self, node: Node) -> dict[str, Any]:
        arguments = self.validate_argument_spec(ARGUMENTS)[1]  # type: ignore[no-untyped-call, unused-ignore]
        present, version = arguments["state"] == "present", arguments["containerd_version"]
        try:
            opened = node.ask("open", path=arguments["path"], find_version=present and not version)
            node.remember(opened["snapshot"])
            if present:
                plan = plan_present(node, opened["path"], usable_release(version or opened["version"]))
            else:
                plan = plan_absent(node, opened["path"])
            if plan.change and not self._task.check_mode:
                node.ask("write", change=plan.change)
        except NriRefusal as refusal:
            return {"failed": True, "changed": False, "cause": refusal.cause, "msg": str(refusal)}
        result: dict[str, Any] = {"changed": bool(plan.change), "cause": plan.cause, "msg": plan.message}
        if plan.change and self._task.diff:
            result["diff"] = diff_of(plan.change)
        return result
