"""Everything that `site` would refuse in a host's variables, found without connecting to it."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from ansible.module_utils.common.arg_spec import ArgumentSpecValidator

from ...action.containerd_nri import MIN_RESTART_TIMEOUT
from ...module_utils.cpuburst.node.runtime.discovery import socket_of
from ...module_utils.cpuburst.policy.diagnostics import Diagnostics
from ...module_utils.cpuburst.policy.parse import load_policy
from ...module_utils.cpuburst.policy.values import suggestion
from ...module_utils.cpuburst.util.errors import BadInput
from ...module_utils.cpuburst.util.text import quoted
from ...module_utils.provision.kubeconfig_choice import kubeconfig_choice
from ...module_utils.provision.units import PLAIN_PATH
from ..nri_settings import nri_settings
from .definitions import Definitions
from .ignored import unknown_names
from .joining import PARTS, Joined, RuleOrigin, join
from .notes import Note, Source, placed
from .variables import Variables, role_options, source_of

# Every variable that is a number is a time.
_KINDS = {"int": "a whole number of seconds", "bool": "true or false"}
_ENDPOINTS = ("burst_runtime_endpoint", "burst_preflight_runtime_endpoint", "containerd_nri_runtime_endpoint")


class HostCheck(NamedTuple):
    # valid, invalid, unmanaged or absent
    result: str
    mode: str | None = None
    # The text of the node's file.
    policy: str | None = None
    origins: Mapping[str, RuleOrigin] = {}
    mistakes: Sequence[Note] = ()
    warnings: Sequence[Note] = ()
    mode_source: Source = Source()


class Checker:
    """For any number of hosts. A fleet has hundreds of them and a few policies, so each is joined once."""

    def __init__(self, definitions: Definitions | None, *, in_role: bool = False) -> None:
        """The role `burst` leaves the other roles' variables to them, and an unknown one does not stop it."""
        self._definitions, self._in_role = definitions, in_role
        self._names = list(role_options("burst") if in_role else role_options())
        self._joined: dict[str, Joined] = {}
        # A pool of autoscaled nodes is a group that has hosts only in validate.
        self._unread = list(definitions.unread(with_empty_groups=not in_role)) if definitions else []

    def check_host(self, host: str, variables: Variables, *, skip_unresolved: bool = False) -> HostCheck:
        diagnostics, values = Diagnostics(strict=True, raises=False), {}
        for name in (name for name in self._names if name in variables.written):
            try:
                value = node_name(host, variables) if name == "burst_node_name" else variables.get(name)
            except BadInput as error:
                if name in PARTS or not skip_unresolved:
                    diagnostics.refuse(error.place, error.cause)
                continue
            with diagnostics.caught():
                values[name] = value if name in PARTS else as_the_role_takes_it(name, value)
        mistakes, warnings = placed("invalid", diagnostics.mistakes, variables.locate), list[Note]()
        for unknown in unknown_names(variables.written):
            hint = f"; did you mean {unknown.meant}?" if unknown.meant else ""
            cause = f"is no variable of this collection{hint}"
            note = Note("unknown_variable", str(unknown.name), cause, source_of(unknown.name) or Source())
            (mistakes if unknown.is_misspelt and not self._in_role else warnings).append(note)
        warnings += [*self._unread, *(self._definitions.surprises(host) if self._definitions else ())]
        # Without one of its parts, all that could be said of the policy is that the part is missing.
        has_parts = all(each.place not in (*PARTS, "burst_policy_manage") for each in diagnostics.mistakes)
        check = self._check_values(values, variables, with_policy=has_parts)
        mistakes += [self._with_misplaced_policy(note, variables) for note in check.mistakes]
        return check._replace(
            result="invalid" if mistakes else check.result,
            mistakes=mistakes,
            warnings=[*warnings, *check.warnings],
            mode_source=variables.locate("burst_mode"),
        )

    def _with_misplaced_policy(self, mistake: Note, variables: Variables) -> Note:
        """Whoever has written a policy is not helped by being told to write one."""
        misplaced = [note for note in self._unread if note.place == "burst_policy"]
        if not misplaced or mistake.place != "burst_policy" or "burst_policy" in variables.written:
            return mistake
        causes = "; ".join(f"the one in {note.source} {note.cause}" for note in misplaced[:3])
        return mistake._replace(cause=f"is not defined for this host: {causes}")

    def _check_values(
        self, values: Mapping[str, Any], variables: Variables, *, with_policy: bool
    ) -> HostCheck:
        """Of variables that have the right types."""
        if values.get("burst_state") == "absent":
            return HostCheck("absent")
        diagnostics, joined = Diagnostics(strict=True, raises=False), Joined([], [])
        check_settings(values, diagnostics)
        if with_policy and values.get("burst_policy_manage", True):
            parts = {name: values.get(name) for name in PARTS}
            key = repr((parts, [variables.locate(name) for name in parts]))
            if key not in self._joined:
                self._joined[key] = join(parts, variables.locate, variables.inventories)
            joined = self._joined[key]
        if joined.lends and not values.get("burst_agent_enabled", True):
            cause = "a max_quota or startup_quota over 100% needs the agent, and burst_agent_enabled is false"
            diagnostics.refuse("burst_policy", cause)
        mistakes = placed("invalid", diagnostics.mistakes, variables.locate) + joined.mistakes
        result = "invalid" if mistakes else "valid" if joined.text else "unmanaged"
        mode = values.get("burst_mode", "enforce")
        return HostCheck(result, mode, joined.text, joined.origins, mistakes, joined.warnings)


def node_name(host: str, variables: Variables) -> Any:
    """`site` gathers a node's names for this one variable. Here, the inventory's name stands in for them."""
    try:
        return variables.get("burst_node_name")
    except BadInput:
        short, _dot, domain = host.partition(".")
        names = {"hostname": short, "nodename": host, "fqdn": host, "domain": domain}
        facts = {f"ansible_{key}": name for key, name in names.items()} | {"ansible_facts": names}
        return variables.get("burst_node_name", facts)


def as_the_role_takes_it(name: str, value: object) -> Any:
    """By the validator that Ansible runs when the role starts. The role converts only true and false."""
    option = role_options()[name]
    result = ArgumentSpecValidator({name: option}).validate({name: value})
    if not result.error_messages:
        is_converted = option["type"] == "bool" or not isinstance(value, (int, float, list, dict))
        return result.validated_parameters[name] if is_converted else value
    if "choices" in option:
        raise BadInput(name, f"{quoted(value)} is not a choice; {suggestion(str(value), option['choices'])}")
    raise BadInput(name, f"must be {_KINDS.get(option['type'], 'text')}, not {quoted(value)}")


def check_settings(values: Mapping[str, Any], diagnostics: Diagnostics) -> None:
    """What the argument specs cannot say, and the modules would refuse later. Any variable can be missing."""
    for name, value in values.items():
        try:
            _check(name, value)
        except BadInput as error:
            diagnostics.refuse(name, str(error) if name == "burst_preflight_policy" else error.cause)
    with diagnostics.caught():
        if kubeconfig_choice(values.get("burst_kubeconfig")) and not values.get("burst_agent_enabled", True):
            raise BadInput(
                "burst_kubeconfig", "only the agent can watch pods, and burst_agent_enabled is false"
            )
        if values.get("burst_events") and not kubeconfig_choice(values.get("burst_kubeconfig")):
            raise BadInput(
                "burst_events", "needs burst_kubeconfig, which is the agent's way to the API server"
            )


def _check(name: str, value: Any) -> None:
    if name == "burst_nri" or (name == "burst_preflight_nri" and value != ""):
        nri_settings(value, 0)
    elif name == "burst_nri_max_delay":
        nri_settings("auto", value)
    elif name == "burst_preflight_policy" and value:
        load_policy((value if isinstance(value, str) else json.dumps(value, default=str)).encode())
    elif name in _ENDPOINTS and value not in (None, ""):
        socket_of(str(value))
    elif name == "burst_bin_dir" or (name in ("burst_metrics_dir", "burst_kubelet_root") and value):
        if not re.fullmatch(PLAIN_PATH, str(value)):
            raise BadInput(name, f"{quoted(value)} goes into unit files, so it must be a plain absolute path")
    elif (
        name in ("burst_node_name", "burst_nri_socket", "burst_nri_plugin_dir")
        and value
        and not isinstance(value, str)
    ):
        raise BadInput(name, f"must be text, not {quoted(value)}; put it in quotes")
    elif name == "containerd_nri_restart_timeout" and float(value) < MIN_RESTART_TIMEOUT:
        raise BadInput(name, f"must be at least {MIN_RESTART_TIMEOUT}")
