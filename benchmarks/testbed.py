"""A guest with the product installed, on which a pod's label chooses what it gets from us."""

from __future__ import annotations

import shlex
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from lab import gateway, jvm
from lab.cluster import Cluster
from lab.commands import progress
from lab.errors import LabError
from lab.expectations import wait_for_nri
from lab.node import Node, inventory_hosts
from lab.playbook import PlaybookRun, import_image, run_playbook
from lab.target import Target

BURST, RAISE, TOP_UP = "burst", "raise", "top_up"
POLICY: dict[str, list[dict[str, object]]] = {
    "rules": [
        {"name": BURST, "match": {"labels": f"arm={BURST}"}},
        {"name": RAISE, "match": {"labels": f"arm={RAISE}"}, "max_quota": "300%"},
        {"name": TOP_UP, "match": {"labels": f"arm={TOP_UP}"}, "max_quota": "300%", "lend_by": "top-up"},
    ]
}
WITH_NRI = {"containerd_nri_restart": True, "containerd_nri_required": True}
AGENT, TIMER = "cpuburst-agent", "cpuburst.timer"
ONESHOT_UNITS = ("cpuburst.path", TIMER, "cpuburst.service")
OUR_UNITS = (AGENT, "cpuburst.path", TIMER)

_RIVALS_UNIT, _RIVALS_FOLDER = "lab-rivals", "/run/lab-rivals"


def run_site(target: Target, variables: Mapping[str, object], *arguments: str) -> PlaybookRun:
    run = run_playbook(target, "cpuburst.node.site", variables, arguments=arguments)
    if run.rc:
        raise LabError(f"the playbook failed:\n{run.output}")
    return run


@contextmanager
def provisioned(target: Target) -> Iterator[Cluster]:
    """Pods are removed afterwards."""
    cluster = Cluster(_install(target), target)
    try:
        yield cluster
    finally:
        cluster.remove_pods()


@cache
def _install(target: Target) -> Node:
    for image in (gateway, jvm):
        import_image(target, image.image_file())
    progress("Running the playbook cpuburst.node.site")
    run_site(target, {"burst_policy": POLICY, **WITH_NRI})
    node = Node(inventory_hosts(target)[0], target)
    wait_for_nri(node)
    return node


def require_running(node: Node, *units: str) -> None:
    node.sh(f"for unit in {' '.join(units)}; do systemctl is-active $unit || exit; done")


@contextmanager
def rivals(node: Node, *, home_made: Sequence[str] = (), koordinator: Sequence[str] = ()) -> Iterator[None]:
    """Run the home-made loop on these pod cgroups, and the model on these container cgroups."""
    for source in (Path(__file__).parent / "rivals").glob("*.py"):
        node.put(f"{_RIVALS_FOLDER}/benchmarks/rivals/{source.name}", source.read_text())
    arguments = shlex.join(["--home-made", *home_made, "--koordinator", *koordinator])
    node.sh(
        f"systemd-run --collect --unit={_RIVALS_UNIT} --working-directory={_RIVALS_FOLDER}"
        f" python3 -m benchmarks.rivals {arguments}"
    )
    try:
        yield
        if node.run(f"systemctl is-active {_RIVALS_UNIT}").rc:
            raise LabError(
                f"the rivals' loops ended early:\n{node.sh(f'journalctl -n 20 -u {_RIVALS_UNIT}')}"
            )
    finally:
        node.run(f"systemctl stop {_RIVALS_UNIT}; rm -r {_RIVALS_FOLDER}")
