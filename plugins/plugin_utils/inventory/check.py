"""Everything that `site` would refuse in a host's variables, found without connecting to it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from ...module_utils.cpuburst.base.errors import BadInput
from ...module_utils.cpuburst.policy.diagnostics import Diagnostics
from .joining import PARTS, Joined, RuleOrigin, join
from .notes import Locate, Note, Source, placed
from .settings import as_the_role_takes_it, check_settings
from .unknown_names import unknown_names
from .variables import Variables, role_options, source_of
from .vars_files import repeated_definitions


class HostCheck(NamedTuple):
    # valid, invalid, unmanaged or absent
    result: str
    mode: str | None = None
    # The text of the node's file.
    policy: str | None = None
    origins: Mapping[str, RuleOrigin] = {}
    mistakes: Sequence[Note] = ()
    warnings: Sequence[Note] = ()


class Checker:
    """For any number of hosts. A fleet has hundreds of them and a few policies, so each is joined once."""

    def __init__(self, loader: Any, *, in_role: bool = False) -> None:
        """The role `burst` leaves the other roles' variables to them, and an unknown one does not stop it."""
        self._loader, self._in_role = loader, in_role
        self._names = list(role_options("burst") if in_role else role_options())
        self._joined: dict[str, Joined] = {}
        self._repeated: dict[str, list[Note]] = {}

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
        for group in ("all", *variables.written.get("group_names", ())):
            if group not in self._repeated:
                self._repeated[group] = list(repeated_definitions(self._loader, variables.inventories, group))
            warnings += self._repeated[group]
        # Without one of its parts, all that could be said of the policy is that the part is missing.
        has_parts = all(each.place not in (*PARTS, "burst_policy_manage") for each in diagnostics.mistakes)
        check = self.check_values(values, variables.locate, variables.inventories, with_policy=has_parts)
        return check._replace(
            result="invalid" if mistakes else check.result,
            mistakes=[*mistakes, *check.mistakes],
            warnings=[*warnings, *check.warnings],
        )

    def check_values(
        self,
        values: Mapping[str, Any],
        locate: Locate,
        inventories: Sequence[str] = (),
        *,
        with_policy: bool = True,
    ) -> HostCheck:
        """Of variables that have the right types."""
        if values.get("burst_state") == "absent":
            return HostCheck("absent")
        diagnostics, joined = Diagnostics(strict=True, raises=False), Joined([], [])
        check_settings(values, diagnostics)
        if with_policy and values.get("burst_policy_manage", True):
            parts = {name: values.get(name) for name in PARTS}
            key = repr((parts, [locate(name) for name in parts]))
            if key not in self._joined:
                self._joined[key] = join(parts, locate, inventories)
            joined = self._joined[key]
        if joined.lends and not values.get("burst_agent_enabled", True):
            cause = "a max_quota or startup_quota over 100% needs the agent, and burst_agent_enabled is false"
            diagnostics.refuse("burst_policy", cause)
        mistakes = placed("invalid", diagnostics.mistakes, locate) + joined.mistakes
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
