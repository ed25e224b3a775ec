"""An open-loop client: a slow answer delays no request."""

from __future__ import annotations

import itertools
import random
import select
import socket
import time
from collections import deque
from collections.abc import Iterable
from typing import NamedTuple

_PATIENCE_S = 120
# select takes no descriptor above 1023.
_MOST_WAITING = 800
# The network is the sandbox's own, so every port is free.
PORTS = itertools.count(8000)


class Request(NamedTuple):
    at_s: float
    port: int
    work_ms: int


def spike(port: int, requests: int, work_ms: int, seconds: float, at_s: float = 0) -> list[Request]:
    return [Request(at_s + seconds * number / requests, port, work_ms) for number in range(requests)]


def poisson(port: int, per_second: float, work_ms: int, seconds: float, seed: int) -> list[Request]:
    chance = random.Random(seed)
    times = itertools.accumulate(chance.expovariate(per_second) for _ in itertools.count())
    return [Request(at, port, work_ms) for at in itertools.takewhile(lambda at: at < seconds, times)]


def replay(requests: Iterable[Request]) -> dict[Request, float]:
    """The milliseconds from when each request was due to its answer."""
    due, latencies = deque(sorted(requests)), {}
    waiting: dict[socket.socket, Request] = {}
    began = time.monotonic()
    while due or waiting:
        timeout = max(began + due[0].at_s - time.monotonic(), 0) if due else _PATIENCE_S
        # Unlike poll and epoll, select does not round its timeout up to a millisecond.
        answered = select.select(list(waiting), [], [], timeout)[0]
        now = time.monotonic() - began
        for link in answered:
            request = waiting.pop(link)
            latencies[request] = 1000 * (now - request.at_s)
            _read(link)
        if not due and not answered:
            raise SystemExit(f"A service gave no answer for {_PATIENCE_S} s")
        while due and due[0].at_s <= now:
            if len(waiting) >= _MOST_WAITING:
                raise SystemExit(f"The services are overloaded: {len(waiting)} requests wait for an answer")
            request = due.popleft()
            waiting[_send(request.port, request.work_ms)] = request
    return latencies


def first_answer(port: int) -> str:
    """Waits for a service that is starting. It tells its version and the processors that it counts."""
    deadline = time.monotonic() + _PATIENCE_S
    while time.monotonic() < deadline:
        try:
            return _read(_send(port, 0))
        except ConnectionRefusedError:
            time.sleep(0.01)
    raise SystemExit(f"A service did not start within {_PATIENCE_S} s")


def _send(port: int, work_ms: int) -> socket.socket:
    link = socket.socket()
    try:
        link.settimeout(_PATIENCE_S)
        link.connect(("127.0.0.1", port))
        link.sendall(b"GET /?ms=%d HTTP/1.0\r\n\r\n" % work_ms)
    except OSError:
        link.close()
        raise
    return link


def _read(link: socket.socket) -> str:
    """Both servers send their short answer in one piece."""
    with link:
        answer = link.recv(4096).decode()
    if answer.split()[1:2] != ["200"]:
        raise SystemExit(f"A service answered {answer!r}")
    return answer.partition("\r\n\r\n")[2].strip()
