"""The file of the inventory plugin `pools`, and the pool that a node is in."""

from __future__ import annotations

import re
from typing import NamedTuple

from ..module_utils.cpuburst.node.kubelet.config import node_labels
from ..module_utils.cpuburst.policy.values import suggestion
from ..module_utils.cpuburst.util.errors import BadInput
from ..module_utils.cpuburst.util.files import read_bytes
from ..module_utils.cpuburst.util.paths import NodePaths
from ..module_utils.cpuburst.util.text import quoted

POOL_FILE = "/etc/cpuburst/pool"
_KEYS = ("plugin", "label", "pools")
_POOL, _GROUP = r"[A-Za-z0-9][A-Za-z0-9_.-]*", r"[A-Za-z0-9_][A-Za-z0-9_.-]*"


class Pools(NamedTuple):
    label: str
    groups: dict[str, list[str]]  # By pool.

    def of_node(self, paths: NodePaths) -> str:
        data = read_bytes(paths.at(POOL_FILE))
        if data is not None:
            # Also when it is empty, which is what a template with a missing value writes.
            place, pool = POOL_FILE, data.decode("utf-8-sig", errors="replace").strip()
        elif self.label and self.label in (labels := node_labels(paths)):
            place, pool = f"kubelet's label {self.label}", labels[self.label]
        else:
            looked = (
                f"no running kubelet has {self.label} in --node-labels" if self.label else "no label is set"
            )
            raise BadInput(
                "", f"the node is not listed, and has no pool: {POOL_FILE} is missing, and {looked}"
            )
        if pool not in self.groups:
            hint = suggestion(pool, list(self.groups))
            raise BadInput("", f"{place} names the unknown pool {quoted(pool)}; {hint}")
        return pool


def read_pools(document: dict[object, object]) -> Pools:
    for key in document.keys() - _KEYS:
        raise BadInput("", f"unknown key {quoted(key)}; {suggestion(str(key), _KEYS)}")
    label, pools = document.get("label") or "", document.get("pools")
    if not isinstance(label, str):
        raise BadInput("label", f"must be the name of one label, not {quoted(label)}")
    if not isinstance(pools, dict) or not pools:
        raise BadInput(
            "pools", "must be a map from each pool's name to its groups, such as web: [production]"
        )
    groups = {}
    for pool, value in pools.items():
        names = [] if value is None else value if isinstance(value, list) else [value]
        groups[_name(pool, _POOL, "pools", "pool")] = [
            _name(name, _GROUP, f"pools.{pool}", "group") for name in names if name != "all"
        ]
    return Pools(label, groups)


def _name(value: object, pattern: str, place: str, kind: str) -> str:
    if isinstance(value, str) and re.fullmatch(pattern, value):
        return str(value)
    hint = "; put it in quotes" if isinstance(value, (int, float)) else ""
    raise BadInput(place, f"{quoted(value)} is not the name of a {kind}{hint}")
