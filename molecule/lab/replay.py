"""Open-loop HTTP requests, which a client on the node sends to pods and times."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from lab.workload import PROGRAM_ON_NODE

# Lets the SSH command's own start die down.
_SETTLE_MS = 300


class Request(NamedTuple):
    due_ms: float
    ip: str
    work_ms: int


def replay_command(requests: Iterable[Request]) -> str:
    """Takes them in the order of time. It prints their latencies in ms as JSON, or exits if one fails."""
    lines = "".join(f"{due_ms + _SETTLE_MS:.1f} {ip} {work_ms}\n" for due_ms, ip, work_ms in requests)
    # At real-time priority, so that the client's own wait for a CPU is not counted as latency.
    return f"chrt --fifo 1 {PROGRAM_ON_NODE} replay <<END || exit\n{lines}END"
