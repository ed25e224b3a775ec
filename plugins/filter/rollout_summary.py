from __future__ import annotations

DOCUMENTATION = r"""
name: rollout_summary
short_description: Sum up a run of the site playbook
version_added: 0.1.0
description: Counts the nodes by verdict, and lists each one that gives no burst or waits for a restart.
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

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from typing import Any


def rollout_summary(hosts: Iterable[str], hostvars: Mapping[str, Any]) -> list[str]:
    verdicts: Counter[str] = Counter()
    lines = []
    for host in hosts:
        preflight = hostvars[host].get("ansible_facts", {}).get("burst_preflight")
        if not preflight:
            continue
        verdict = "skipped" if preflight["verdict"] == "unsupported" else preflight["verdict"]
        verdicts[verdict] += 1
        if verdict != "ready":
            lines.append(f"{host}: {verdict}: {preflight['summary']}")
        if hostvars[host].get("containerd_nri_status", {}).get("state") == "restart-pending":
            lines.append(f"{host}: containerd restart pending")
    return [
        ", ".join(f"{count} {verdict}" for verdict, count in verdicts.items()) or "no node provisioned",
        *lines,
    ]


class FilterModule:
    def filters(self) -> dict[str, Callable[..., object]]:
        return {"rollout_summary": rollout_summary}
