from __future__ import annotations

DOCUMENTATION = r"""
name: pools
short_description: Groups for nodes that an autoscaler makes, and that no inventory lists
version_added: 0.3.0
description:
  - In a pull that the role C(cpuburst.node.burst_pull) has set up, the node adds itself to the groups of its
    pool. A node that an earlier source of the inventory lists by name is left as it is listed.
  - The pool is the name in C(/etc/cpuburst/pool), or else the value of a label in kubelet's C(--node-labels).
  - A node with no pool or an unknown one joins no group, so its pull fails and it keeps its policy.
  - For the playbook C(cpuburst.node.validate), the host C(pool-NAME) stands in for the nodes of each pool.
    Other runs from a controller get the groups and no hosts.
author: The cpuburst maintainers (@cpuburst)
options:
  plugin:
    description: Marks the file as one for this plugin.
    type: str
    required: true
    choices: [cpuburst.node.pools]
  label:
    description: The label whose value is the pool's name, for nodes that have no C(/etc/cpuburst/pool).
    type: str
  pools:
    description: A map from each pool's name to the list of groups that its nodes are in.
    type: dict
    required: true
"""

EXAMPLES = r"""
# inventory/pools.yml
plugin: cpuburst.node.pools
label: karpenter.sh/nodepool
pools:
  web: [production]
  web-canary: [production, canary]
"""

import os
import platform
import socket
from typing import Any

from ansible import context
from ansible.errors import AnsibleParserError
from ansible.plugins.inventory import BaseInventoryPlugin
from ansible.utils.display import Display

from ..module_utils.cpuburst.util.errors import BadInput
from ..module_utils.cpuburst.util.paths import NodePaths
from ..plugin_utils.pools import read_pools


class InventoryModule(BaseInventoryPlugin):
    NAME = "cpuburst.node.pools"

    def parse(self, inventory: Any, loader: Any, path: str, cache: bool = True) -> None:
        super().parse(inventory, loader, path, cache)
        try:
            pools = read_pools(loader.load_from_file(path))
        except BadInput as error:
            raise AnsibleParserError(f"{path}: {error}") from None

        def add(host: str, pool: str) -> None:
            inventory.add_host(host, "all")
            for group in pools.groups[pool]:
                inventory.add_child(group, host)

        # The pull's unit sets it, to the root of the node.
        root = os.environ.get("CPUBURST_PULL_ROOT")
        for pool, groups in pools.groups.items():
            for group in groups:
                inventory.add_group(group)
            # A pull is limited to the node, so the stand-ins only show that the other groups are in use.
            if root or "cpuburst.node.validate" in context.CLIARGS.get("args", ()):
                add(f"pool-{pool}", pool)
        if root and _own_names().isdisjoint(inventory.hosts):
            try:
                add(platform.node(), pools.of_node(NodePaths(root)))
            except BadInput as error:
                Display().error(f"{path}: {error}. This node keeps the policy that it has.", wrap_text=False)


def _own_names() -> set[str]:
    """Those to which ansible-pull limits its run."""
    return {name for full in (platform.node(), socket.getfqdn()) for name in (full, full.partition(".")[0])}
