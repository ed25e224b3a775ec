from __future__ import annotations

import base64
from pathlib import Path
from typing import Any

from ansible.plugins.action import ActionBase

from ..module_utils.cpuburst.util import errors
from ..module_utils.provision.artefact import pack_sources


class ActionModule(ActionBase):
    def run(self, tmp: str | None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        result: dict[str, Any] = super().run(tmp, task_vars)
        arguments = dict(self._task.args)
        if arguments.get("state") == "started":
            arguments["sources"] = base64.b64encode(
                pack_sources(str(Path(errors.__file__).parents[1]))
            ).decode()
        result.update(self._execute_module("cpuburst.node.advise_background", arguments, task_vars=task_vars))
        result.get("invocation", {}).get("module_args", {}).pop("sources", None)
        return result
