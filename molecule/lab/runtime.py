"""What a node's containerd is doing, seen without the collection's code."""

from __future__ import annotations

from lab.node import Node

_CONNECT_TO_NRI = "import socket; socket.socket(socket.AF_UNIX).connect('/var/run/nri/nri.sock')"


def nri_listens(node: Node) -> bool:
    return node.run(f'python3 -c "{_CONNECT_TO_NRI}"').rc == 0


def running_tasks(node: Node, socket: str = "/run/containerd/containerd.sock") -> set[tuple[str, ...]]:
    """Container ids with their PIDs, which a restarted container would not keep."""
    listing = node.sh(f"ctr --address {socket} -n k8s.io tasks list")
    return {tuple(line.split()) for line in listing.splitlines() if "RUNNING" in line}
