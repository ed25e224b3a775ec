"""What the two containerd action plugins share: the masked line to the node."""

from __future__ import annotations

import secrets
from abc import abstractmethod
from typing import Any

from ansible.errors import AnsibleActionFail
from ansible.plugins.action import ActionBase

from ...module_utils.containerd.messages import mask, unmask
from .node import Node


class NodeAction(ActionBase):
    @abstractmethod
    def act(self, node: Node) -> dict[str, Any]:
        """Does the task and returns its result."""

    def run(self, tmp: str | None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        result: dict[str, Any] = super().run(tmp, task_vars)
        self.host_name = (task_vars or {}).get("inventory_hostname")

        def send(operation: str, arguments: dict[str, Any]) -> dict[str, Any]:
            key = secrets.token_hex(32)
            answer = self._execute_module(
                module_name="cpuburst.node.containerd_nri_node",
                module_args={"operation": operation, "key": key, "request": mask(arguments, key)},
                task_vars=task_vars,
            )
            if "reply" not in answer:
                raise AnsibleActionFail(
                    f"`{operation}` failed on the node: {answer.get('msg')} {answer.get('module_stderr', '')}"
                )
            if "ansible_facts" in answer:  # the discovered interpreter
                result["ansible_facts"] = answer["ansible_facts"]
            return dict(unmask(answer["reply"], key))

        try:
            return self.act(Node(send)) | result
        finally:
            self._remove_tmp_path(self._connection._shell.tmpdir)  # type: ignore[no-untyped-call, unused-ignore]
