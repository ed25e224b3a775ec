from __future__ import annotations

import json
from typing import Any

from ansible.plugins.action import ActionBase
from ansible.utils.display import Display

from ..module_utils.cpuburst.policy.pods import parse_pod_filter
from ..module_utils.cpuburst.report.why import parse_pod
from ..module_utils.cpuburst.util.errors import BadInput
from ..plugin_utils.fleet.brake import brake
from ..plugin_utils.fleet.hosts import FleetReport
from ..plugin_utils.fleet.missing_hosts import missing_hosts
from ..plugin_utils.fleet.rollout import rollout
from ..plugin_utils.fleet.status import status
from ..plugin_utils.fleet.survey import survey
from ..plugin_utils.fleet.why import why
from ..plugin_utils.validate.definitions import Definitions
from ..plugin_utils.validate.render import as_markdown
from ..plugin_utils.validate.run import Options, validate
from ..plugin_utils.validate.variables import Variables

_KINDS = ["inventory", "site", "survey", "validate", "status", "brake", "why"]
_ARGUMENTS = {
    "kind": {"type": "str", "required": True, "choices": _KINDS},
    "json_file": {"type": "path"},
    "pods_file": {"type": "path"},
    "baseline_file": {"type": "path"},
    "markdown_file": {"type": "path"},
    "default_namespace": {"type": "str"},
    "fail_on": {"type": "str"},
    "namespace": {"type": "str"},
    "pod": {"type": "str"},
}


class ActionModule(ActionBase):
    _requires_connection = False

    def run(self, tmp: str | None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        result: dict[str, Any] = super().run(tmp, task_vars) | {"changed": False}
        arguments = self.validate_argument_spec(_ARGUMENTS)[1]  # type: ignore[no-untyped-call, unused-ignore]
        is_review = arguments["kind"] == "validate"
        inventory = self._task.get_variable_manager()._inventory
        missing = missing_hosts(inventory, self._task.get_play().hosts, task_vars or {})
        # The other reports are still true of the hosts that they have, but a review would pass half a fleet.
        if arguments["kind"] == "inventory" or (missing and is_review):
            return result | _outcome(missing)
        try:
            report = (self._review if is_review else _report)(arguments, task_vars or {})
            # Callbacks quote, escape and wrap a result, and no table survives that.
            Display().display(f"\n{report.text}\n")
            if arguments["json_file"]:
                _write(arguments["json_file"], json.dumps(report.document, indent=2) + "\n")
            if is_review and arguments["markdown_file"]:
                _write(arguments["markdown_file"], as_markdown(report.document))
        except BadInput as error:
            return result | _outcome(str(error), missing)
        return result | _outcome(report.failure, missing)

    def _review(self, arguments: dict[str, Any], task_vars: dict[str, Any]) -> FleetReport:
        hostvars = task_vars["hostvars"]
        # A host's own variables lack those of the play, which only the command line beats.
        above = {**self._task.get_play().get_vars(), **self._task.get_variable_manager().extra_vars}
        return validate(
            task_vars["ansible_play_hosts_all"],
            task_vars["groups"]["all"],
            lambda host: Variables({**hostvars.raw_get(host), **above, "hostvars": hostvars}, self._templar),
            Definitions(self._loader, self._task.get_variable_manager()._inventory, task_vars),
            Options(*(arguments[name] for name in Options._fields)),
        )


def _outcome(*failures: str | None) -> dict[str, Any]:
    return {"failed": True, "msg": ". ".join(filter(None, failures))} if any(failures) else {}


def _report(arguments: dict[str, Any], task_vars: dict[str, Any]) -> FleetReport:
    hostvars = task_vars["hostvars"]
    hosts = task_vars["ansible_play_hosts_all"]
    # These two read no other variable, so that a broken inventory cannot stop them.
    if arguments["kind"] == "brake":
        results = {host: hostvars[host].get("cpuburst_brake_result", {}) for host in hosts}
        return brake(results, check_mode=task_vars["ansible_check_mode"])
    if arguments["kind"] == "why":
        results = {host: hostvars[host].get("cpuburst_why_result", {}) for host in hosts}
        return why(results, parse_pod(arguments["pod"], "cpuburst_pod"))
    if arguments["kind"] == "site":
        return rollout({host: hostvars[host] for host in hosts})
    findings = {host: _findings(hostvars[host]) for host in hosts}
    if arguments["kind"] == "survey":
        return survey(findings)
    places = ("cpuburst_namespace", "cpuburst_pod")
    return status(findings, parse_pod_filter(arguments["namespace"], arguments["pod"], places))


def _findings(variables: Any) -> dict[str, Any]:
    return {
        "check": variables.get("cpuburst_check_result", {}),
        "facts": variables.get("cpuburst_facts_result", {}),
        "status": variables.get("cpuburst_status_result", {}),
        "state": variables.get("burst_state", "present"),
        "mode": variables.get("burst_mode", "enforce"),
        "unsupported": variables.get("burst_preflight_unsupported", "fail"),
    }


def _write(path: str, text: str) -> None:
    try:
        with open(path, "w", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        raise BadInput(path, f"cannot be written: {error.strerror}") from None
