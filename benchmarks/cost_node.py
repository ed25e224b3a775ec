"""A file tree with a stand-in CRI server and the helper as the role installs it."""

from __future__ import annotations

import contextlib
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from fakes.node import FakeNode

from plugins.module_utils.provision import artefact

HELPER = Path(__file__).parents[1] / "plugins/module_utils/cpuburst"
PYTHON = [sys.executable, "-IS"]
LIMITS = {"app": 400, "sidecar": 100}


@contextlib.contextmanager
def full_node(pods: int) -> Iterator[FakeNode]:
    # In memory, like /run and the cgroups.
    with tempfile.TemporaryDirectory(dir="/dev/shm") as root, FakeNode(root) as node:
        for number in range(pods):
            labels = {"app": f"app-{number}", "tier": "web"}
            node.add_pod(f"pod-{number}", LIMITS, labels=labels, allocate=False)
        node.allocate()
        node.set_policy({})
        (node.root / "cpuburst").write_bytes(artefact.build(artefact.pack_sources(str(HELPER))))
        yield node


def helper_command(node: FakeNode, *arguments: str) -> list[str]:
    return [*PYTHON, str(node.root / "cpuburst"), *arguments, "--root", str(node.root)]
