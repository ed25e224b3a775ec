from __future__ import annotations

import base64
from pathlib import Path
from typing import Any

from ansible.plugins.action import ActionBase

from ..module_utils.cpuburst.util import errors
from ..module_utils.provision.artefact import pack_sources
from ..module_utils.provision.kubeconfig_choice import AUTO, kubeconfig_choice
from ..plugin_utils.nri_settings import nri_settings
from ..plugin_utils.policy_document import checked_policy


class ActionModule(ActionBase):
    def run(self, tmp: str | None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        result: dict[str, Any] = super().run(tmp, task_vars)
        arguments = dict(self._task.args)
        try:
            if "policy" in arguments:
                arguments["policy"] = checked_policy(arguments["policy"])[1]
            if settings := arguments.get("settings"):
                nri = nri_settings(settings.get("nri", "auto"), settings.get("nri_max_delay", 30))
                arguments["settings"] = settings | nri
            if kubeconfig := kubeconfig_choice(arguments.pop("kubeconfig", None)):
                is_kubelets = kubeconfig == AUTO
                arguments["kubeconfig"] = _kubelets_kubeconfig(task_vars or {}) if is_kubelets else kubeconfig
        except errors.BadInput as error:
            return result | {"failed": True, "msg": str(error)}
        arguments["sources"] = base64.b64encode(pack_sources(str(Path(errors.__file__).parents[1]))).decode()
        result.update(self._execute_module("cpuburst.node.burst_install", arguments, task_vars=task_vars))
        return result


def _kubelets_kubeconfig(task_vars: dict[str, Any]) -> str:
    kubelet = task_vars.get("ansible_facts", {}).get("burst_preflight", {}).get("kubelet")
    if not kubelet:
        raise errors.BadInput(
            "burst_kubeconfig",
            "auto needs preflight, which does not run in an image build; give a path, or off",
        )
    return str(kubelet["kubeconfig"])
