from __future__ import annotations

DOCUMENTATION = r"""
name: rollout_summary
short_description: Sum up a run of the site playbook
version_added: 0.1.0
description:
  - Counts the nodes by verdict, and lists each one that gives no burst or waits for a restart.
  - Says where the brake is on, which containers gained and lost, and which rules matched nothing on any host.
author: The cpuburst maintainers (@cpuburst)
positional: hostvars
options:
  _input:
    description: Host names.
    type: list
    elements: str
    required: true
  hostvars:
    description: Ansible's C(hostvars).
    type: dict
    required: true
"""

EXAMPLES = r"""
summary: "{{ ansible_play_hosts_all | cpuburst.node.rollout_summary(hostvars) }}"
"""

RETURN = r"""
_value:
  description: Lines of text.
  type: list
  elements: str
"""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from ..plugin_utils.fleet.rollout import rollout


def rollout_summary(hosts: Iterable[str], hostvars: Mapping[str, Any]) -> list[str]:
    return rollout({host: _findings(hostvars[host]) for host in hosts})


def _findings(variables: Mapping[str, Any]) -> dict[str, Any]:
    configured, removed = variables.get("_burst_configured", {}), variables.get("_burst_removed", {})
    return {
        "preflight": variables.get("ansible_facts", {}).get("burst_preflight", {}),
        "nri": variables.get("containerd_nri_status", {}),
        "brake": configured.get("brake", ""),
        "grants": configured.get("grants") or removed.get("grants", {}),
    }


class FilterModule:
    def filters(self) -> dict[str, Callable[..., object]]:
        return {"rollout_summary": rollout_summary}
