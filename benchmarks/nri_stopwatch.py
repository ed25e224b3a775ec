"""Runs on the guest, between containerd and the agent. Prints how many milliseconds each answer took."""

from __future__ import annotations

import select
import socket
import sys
import time


def relay(agent: socket.socket, runtime: socket.socket) -> None:
    asked_at = None
    while True:
        for source in select.select([agent, runtime], [], [])[0]:
            data = source.recv(1 << 20)
            if not data:
                return
            if source is runtime:
                # A request can come in pieces; the last one starts the clock.
                asked_at = time.monotonic()
                agent.sendall(data)
                continue
            answered_at = time.monotonic()
            runtime.sendall(data)
            if asked_at is not None:
                print(1000 * (answered_at - asked_at), flush=True)
                asked_at = None


def main(listen_at: str, runtime_at: str) -> None:
    with socket.socket(socket.AF_UNIX) as listener, socket.socket(socket.AF_UNIX) as runtime:
        listener.bind(listen_at)
        listener.listen()
        agent = listener.accept()[0]
        runtime.connect(runtime_at)
        relay(agent, runtime)


if __name__ == "__main__":
    main(*sys.argv[1:])
